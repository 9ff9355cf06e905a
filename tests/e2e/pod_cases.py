"""Pods as people really write them. Each case runs under the stand-in kubelet, and on a real one.

To add one, write a coroutine function that takes a `Stage`, and name it in a table at the end. With "tapped"
in its name, its queue has an exchange.
"""

import asyncio
import time
from datetime import UTC, datetime
from functools import partial

from tests.servers.worker import ABSENT, MISSING_IMAGE

WITHDRAWN_AFTER_S = 13  # jobtide waits 10 s before it withdraws a Job
CLAIM_TIMEOUT_S = 10
PULL_ERRORS = ("ErrImagePull", "ImagePullBackOff")


def by_default(job_spec):
    """With no restart policy and no backoffLimit, a failed container is started again in its pod."""
    del job_spec["backoffLimit"], job_spec["template"]["spec"]["restartPolicy"]
    return job_spec


def with_absent_variable(job_spec):
    variable = {"name": "KEY", "valueFrom": {"secretKeyRef": {"name": ABSENT, "key": "key"}}}
    job_spec["template"]["spec"]["containers"][0]["env"].append(variable)
    return job_spec


def with_absent_volume(job_spec):
    pod = job_spec["template"]["spec"]
    pod["volumes"] = [{"name": "secret", "secret": {"secretName": ABSENT}}]
    pod["containers"][0]["volumeMounts"] = [{"name": "secret", "mountPath": "/secret"}]
    return job_spec


async def a_job_whose_init_container_has_acked_stays(stage):
    await stage.apply(stage.job_spec(MISSING_IMAGE, in_init=True, work=1))
    await stage.publish()
    await stage.until("taken", 1, within_s=20)
    [job] = await stage.jobs()

    # The kubelet itself takes up to 15 s to tell of the failed pull.
    assert job in (await stage.until_ready("False", 30, PULL_ERRORS))["message"]
    await asyncio.sleep(WITHDRAWN_AFTER_S)
    assert list(await stage.jobs()) == [job]

    await stage.edit(stage.job_spec("worker:1", in_init=True))
    await asyncio.sleep(WITHDRAWN_AFTER_S)
    assert (list(await stage.jobs()), stage.created) == ([job], 1)


async def a_take_by_an_init_container_counts(stage, ack):
    await stage.apply(stage.job_spec(in_init=True, boot=0.5, work=600, ack=ack))
    for count in (1, 2, 3):
        await stage.publish()
        await stage.until("created", count, within_s=3)
        await stage.until("taken", count, within_s=20)
        await asyncio.sleep(3)
    assert stage.created == 3


async def a_pod_that_never_starts_is_replaced(stage, most):
    job_spec = with_absent_volume(stage.job_spec())
    await stage.apply(job_spec, claimTimeout=f"{CLAIM_TIMEOUT_S}s", maxReplicaCount=most)
    await stage.publish()

    await stage.until("created", 2, within_s=CLAIM_TIMEOUT_S + WITHDRAWN_AFTER_S + 5)
    first, second, *_ = stage.scaled_jobs.seen_at[stage.name].values()
    assert second - first > CLAIM_TIMEOUT_S - 1
    assert stage.scaled_jobs.most_unfinished[stage.name] <= most


async def a_pod_that_its_provider_refuses_is_replaced(stage, most):
    job_spec = stage.job_spec(fault="ProviderFailed", faulty_jobs=1)
    await stage.apply(job_spec, claimTimeout=f"{CLAIM_TIMEOUT_S}s", maxReplicaCount=most)
    await stage.publish()

    await stage.until_ready("False", 15, ["ProviderFailed"])
    await stage.until("served", 1, within_s=CLAIM_TIMEOUT_S + WITHDRAWN_AFTER_S + 5)
    assert stage.created == 2 and stage.scaled_jobs.most_unfinished[stage.name] <= most


async def good_messages_are_served_beside_crash_loops(stage):
    await stage.apply(by_default(stage.job_spec(fault="crash", faulty_jobs=3, work=1)))
    await stage.publish(3)

    await stage.until("served", 3, within_s=30)
    assert stage.created <= 6


async def a_mend_replaces_crash_loops_at_the_maximum(stage):
    await stage.apply(by_default(stage.job_spec(fault="crash")), maxReplicaCount=4)
    await stage.publish(4)
    await stage.until_ready("False", 20)
    await asyncio.sleep(15)
    assert stage.created <= 8

    await stage.edit(by_default(stage.job_spec(work=1)))

    await stage.until("served", 4, within_s=20)
    assert stage.scaled_jobs.most_unfinished[stage.name] == 4


