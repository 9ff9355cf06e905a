"""Dispatch on both brokers. Cases run side by side, and each `yield` waits for a kill or a restart."""

import asyncio
import json
import os
import subprocess
import sys
from contextlib import AsyncExitStack, nullcontext
from functools import partial

import aio_pika
import pytest

from jobtide.connectors.kafka.mailbox import KafkaMailbox
from jobtide.connectors.rabbitmq.mailbox import RabbitMailbox
from jobtide.errors import RunError
from jobtide.pipeline.records.problem import ProblemError
from jobtide.pipeline.specs.dispatch import PAYLOAD_BYTES_MAX
from jobtide.tools import redrive as redriving
from tests.e2e.dispatching import FINALIZER, Case, KafkaEnd, RabbitEnd
from tests.servers.waiting import eventually

PAUSED = {"annotations": {"jobtide.dev/paused": "true"}}


@pytest.fixture
async def make(api, namespace, scaled_jobs, jobtide, rabbitmq, queues, kafka, topics):
    async with AsyncExitStack() as cleanup:
        connection = await cleanup.enter_async_context(await aio_pika.connect(rabbitmq.url))

        async def make_case(name, broker, **options):
            if broker == "kafka":
                end = KafkaEnd(kafka.address, topics)
            else:
                end = RabbitEnd(rabbitmq.url, queues, connection, broker)
            case = Case(f"{name}-{broker}", await end.open(**options), api, namespace, scaled_jobs)
            cleanup.push_async_callback(case.aclose)
            return case

        yield make_case
        await jobtide.kill()


async def test_200_messages_are_200_jobs_across_two_kills(make, running, scaled_jobs):
    cases = [await make("burst", broker) for broker in ("quorum", "kafka")]
    bodies = [b"message %d" % number for number in range(200)]
    for case in cases:
        await case.apply({"suspend": True}, maxReplicaCount=200)
        await scaled_jobs.until_reason(case.name)

    for sent in (0, 100):
        before = [case.created for case in cases]
        sending = asyncio.gather(*(case.end.send(*bodies[sent : sent + 100]) for case in cases))
        while any(
            case.created < min(count + 5, 100 + sent) for case, count in zip(cases, before, strict=True)
        ):
            scaled_jobs.changed.clear()
            await asyncio.wait_for(scaled_jobs.changed.wait(), 30)
        await running.kill()
        await sending
        print("Jobs and Secrets at the kill:", [(case.created, len(await case.secrets())) for case in cases])
        await running.crash_and_restart(wait=False)

    for case in cases:
        await case.until_jobs(*bodies)
        await case.until_left(0)
    assert await running.stop() == 0  # What it had not acked would be back now.
    assert [(case.created, await case.end.left(), await case.end.dead()) for case in cases] == [
        (200, 0, [])
    ] * 2


async def endings(case):
    """However a Job ends without success, its payload is dead-lettered."""
    bodies = [b"\xff\x00 succeeds", b"fails", b"deleted", b"foreground", b"fails unseen"]
    await case.apply()
    await case.end.send(*bodies)
    jobs = await case.until_jobs(*bodies)
    await case.finish(jobs[bodies[0]], "Succeeded")
    await case.finish(jobs[b"fails"], "Failed")
    await case.api.delete(case.path(jobs[b"deleted"]), propagationPolicy="Background")
    dead = await case.until_dead(b"fails", b"deleted")
    assert [dead[body]["x-jobtide-reason"] for body in bodies[1:3]] == ["Failed", "Deleted"]
    await case.until_job(jobs[bodies[0]], lambda job: "finalizers" not in job["metadata"])
    await case.end.send(b"fails")  # It can be sent again.
    await case.until_jobs(bodies[0], b"fails", *bodies[3:])
    yield
    await case.api.delete(case.path(jobs[b"foreground"]), propagationPolicy="Foreground")
    await case.finish(jobs[b"fails unseen"], "Failed")
    yield
    await case.until_dead(*bodies[1:])
    await case.until_jobs(bodies[0], b"fails")


