"""The commands that talk to servers, and warm dispatch, on a small and a ten times larger input."""

import asyncio
import os
import sys
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import aclosing
from functools import partial

import aio_pika
import orjson

from bench.feeds import TAPPED, kafka_feed, rabbit_feed
from bench.figures import Figure, percentile
from bench.idle import many_feeds
from bench.latency import BARE, pause
from bench.rig import JOB, Rig, running_rig
from bench.stand import Stand
from jobtide.pipeline.codec.envelope import encode_decision
from jobtide.pipeline.decisions import Decision
from tests.servers.kafka_topics import Topics
from tests.servers.queues import Queues
from tests.servers.waiting import eventually


async def _start(stand: Stand, *arguments: str) -> asyncio.subprocess.Process:
    env, pipe = os.environ | {"KUBECONFIG": str(stand.cluster.kubeconfig)}, asyncio.subprocess.PIPE
    command = (sys.executable, "-m", "jobtide", *arguments)
    return await asyncio.create_subprocess_exec(*command, env=env, stdout=pipe, stderr=pipe)


async def _run(stand: Stand, *arguments: str) -> bytes:
    output, errors = await (process := await _start(stand, *arguments)).communicate()
    assert process.returncode == 0, errors.decode()[-500:]
    return output


async def _seconds(work: Callable[[], Awaitable[object]], repeats: int = 1) -> float:
    """The best of them."""
    times_s = []
    for _ in range(repeats):
        began = time.perf_counter()
        await work()
        times_s.append(time.perf_counter() - began)
    return min(times_s)


async def measure_inspection(stand: Stand) -> AsyncIterator[Figure]:
    counts, repeats = stand.size(((50, 500), 3), quick=((2,), 1))
    async with many_feeds(stand, TAPPED, counts[-1]) as feeds, running_rig(stand) as rig:
        for served, count in zip((0, *counts), counts, strict=False):
            await rig.serve(*feeds[served:count])
            for command, *name in (["status"], ["explain", feeds[0].name]):
                where = (*name, "-n", rig.namespace)
                kubectl = partial(asyncio.to_thread, stand.cluster.kubectl, "get", "scaledjobs", *where)
                spent_s = await _seconds(partial(_run, stand, command, *where), repeats)
                floor = await _seconds(kubectl, repeats), "kubectl get"
                yield Figure(f"{command}, {count} ScaledJobs", spent_s, "s", *floor)


async def measure_redrive(stand: Stand) -> AsyncIterator[Figure]:
    async def redrive(name: str, count: int) -> None:
        output = await _run(stand, "redrive", name, "-n", rig.namespace, "-o", "json")
        assert orjson.loads(output)["sent"] == count

    async with (
        Queues(stand.rabbitmq.url) as queues,
        Topics(stand.kafka.address) as topics,
        running_rig(stand) as rig,
    ):
        await rig.jobtide.kill()
        for make in (partial(rabbit_feed, stand, queues, tapped=False), partial(kafka_feed, stand, topics)):
            for count in stand.size((200, 2000), quick=(2,)):
                feed, letters = await make(), await make()
                await rig.scaled_jobs.apply_feed(feed, JOB, dispatch={"deadLetter": letters.name})

                async def publish_singly(count=count, letters=letters) -> None:
                    for _ in range(count):
                        await letters.publish(1)

                floor = await _seconds(publish_singly), "publishing them, each with a confirm"
                spent_s = await _seconds(partial(redrive, feed.name, count))
                yield Figure(f"{count:,} letters, {feed.source}", spent_s, "s", *floor)


