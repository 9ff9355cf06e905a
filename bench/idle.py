"""What ScaledJobs cost while their queues are empty, and whether they still react."""

import asyncio
import random
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial
from itertools import cycle, islice

from bench.feeds import KAFKA, PROBED, TAPPED, Feed, kafka_feed, rabbit_feed
from bench.figures import Figure
from bench.rig import AT_A_TIME, Rig, running_rig, side_by_side
from bench.stand import Stand
from tests.servers.kafka_topics import Topics
from tests.servers.queues import Queues
from tests.servers.waiting import eventually

SOURCES = (TAPPED, PROBED, KAFKA)
TARGETED_COUNT = 500
_TARGETS = {"CPU": 3, "memory": 150, "sockets": 30, "reaction": 2}
_TARGETS_OF_MANY = {"all listened to": 15, "CPU": 15, "reaction": 2}
_SETTLING_MAX_S = 600


@asynccontextmanager
async def many_feeds(stand: Stand, source: str, count: int) -> AsyncIterator[list[Feed]]:
    if source == KAFKA:
        async with Topics(stand.kafka.address) as topics:
            yield await side_by_side(lambda _: kafka_feed(stand, topics), range(count))
        return
    # A channel takes one request at a time, and each of these waits for the broker's disk.
    pool = [await Queues(stand.rabbitmq.url).__aenter__() for _ in range(AT_A_TIME)]
    try:
        declare = partial(rabbit_feed, stand, tapped=source == TAPPED)
        yield await side_by_side(declare, islice(cycle(pool), count))
    finally:
        await side_by_side(Queues.__aexit__, pool)


async def measure(stand: Stand, count: int = TARGETED_COUNT, sources=SOURCES) -> AsyncIterator[Figure]:
    count = stand.size(count, quick=3)
    for source in sources:
        async with many_feeds(stand, source, count) as feeds, running_rig(stand) as rig:
            async for figure in observe(stand, rig, feeds):
                yield figure


async def observe(stand: Stand, rig: Rig, feeds: list[Feed]) -> AsyncIterator[Figure]:
    delay_s, window_s = stand.size((8, 20), quick=(0, 0.1))
    count, source = len(feeds), feeds[0].source
    targets = _TARGETS if (count, source) == (TARGETED_COUNT, TAPPED) else {}
    targets = _TARGETS_OF_MANY if count > TARGETED_COUNT else targets

    def figure(what: str, value: float, unit: str, note: str = "") -> Figure:
        return Figure(f"{count:,} on {source}: {what}", value, unit, at_most=targets.get(what), note=note)

    began_at = time.monotonic()
    await side_by_side(rig.apply, feeds)
    applied_at = time.monotonic()
    if count > TARGETED_COUNT or source == TAPPED:  # or the binding of taps would pass for idleness
        await _until_all_heard(rig, feeds)
    if count > TARGETED_COUNT:
        note = f"at most, after the last was applied; applying took {applied_at - began_at:.0f} s"
        yield figure("all listened to", time.monotonic() - applied_at, "s", note)
    await asyncio.sleep(delay_s)
    cpu_percent = await _cpu_percent(rig, window_s)
    usage = rig.usage()
    yield figure("CPU", cpu_percent, "% of a core")
    yield figure("memory", usage.rss_mib, "MiB")
    yield figure("sockets", usage.sockets, "")
    times_ms = [await rig.time_to_job_ms(feed) for feed in random.sample(feeds, stand.size(5, quick=3))]
    yield figure("reaction", max(times_ms) / 1000, "s", f"the slowest of {len(times_ms)}")
    ready = (await rig.metrics())["jobtide_scaledjob_ready"]
    assert ready == count, f"only {ready:.0f} of {count} ScaledJobs on {source} are Ready"


async def _cpu_percent(rig: Rig, window_s: float) -> float:
    before, started = rig.usage(), time.monotonic()
    await asyncio.sleep(window_s)
    return 100 * (rig.usage().cpu_s - before.cpu_s) / (time.monotonic() - started)


async def _until_all_heard(rig: Rig, feeds: list[Feed]) -> None:
    """By the status, and one at a time: a list of thousands would take the API server's time from them."""

    async def is_heard(name: str) -> bool:
        return (await rig.scaled_jobs.status(name)).get("counting") == feeds[0].counting

    async with asyncio.timeout(_SETTLING_MAX_S):
        while True:
            listed = (await rig.api.get(rig.scaled_jobs.path, resourceVersion=0))["items"]
            unheard = [each for each in listed if each.get("status", {}).get("counting") != feeds[0].counting]
            if not unheard:
                return
            for each in random.sample(unheard, min(len(unheard), 100)):
                await eventually(partial(is_heard, each["metadata"]["name"]), _SETTLING_MAX_S, 0.2)