async def too_large(case):
    largest, larger = b"a" * PAYLOAD_BYTES_MAX, b"b" * (PAYLOAD_BYTES_MAX + 1)
    await case.apply()
    await case.end.send(larger, largest)
    assert (await case.until_dead(larger))[larger]["x-jobtide-reason"] == "PayloadTooLarge"
    await case.until_jobs(largest)
    await case.until_left(0)
    yield
    yield


async def owner_deleted_unseen(case):
    await case.apply()
    await case.end.send(b"orphan")
    jobs = await case.until_jobs(b"orphan")
    await case.until_left(0)
    yield
    await case.scaled_jobs.delete(case.name)
    await case.api.delete(case.path(jobs[b"orphan"]), propagationPolicy="Background")  # as the collector will
    yield
    await case.until_dead(b"orphan")
    await case.until_jobs()


async def orphaned(case):
    await case.apply()
    await case.end.send(b"works on")
    job = (await case.until_jobs(b"works on"))[b"works on"]
    await case.api.patch(case.path(job), {"metadata": {"ownerReferences": None}})  # as --cascade=orphan does
    await case.scaled_jobs.delete(case.name)
    yield
    yield
    assert "deletionTimestamp" not in (await case.api.get(case.path(job)))["metadata"]
    await case.finish(job, "Failed")
    await case.until_dead(b"works on")
    await case.until_jobs()


async def edited_and_paused(case):
    """Dead letters go where the spec said when the message was taken."""
    named = f"{case.end.name}.named"
    await case.apply(dispatch={"deadLetter": named}, maxReplicaCount=2)
    await case.end.send(b"one", b"two", b"waits")
    jobs = await case.until_jobs(b"one", b"two")
    await case.until_left(1)
    await case.scaled_jobs.patch(case.name, metadata=PAUSED, spec={"dispatch": None})
    await case.scaled_jobs.until_status(case.name, observedGeneration=2)
    await case.api.delete(case.path(jobs[b"one"]), propagationPolicy="Background")
    await case.until_dead(b"one", name=named)
    yield
    yield
    await case.until_jobs(b"two")
    await case.until_left(1)


async def secret_never_written(case, ids=True):
    """At the maximum, too. With an id the message finds its Job; without, it gets a new one."""
    await case.apply(maxReplicaCount=1)
    await case.end.send(b"half done", ids=ids)
    await case.until_jobs(b"half done")
    yield
    await case.lose_secrets()
    await case.end.send(b"half done", b"next", ids=ids)
    yield
    await case.until_jobs(b"half done")
    await case.until_left(1)
    assert (case.created, case.scaled_jobs.most_unfinished[case.name]) == (1 if ids else 2, 1)
    assert await case.end.dead() == []


def secret_never_written_no_id(case):
    return secret_never_written(case, ids=False)


async def done_before_the_ack(case):
    await case.apply({"ttlSecondsAfterFinished": 0}, successfulJobsHistoryLimit=0)
    await case.end.send(b"once")
    jobs = await case.until_jobs(b"once")
    yield
    await case.finish(jobs[b"once"], "Succeeded")
    await case.until_job(jobs[b"once"])
    await case.end.send(b"once")
    yield
    await case.until_jobs()
    await case.until_left(0)
    assert (case.created, await case.end.dead()) == (1, [])


async def jobs_refused(case):
    """The queue drops a message at its first return, so none may be taken meanwhile."""
    await case.apply({"parallelism": -1})
    await case.end.send(b"patient")
    await case.scaled_jobs.until_reason(case.name, "InvalidTemplate")
    yield
    yield
    await case.scaled_jobs.patch(case.name, spec={"jobTargetRef": {"parallelism": 1}})
    await case.until_jobs(b"patient")


