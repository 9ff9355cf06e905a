"""Failing workers, edits, pauses and clean-up."""

import asyncio

from tests.e2e.scaled_jobs import rabbit_trigger
from tests.servers.waiting import eventually
from tests.servers.worker import Worker


async def test_a_poison_message_backs_off(running, scaled_jobs, rabbitmq, queues, kubelet):
    cases = {"probed": await queues.declare(), "tapped": await queues.declare("quorum", exchange=True)}
    for name, queue in cases.items():
        worker = Worker(queue.name, work=0.2 * (name == "probed"), fail=True)
        await scaled_jobs.apply(name, worker.job_spec(), rabbit_trigger(rabbitmq.url, queue))
        await scaled_jobs.until_reason(name)
    for queue in cases.values():
        await queues.publish(queue)

    await asyncio.sleep(30)

    counts = [scaled_jobs.created(name) for name in cases]
    assert all(2 <= count <= 8 for count in counts), counts
    assert {each["reason"] for each in running.decisions("jobs.held")} == {"BackingOff"}


async def test_case_17_a_new_image_kills_no_working_job(running, scaled_jobs, rabbitmq, queues, kubelet):
    queue = await queues.declare()
    worker = Worker(queue.name, work=13)  # outlasts the grace period of withdrawals
    await scaled_jobs.apply("edited", worker.job_spec("worker:1"), rabbit_trigger(rabbitmq.url, queue))
    await queues.publish(queue, 3)
    await scaled_jobs.until_status("edited", running=3, unclaimed=0)

    await scaled_jobs.patch("edited", spec={"jobTargetRef": Worker(queue.name).job_spec("worker:2")})
    await scaled_jobs.until_status("edited", observedGeneration=2)
    await queues.publish(queue)

    await eventually(lambda: sum(bool(each.outcome) for each in kubelet.records) == 4, timeout=30)
    assert [(each.image, each.outcome) for each in kubelet.records] == [
        *[("worker:1", "succeeded")] * 3,
        ("worker:2", "succeeded"),
    ]


async def test_jobs_without_work_are_withdrawn(running, scaled_jobs, rabbitmq, queues, kubelet):
    broken, purged, suspended, warm = [await queues.declare() for _ in range(4)]
    unschedulable = Worker(purged.name).job_spec()
    unschedulable["template"]["spec"]["nodeSelector"] = {"no": "such-node"}
    idler = Worker(warm.name, take="consume", ready_on_claim=True)
    for name, queue, job_spec, spec in (
        ("broken", broken, Worker(broken.name).job_spec("missing:1"), {}),
        ("purged", purged, unschedulable, {}),
        ("suspended", suspended, Worker(suspended.name).job_spec() | {"suspend": True}, {}),
        ("warm", warm, idler.job_spec("worker:1"), {"claimedWhen": "Ready", "minReplicaCount": 2}),
    ):
        await scaled_jobs.apply(name, job_spec, rabbit_trigger(rabbitmq.url, queue), **spec)
        if name != "warm":
            await queues.publish(queue, 2)
        await scaled_jobs.until_status(name, unclaimed=2)

    await scaled_jobs.patch("broken", spec={"jobTargetRef": Worker(broken.name).job_spec("worker:2")})
    await scaled_jobs.patch("warm", spec={"jobTargetRef": idler.job_spec("worker:2")})
    for queue in (purged, suspended):
        await asyncio.to_thread(rabbitmq.manage, "DELETE", f"queues/%2F/{queue.name}/contents")

    await eventually(lambda: sum(each.outcome == "succeeded" for each in kubelet.records) == 2, timeout=30)
    await eventually(lambda: not scaled_jobs.unfinished["purged"] and not scaled_jobs.unfinished["suspended"])

    async def warm_images():
        jobs = await scaled_jobs.jobs("warm")
        return [job["spec"]["template"]["spec"]["containers"][0]["image"] for job in jobs] == ["worker:2"] * 2

    await eventually(warm_images)
    assert [scaled_jobs.created(name) for name in ("broken", "purged", "suspended", "warm")] == [4, 2, 2, 4]
    assert {(each["scaledJob"], each["reason"]) for each in running.decisions("jobs.delete")} == {
        ("broken", "TemplateOutdated"),
        ("purged", "WorkGone"),
        ("suspended", "WorkGone"),
        ("warm", "TemplateOutdated"),
    }


async def test_a_pause_holds_work_and_history_is_trimmed(running, scaled_jobs, rabbitmq, queues, kubelet):
    queue = await queues.declare()
    trigger = rabbit_trigger(rabbitmq.url, queue)
    await scaled_jobs.apply("paused", Worker(queue.name).job_spec(), trigger, successfulJobsHistoryLimit=1)
    await scaled_jobs.patch("paused", metadata={"annotations": {"autoscaling.keda.sh/paused": "true"}})
    await scaled_jobs.until_reason("paused")
    await queues.publish(queue, 3)
    status = await scaled_jobs.until_status("paused", waiting=3, pending=0, running=0)
    assert {each["type"]: each["status"] for each in status["conditions"]}["Paused"] == "True"
    assert [each["reason"] for each in running.decisions("jobs.held")] == ["Paused"]

    await scaled_jobs.patch("paused", metadata={"annotations": None})

    async def one_is_left():
        return scaled_jobs.created("paused") == 3 and len(await scaled_jobs.jobs("paused")) == 1

    await eventually(one_is_left)
    await running.crash_and_restart()
    await queues.publish(queue)
    await eventually(lambda: len(kubelet.records) == 4)
    assert kubelet.records[-1].job.endswith("-4")