async def measure_tail(stand: Stand) -> AsyncIterator[Figure]:
    tail = await _start(stand, "tail", f"{stand.rabbitmq.url}?exchange=bench-decisions")
    try:
        await tail.stderr.readline()  # which says that it listens
        async with await aio_pika.connect(stand.rabbitmq.url) as connection:
            channel = await connection.channel(publisher_confirms=False)
            exchange, sent = await channel.get_exchange("bench-decisions"), 0

            async def publish(count: int, key: str, to=exchange) -> None:
                nonlocal sent
                for sent in range(sent + 1, sent + count + 1):  # noqa: B020
                    data = {"namespace": "n", "scaledJob": "s", "reason": "R", "message": "m", "jobs": ["j"]}
                    decision = Decision(f"run-{sent}", sent, time.time(), "live", "jobs.create", "n/s", data)
                    await to.publish(aio_pika.Message(encode_decision(decision)), key, mandatory=False)

            async def show(count: int) -> None:
                publishing = asyncio.create_task(publish(count, "jobs.create.n.s"))
                for _ in range(count):
                    assert await tail.stdout.readline()
                await publishing

            for count in stand.size((1000, 10_000), quick=(2,)):
                spent_s = await _seconds(partial(show, count))
                floor_s = await _seconds(partial(publish, count, "nowhere", channel.default_exchange))
                yield Figure(f"{count:,} decisions", spent_s, "s", floor_s, "publishing them to nobody")
    finally:
        tail.kill()
        await tail.wait()


async def measure_relay(stand: Stand) -> AsyncIterator[Figure]:
    topic, times_ms, bare_ms = f"{stand.rabbitmq.url}?exchange=bench-events", [], []
    async with Queues(stand.rabbitmq.url) as queues, running_rig(stand, "--events", topic) as rig:
        feed = await rabbit_feed(stand, queues, tapped=True)
        keys = f"namespace={rig.namespace}&queueName={feed.name}&exchange={feed.metadata['exchange']}"
        source = ("--queue", f"{stand.rabbitmq.url}?{keys}", "-n", rig.namespace)
        relay = await _start(stand, "relay", "--events", topic, *source, "--log-level", "error")
        try:
            trigger = {"type": "event", "metadata": {"queue": feed.name}}
            await rig.scaled_jobs.apply(feed.name, JOB, trigger, maxReplicaCount=1000)
            await rig.scaled_jobs.until_status(feed.name, waiting=0)
            for _ in range(stand.size(30, quick=1)):
                await pause()
                times_ms.append(await rig.time_to_job_ms(feed))
                await pause()
                bare_ms.append(await rig.time_bare_create_ms())
        finally:
            relay.kill()
            await relay.wait()
    yield Figure("Publish to Job, p50", percentile(times_ms, 50), "ms", percentile(bare_ms, 50), BARE)


async def measure_hand_over(stand: Stand) -> AsyncIterator[Figure]:
    """Until a warm Job's Secret is there. No kubelet runs its pod, so it is none of this time."""
    pod = JOB["template"]["spec"] | {"schedulerName": "none"}
    async with (
        Queues(stand.rabbitmq.url) as queues,
        running_rig(stand) as rig,
        aclosing(rig.api.watch(rig.secrets_path)) as secrets,
    ):

        async def until_secret(cause: Callable[[], Awaitable[object]]) -> None:
            await asyncio.gather(cause(), anext(secrets))

        bare = partial(rig.api.post, rig.secrets_path, {"metadata": {"generateName": "bare-"}})
        await until_secret(bare)
        for size in stand.size((10, 100), quick=(1,)):
            feed, times_s, bare_s = await rabbit_feed(stand, queues, tapped=True), [], []
            spec = {"minReplicaCount": size, "minReplicaMode": "buffer", "maxReplicaCount": 1000}
            await rig.scaled_jobs.apply_feed(feed, {"template": {"spec": pod}}, dispatch={}, **spec)
            await eventually(partial(_has_pods, rig, feed.name, size), 60, 0.3)
            for _ in range(stand.size(20, quick=1)):
                await rig.until_quiet(stand.size(0.2, quick=0.01))
                times_s.append(await _seconds(partial(until_secret, partial(feed.publish, 1))))
                await rig.until_quiet(stand.size(0.2, quick=0.01))
                bare_s.append(await _seconds(partial(until_secret, bare)))
            assert len(rig.jobtide.decisions("message.handover")) >= len(times_s)
            figures = 1000 * percentile(times_s, 50), "ms", 1000 * percentile(bare_s, 50)
            yield Figure(f"Publish to payload, {size} warm Jobs, p50", *figures, "a bare Secret")


async def _has_pods(rig: Rig, name: str, count: int) -> bool:
    path, selector = f"/api/v1/namespaces/{rig.namespace}/pods", f"{rig.scaled_jobs.LABEL}={name}"
    return len((await rig.api.get(path, labelSelector=selector))["items"]) >= count