async def dead_letters_refused(case):
    full = await case.end.full_queue()
    await case.apply(dispatch={"deadLetter": full})
    await case.end.send(b"kept")
    jobs = await case.until_jobs(b"kept")
    await case.finish(jobs[b"kept"], "Failed")
    await case.scaled_jobs.until_reason(case.name, "DeadLetterFailing")
    assert (await case.jobs(failed=True))[0]["metadata"]["finalizers"] == [FINALIZER]
    yield
    await case.scaled_jobs.patch(case.name, spec={"dispatch": {"deadLetter": None}})
    yield
    await case.until_dead(b"kept")


async def from_now_on(case):
    await case.end.send(b"old")
    await asyncio.sleep(1)  # A ScaledJob's age is in whole seconds.
    yield
    await case.apply()
    await case.end.send(b"new")
    yield
    await case.until_jobs(b"new")
    await case.until_left(0)


async def bad_release(case, cluster):
    """The walk of docs/dispatch.md."""

    async def end_all(phase):
        while True:
            for job in (await case.by_payload()).values():
                if not job["status"].get("conditions") and job["metadata"]["uid"] not in ended:
                    ended.add(job["metadata"]["uid"])
                    await case.finish(job, phase, 137, "OOMKilled")
            await asyncio.sleep(0.2)

    async def redrive(*options):
        command = [sys.executable, "-m", "jobtide", "redrive", case.name, "-n", case.namespace, "-o", "json"]
        variables = os.environ | {"KUBECONFIG": str(cluster.kubeconfig)}
        run = partial(subprocess.run, [*command, *options], env=variables, capture_output=True, text=True)
        done = await asyncio.to_thread(run)
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)["sent"]

    async def until_tally(key, count):
        async def reached():
            return (await case.scaled_jobs.status(case.name))["dispatch"][key] == count

        await eventually(reached, 60, 0.3)

    ended, bodies = set(), [b"order %d" % number for number in range(40)]
    await case.apply(maxReplicaCount=3)
    await case.end.send(*bodies)
    failing, window = asyncio.create_task(end_all("Failed")), asyncio.create_task(asyncio.sleep(25))
    await case.scaled_jobs.until_status(case.name, activity="BackingOff")
    await case.scaled_jobs.until_reason(case.name, "JobsFailing")
    await window
    dead_lettered = (await case.scaled_jobs.status(case.name))["dispatch"]["deadLettered"]
    print("Of 40, dead-lettered in 25 s:", dead_lettered)
    assert 3 <= dead_lettered <= len(await case.jobs(failed=True)) <= 10
    failing.cancel()
    status = await case.scaled_jobs.status(case.name)
    assert "exited with code 137 (OOMKilled)" in status["conditions"][0]["message"]
    kept = await case.api.get(f"{case.core}/pods", labelSelector=f"job-name={status['failingJob']}")
    assert len(kept["items"]) == 1

    async def are_released():
        """A kill between a dead letter and its release would send it twice, and these are counted."""
        ours = {"labelSelector": f"jobtide.dev/scaledjob={case.name}", "fieldSelector": "status.phase=Failed"}
        pods = (await case.api.get(f"{case.core}/pods", **ours))["items"]
        return len(pods) == sum("finalizers" not in job["metadata"] for job in await case.jobs(failed=True))

    await eventually(are_released, 30, 0.2)
    yield
    await case.scaled_jobs.patch(case.name, spec={"jobTargetRef": {"activeDeadlineSeconds": 3600}})
    yield
    ended.clear()
    working = asyncio.create_task(end_all("Succeeded"))
    await case.until_left(0)
    burnt = len(await case.jobs(failed=True))
    await until_tally("succeeded", len(bodies) - burnt)
    assert await redrive("--dry-run") == burnt
    assert await redrive("--reason", "Deleted") == 0
    assert await redrive("--reason", "OOMKilled", "--limit", "2") == 2
    assert await redrive() == burnt - 2
    await until_tally("succeeded", len(bodies))
    working.cancel()
    await case.scaled_jobs.until_reason(case.name)
    assert (sorted(await case.by_payload()), len(await case.jobs(failed=True))) == (sorted(bodies), burnt)


