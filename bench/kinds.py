"""Publish to Job, and the cost of idle ScaledJobs, for each kind of queue in tests/feeds."""

import random
from collections import defaultdict
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial

from bench import idle
from bench.feeds import Feed
from bench.figures import Figure, percentile
from bench.latency import BARE, pause
from bench.rig import running_rig, side_by_side
from bench.stand import Stand
from tests.feeds import KINDS

_USUAL = [name for name, kind in KINDS.items() if kind.is_benched]
_WIDTH = 3  # queues of each kind


@asynccontextmanager
async def _feeds(stand: Stand, kind: str, count: int) -> AsyncIterator[list[Feed]]:
    async with KINDS[kind].open(stand.servers) as new_feed:
        made = await side_by_side(lambda _: new_feed(), range(count))
        yield [Feed.of(kind, each) for each in made]


async def measure_latency(stand: Stand) -> AsyncIterator[Figure]:
    """A tenth of `--samples`, since a queue without a bell takes half a second for each."""
    kinds, samples = stand.kinds or _USUAL, defaultdict(list)
    async with AsyncExitStack() as stack:
        width = stand.size(_WIDTH, quick=1)
        feeds = [it for kind in kinds for it in await stack.enter_async_context(_feeds(stand, kind, width))]
        rig = await stack.enter_async_context(running_rig(stand))
        await rig.serve(*feeds)
        trials = [(feed.source, partial(rig.time_to_job_ms, feed)) for feed in feeds]
        trials += [(BARE, rig.time_bare_create_ms)] * 2 * width
        for _ in range(stand.size(-(-stand.samples // (10 * width)), quick=1)):
            for source, trial in random.sample(trials, len(trials)):
                await pause()
                samples[source].append(await trial())
    floor = percentile(samples[BARE], 50)
    for kind in kinds:
        times, target = samples[kind], KINDS[kind].latency_ratio_max
        value, note = percentile(times, 50), f"{len(times)} samples"
        yield Figure(f"{kind}, p50", value, "ms", floor, BARE, ratio_at_most=target, note=note, samples=times)


async def measure_idle(stand: Stand) -> AsyncIterator[Figure]:
    count = stand.size(idle.TARGETED_COUNT, quick=3)
    for kind in stand.kinds or _USUAL:
        async with _feeds(stand, kind, count) as feeds, running_rig(stand) as rig:
            async for figure in idle.observe(stand, rig, feeds):
                yield figure
