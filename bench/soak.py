"""Jobs and ScaledJobs come and go for a long time, on both brokers. Does anything grow without end?"""

import asyncio
import random
import statistics
import tempfile
import time
from collections import defaultdict
from collections.abc import AsyncIterator
from dataclasses import dataclass
from itertools import product

from bench.feeds import KAFKA, PROBED, TAPPED, Feed, kafka_feed, rabbit_feed
from bench.figures import Figure
from bench.rig import Rig, running_rig
from bench.stand import Stand
from tests.servers.kafka_topics import Topics
from tests.servers.kubelet import Kubelet
from tests.servers.queues import Queues
from tests.servers.worker import Worker

# Of the last quarter's mean over the second's. Tasks and sockets follow the work in hand, so they wander.
_GROWTH_MAX = {("Memory", "MiB"): 1.03, ("Tasks", ""): 1.15, ("Sockets", ""): 1.15}
_SAMPLES = 240
_MESSAGES_PER_S = 0.4  # for each ScaledJob
_SHORT_LIFE_S = 20
# The source, and whether it is dispatched.
_KINDS = ((TAPPED, False), (PROBED, False), (KAFKA, False), (PROBED, True), (KAFKA, True))


@dataclass
class _Tenants:
    stand: Stand
    rig: Rig
    queues: Queues
    topics: Topics
    empty_queue: str
    dead_letters: str  # a topic, and a queue
    ends_at: float
    scaled_jobs: int = 0
    messages: int = 0

    async def come_and_go(self, source: str, dispatch: bool, life_s: float) -> None:
        while time.monotonic() < self.ends_at:
            if source == KAFKA:
                feed = await kafka_feed(self.stand, self.topics)
            else:
                feed = await rabbit_feed(self.stand, self.queues, tapped=source == TAPPED)
            until = min(time.monotonic() + life_s * random.uniform(0.5, 1.5), self.ends_at)
            await self._live(feed, dispatch, until)
            await self.rig.scaled_jobs.delete(feed.name)
            await (self.topics if source == KAFKA else self.queues).delete(feed.name)

    async def _live(self, feed: Feed, dispatch: bool, until: float) -> None:
        takes = feed.source != KAFKA and not dispatch
        # The stand-in's workers only speak AMQP. The others wait a moment on an empty queue, and succeed.
        worker = Worker(feed.name, boot=0.2, work=1) if takes else Worker(self.empty_queue, patience=1)
        spec = {"dispatch": {"deadLetter": self.dead_letters}} if dispatch else {}
        await self.rig.scaled_jobs.apply_feed(feed, worker.job_spec(), successfulJobsHistoryLimit=3, **spec)
        self.scaled_jobs += 1
        while time.monotonic() < until:
            offsets = await feed.publish(1)
            self.messages += 1
            await asyncio.sleep(min(random.expovariate(_MESSAGES_PER_S), until - time.monotonic()))
            if feed.source == KAFKA and not dispatch:
                await self.topics.commit(feed.name, feed.name, {0: offsets[-1] + 1})


async def _watch_usage(rig: Rig, duration_s: float, count: int) -> dict[str, list[float]]:
    series, started = defaultdict(list), time.monotonic()
    for number in range(1, count + 1):
        await asyncio.sleep(started + duration_s * number / (count + 1) - time.monotonic())
        usage = rig.usage()
        series["Memory"].append(usage.rss_mib)
        series["Sockets"].append(usage.sockets)
        series["Tasks"].append((await rig.metrics())["jobtide_tasks"])
    return series


async def measure(stand: Stand) -> AsyncIterator[Figure]:
    duration_s, url = stand.size(60 * stand.soak_minutes, quick=1), stand.rabbitmq.url
    with tempfile.TemporaryDirectory() as scratch:
        async with Queues(url) as queues, Topics(stand.kafka.address) as topics:
            outlets = (f"{url}?exchange=soak", f"kafka://{stand.kafka.address}/{await topics.create()}")
            flags = ("--record", f"{scratch}/log.jsonl", *(f"--decisions={each}" for each in outlets))
            empty, dead_letters = await queues.declare(), await topics.create()
            await queues.declare(name=dead_letters)
            async with (
                running_rig(stand, *flags) as rig,
                Kubelet(rig.api, rig.namespace, url, broker_may_fail=True),
                asyncio.TaskGroup() as group,
            ):
                ends_at = time.monotonic() + duration_s
                tenants = _Tenants(stand, rig, queues, topics, empty.name, dead_letters, ends_at)
                lives_s = stand.size((_SHORT_LIFE_S, 2 * duration_s), quick=(2,))
                for (source, dispatch), life_s in product(_KINDS, lives_s):
                    group.create_task(tenants.come_and_go(source, dispatch, life_s))
                series = await _watch_usage(rig, duration_s, stand.size(_SAMPLES, quick=4))
    jobs = sum(map(len, rig.scaled_jobs.seen_at.values()))
    # An idle process would level off too. A short-lived ScaledJob may go before its last message has a Job.
    assert stand.quick or jobs > tenants.messages / 2, f"only {jobs} Jobs for {tenants.messages} messages"
    note = f"{duration_s / 60:.0f} minutes, {tenants.scaled_jobs:,} ScaledJobs, {jobs:,} Jobs"
    for (name, unit), limit in _GROWTH_MAX.items():
        values, label = series[name], f"{name}, last quarter"
        quarter = len(values) // 4
        second, last = statistics.mean(values[quarter : 2 * quarter]), statistics.mean(values[-quarter:])
        yield Figure(
            label, last, unit, second, "second quarter", ratio_at_most=limit, note=note, samples=values
        )