async def retried_in_order(case):
    trace, customer = f"00-{'a' * 32}-{'b' * 16}-01", "$(JOBTIDE_JOB_UID) & Co"
    copies = [{"name": "Customer", "env": "CUSTOMER", "label": "example.com/customer"}]
    retry = {"attempts": 2, "delay": "3s"}
    await case.apply(dispatch={"retry": retry, "orderBy": "header:customer", "headers": copies})
    for body in (b"first", b"second"):
        await case.end.send(body, headers={"customer": customer, "traceparent": trace})
    await case.end.send(b"other", headers={"customer": "acme"})
    jobs = await case.until_jobs(b"first", b"other")
    assert jobs[b"other"]["metadata"]["labels"]["example.com/customer"] == "acme"
    variables = jobs[b"first"]["spec"]["template"]["spec"]["containers"][0]["env"]
    assert {each["name"]: each.get("value") for each in variables[:2]} == {
        "TRACEPARENT": trace,
        "CUSTOMER": "$$(JOBTIDE_JOB_UID) & Co",
    }
    details = jobs[b"first"]["message.json"]
    assert (details["headers"]["customer"], details["queue"], details["attempt"]) == (
        customer,
        case.end.name,
        1,
    )
    await case.finish(jobs[b"first"], "Failed")
    await case.finish(jobs[b"other"], "Failed", conditions=[{"type": "DisruptionTarget", "status": "True"}])
    await case.until_jobs(b"other")
    yield
    yield
    jobs = await case.until_jobs(b"first", b"other")
    assert [jobs[body]["message.json"]["attempt"] for body in (b"first", b"other")] == [2, 1]
    await case.finish(jobs[b"first"], "Failed", 3)
    headers = (await case.until_dead(b"first"))[b"first"]
    assert [headers[f"x-jobtide-{name}"] for name in ("attempts", "exit-code", "container-reason")] == [
        "2",
        "3",
        "Error",
    ]
    assert headers["x-jobtide-published-at"] <= headers["x-jobtide-failed-at"]
    await case.until_jobs(b"second", b"other")


async def handed_over(case):
    """The pod that has been ready for longest gets it, and a Job without a message can be deleted."""
    await case.apply(minReplicaCount=2, minReplicaMode="buffer", workDeadline="1h")
    await case.scaled_jobs.until_created(case.name, 2)
    ready = (await case.jobs())[1]
    await case.set_pod(ready, phase="Running", conditions=[{"type": "Ready", "status": "True"}])
    await case.scaled_jobs.until_status(case.name, running=1)
    yield
    await case.end.send(b"warm")
    yield
    await case.scaled_jobs.until_created(case.name, 3)
    await case.until_job(ready, lambda job: job["spec"].get("activeDeadlineSeconds", 0) >= 3600)
    assert (await eventually(case.by_payload))[b"warm"]["metadata"]["uid"] == ready["metadata"]["uid"]

    async def is_told():
        return "jobtide.dev/message" in (await case.pod_of(ready))["metadata"]["annotations"]

    await eventually(is_told)
    await case.scaled_jobs.patch(case.name, spec={"minReplicaCount": 0})
    await case.until_jobs(b"warm")


