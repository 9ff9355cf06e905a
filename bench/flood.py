"""A flood through one tapped exchange: jobtide's memory, and the latency of the queue next door."""

import asyncio
import os
import sys
import time
from collections import defaultdict
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from bench.feeds import feed_of_queue, rabbit_feed
from bench.figures import Figure, percentile
from bench.flooder import URL_VARIABLE
from bench.latency import pause
from bench.reflex import REFLEX, rabbit_reflex
from bench.rig import running_rig
from bench.stand import Stand
from tests.servers.queues import Queue, Queues

_NEIGHBOUR = "neighbour"


@asynccontextmanager
async def _flooding(url: str, queue: Queue, count: int) -> AsyncIterator[asyncio.subprocess.Process]:
    flooder = await asyncio.create_subprocess_exec(
        *(sys.executable, "-m", "bench.flooder", queue.name, queue.exchange, str(count)),
        env={**os.environ, URL_VARIABLE: url},
        stdout=asyncio.subprocess.PIPE,
    )
    try:
        await flooder.stdout.readline()
        yield flooder
    finally:
        if flooder.returncode is None:
            flooder.kill()
        await flooder.wait()
    assert flooder.returncode == 0, "the flood didn't all arrive"


async def measure(stand: Stand) -> AsyncIterator[Figure]:
    count, usual_count = stand.size((100_000, 50), quick=(100, 1))
    usual, during, rss_mib = defaultdict(list), defaultdict(list), []
    async with (
        Queues(stand.rabbitmq.url) as queues,
        running_rig(stand) as rig,
        rabbit_reflex(stand, queues, rig, "classic") as time_reflex_ms,
    ):
        flooded = await queues.declare(exchange=True)
        neighbour = await rabbit_feed(stand, queues, tapped=True)
        await rig.serve(neighbour)
        await rig.serve(feed_of_queue(stand, queues, flooded), jobs_max=10)

        async def sample(times: dict[str, list[float]]) -> None:
            await pause()
            times[_NEIGHBOUR].append(await rig.time_to_job_ms(neighbour))
            await pause()
            times[REFLEX].append(await time_reflex_ms())
            rss_mib.append(rig.usage().rss_mib)

        for _ in range(usual_count):
            await sample(usual)
        async with _flooding(stand.rabbitmq.url, flooded, count) as flooder:
            before, started = rig.usage(), time.monotonic()
            while flooder.returncode is None or not during:
                await sample(during)
        took_s, cpu_s = time.monotonic() - started, rig.usage().cpu_s - before.cpu_s
    note = f"{count:,} messages in {took_s:.0f} s"
    yield Figure("Most memory", max(rss_mib), "MiB", before.rss_mib, "before", ratio_at_most=1.05, note=note)
    yield Figure("CPU", 100 * cpu_s / took_s, "% of a core")
    yield _against_usual("A neighbour's publish to Job", during[_NEIGHBOUR], usual[_NEIGHBOUR], 2)
    yield _against_usual(f"The same by {REFLEX}", during[REFLEX], usual[REFLEX])


def _against_usual(name: str, times: list[float], usual: list[float], limit: float | None = None) -> Figure:
    value, floor, note = percentile(times, 50), percentile(usual, 50), f"{len(times)} samples"
    return Figure(f"{name}, p50", value, "ms", floor, "usual", ratio_at_most=limit, note=note, samples=times)