async def a_release_that_always_crashes_gets_few_jobs(stage):
    await stage.apply(by_default(stage.job_spec(fault="crash")))
    await stage.publish(3)
    await asyncio.sleep(45)
    assert 3 <= stage.created <= 6


async def a_poison_message_burns_few_jobs(stage):
    async def publish_healthy():
        for _ in range(24):
            await stage.publish()
            await asyncio.sleep(1)

    await stage.apply(stage.job_spec(boot=0.3, work=1, ack="late", patience=0))
    await stage.publish(kind="poison")
    await asyncio.gather(publish_healthy(), stage.until_said("a message seems to be failing", within_s=40))

    await stage.until("served", 24, within_s=30)
    # Back-off alone, doubling from 1 s, would allow 6 in this time, and each success starts it anew.
    assert sum(each.outcome == "failed" for each in stage.pods) <= 10


async def a_job_that_runs_elsewhere_goes_by_its_own_status(stage):
    await stage.apply(stage.job_spec() | {"managedBy": "example.com/elsewhere"})
    await stage.publish()
    await stage.until("created", 1, within_s=10)
    [job] = await stage.jobs()

    status = {"active": 1, "ready": 1, "startTime": datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")}
    await stage.api.patch(f"{stage.scaled_jobs.jobs_path}/{job}/status", {"status": status})
    await asyncio.sleep(1)
    assert await stage.queues.take(stage.queue)

    await stage.scaled_jobs.until_status(stage.name, running=1, pending=0, unclaimed=0, waiting=0)
    await asyncio.sleep(WITHDRAWN_AFTER_S)
    assert list(await stage.jobs()) == [job]
    await stage.publish()
    await stage.until("created", 2, within_s=3)


async def ready_is_false_until_work_succeeds(stage, broken, reasons):
    await stage.apply(broken(stage))
    await stage.publish()

    # The first reason may be a vaguer one, from before the kubelet has said more.
    ready = await stage.until_ready("False", 15, reasons)
    assert any(job in ready["message"] for job in await stage.jobs()), ready
    retried_by = time.monotonic() + 25
    while time.monotonic() < retried_by:
        now = await stage.ready()
        assert (now["status"], now["lastTransitionTime"]) == ("False", ready["lastTransitionTime"]), now
        await asyncio.sleep(1)

    mended = stage.job_spec(work=1)
    mended["template"]["spec"]["volumes"] = None  # in a merge patch, this removes them
    await stage.edit(mended)
    await stage.until("served", 1, within_s=25)
    await stage.until_ready("True", 15)


def _shows(broken, *reasons):
    return partial(ready_is_false_until_work_succeeds, broken=broken, reasons=reasons)


STARTS = {
    "init-acks": a_job_whose_init_container_has_acked_stays,
    "init-downloads": partial(a_take_by_an_init_container_counts, ack="early"),
    "init-downloads-tapped": partial(a_take_by_an_init_container_counts, ack="late"),
    "never-starts": partial(a_pod_that_never_starts_is_replaced, most=100),
    "never-starts-alone": partial(a_pod_that_never_starts_is_replaced, most=1),
    "elsewhere": a_job_that_runs_elsewhere_goes_by_its_own_status,
}
VIRTUAL_KUBELET = {
    "refused": partial(a_pod_that_its_provider_refuses_is_replaced, most=100),
    "refused-alone": partial(a_pod_that_its_provider_refuses_is_replaced, most=1),
}
CRASHES = {
    "beside-crash-loops": good_messages_are_served_beside_crash_loops,
    "mended": a_mend_replaces_crash_loops_at_the_maximum,
    "always-crashes": a_release_that_always_crashes_gets_few_jobs,
}
POISON = {"poison": a_poison_message_burns_few_jobs, "poison-tapped": a_poison_message_burns_few_jobs}
FAULTS_SHOWN = {
    "wrong-image": _shows(lambda stage: stage.job_spec(MISSING_IMAGE), *PULL_ERRORS),
    "no-secret": _shows(lambda stage: with_absent_variable(stage.job_spec()), "CreateContainerConfigError"),
    "no-volume": _shows(lambda stage: with_absent_volume(stage.job_spec()), "FailedMount"),
    "crash-loop": _shows(lambda stage: by_default(stage.job_spec(fault="crash")), "CrashLoopBackOff"),
    "failing": _shows(lambda stage: stage.job_spec(fault="crash"), "JobsFailing"),
}