async def test_no_payload_is_lost(make, jobtide, cluster, namespace, tmp_path):
    log = tmp_path / "run.jsonl"
    await jobtide.start("--namespace", namespace, "--record", str(log))

    def walk(case):
        return bad_release(case, cluster)

    plan = [
        *(
            (each, broker, {})
            for each in (endings, too_large, owner_deleted_unseen)
            for broker in ("quorum", "kafka")
        ),
        (orphaned, "classic", {}),
        (handed_over, "classic", {}),
        *((each, broker, {}) for each in (retried_in_order, walk) for broker in ("quorum", "kafka")),
        (edited_and_paused, "classic", {}),
        (secret_never_written, "classic", {}),
        (secret_never_written_no_id, "classic", {}),
        (done_before_the_ack, "classic", {}),
        (dead_letters_refused, "classic", {}),
        (jobs_refused, "quorum", {"x-delivery-limit": 0}),
        (from_now_on, "kafka", {"offsetResetPolicy": "latest"}),
    ]
    cases = [
        story(await make(story.__name__.replace("_", "-"), broker, **options))
        for story, broker, options in plan
    ]

    async def advance():
        async with asyncio.TaskGroup() as group:
            for case in cases:
                group.create_task(_step(case))

    await advance()
    await jobtide.kill()
    await advance()
    await jobtide.crash_and_restart()
    await advance()
    assert await jobtide.stop() == 0

    replay = [sys.executable, "-m", "jobtide", "replay", str(log), "--check"]
    replayed = await asyncio.to_thread(subprocess.run, replay, capture_output=True, text=True)
    assert replayed.returncode == 0, replayed.stderr
    for text in (jobtide.log_file.read_text(), *(each.read_text() for each in tmp_path.glob("run*"))):
        assert "unseen" in text and "fails unseen" not in text and "half done" not in text


async def _step(case):
    await anext(case, None)


async def test_neither_a_dry_run_nor_a_quota_sends_messages_back(make, jobtide, namespace):
    cases = [await make("dry", "quorum", **{"x-delivery-limit": 0}), await make("dry", "kafka")]
    for case in cases:
        await case.end.send(b"a", b"b", b"c")
        await case.apply()
    await jobtide.start("--namespace", namespace, "--dry-run")

    await eventually(lambda: len(jobtide.decisions("jobs.create")) == 2)
    assert await jobtide.stop() == 0
    assert [len(each["jobs"]) for each in jobtide.decisions("jobs.create")] == [3, 3]
    assert [(case.created, await case.end.left()) for case in cases] == [(0, 3)] * 2

    quota = {"metadata": {"name": "none"}, "spec": {"hard": {"count/secrets": "0"}}}
    quotas = f"{cases[0].core}/resourcequotas"
    await cases[0].api.post(quotas, quota)
    await cases[0].api.patch(
        f"{quotas}/none/status", {"status": {**quota["spec"], "used": {"count/secrets": "0"}}}
    )
    await jobtide.start("--namespace", namespace)
    for case in cases:
        await case.scaled_jobs.until_reason(case.name, "PayloadRefused")
    assert [case.created for case in cases] == [0, 0]
    await cases[0].api.delete(f"{quotas}/none")
    for case in cases:
        await case.until_jobs(b"a", b"b", b"c")


@pytest.mark.parametrize(("broker", "mailbox"), [("quorum", RabbitMailbox), ("kafka", KafkaMailbox)])
async def test_a_redrive_ends_though_its_letters_fail_again_and_loses_none_if_cut_off(
    broker, mailbox, make, cluster, monkeypatch
):
    case, letters = await make("again", broker), (await make("letters", broker)).end
    await case.apply(dispatch={"deadLetter": letters.name})
    await letters.send(*(b"letter %d" % number for number in range(7)))
    monkeypatch.setenv("KUBECONFIG", str(cluster.kubeconfig))
    monkeypatch.setattr(redriving, "_BATCH", 2)
    sent = []

    async def fail_again(self, message):
        if len(sent) == 10:
            raise ProblemError("BrokerUnreachable", "cut off")
        sent.append(message.body)
        await self.dead_letter(letters.name, message, {})

    def redrive(**options):
        request = redriving.Request(redriving.Target(case.name, case.namespace), **options)
        return asyncio.to_thread(redriving.redrive, request, lambda total: nullcontext(lambda done: None))

    monkeypatch.setattr(mailbox, "send_back", fail_again)
    assert (await redrive()).sent == len(sent) == 7
    with pytest.raises(RunError, match="3 had been sent back"):
        await redrive()
    assert (await redrive(dry_run=True)).found == 7
