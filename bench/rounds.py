"""From publish to Job while a round runs on a large cluster, beside the same without scale-down."""

import asyncio
import random
from collections import defaultdict
from collections.abc import AsyncIterator

from bench.clusters import evenly_filled
from bench.feeds import rabbit_feed
from bench.figures import Figure, percentile
from bench.rig import Rig, running_rig
from bench.stand import Stand
from jobtide.tools.simulator.objects import policy
from tests.servers.objects import Objects
from tests.servers.queues import Queues
from tests.strategies.nodes.rig import SAFE_TO_EVICT

USUAL, DURING = "no policy", "during a round"


async def fill(objects: Objects, nodes: int) -> None:
    """With bare pods that may be evicted, so that no controller has anything to do."""
    manifests = [each for each in evenly_filled(nodes) if each["kind"] in ("Node", "Pod")]
    for manifest in manifests:
        manifest["metadata"] |= {"ownerReferences": [], "annotations": {SAFE_TO_EVICT: "true"}}
    for start in range(0, len(manifests), 500):
        await objects.create_all(*manifests[start : start + 500])


async def running_round(rig: Rig) -> float:
    """Its number, or 0."""
    values = await rig.metrics()
    return values["jobtide_rounds_total"] * values["jobtide_round_running"]


async def measure(stand: Stand) -> AsyncIterator[Figure]:
    nodes, count = stand.size(1000, quick=100), stand.size(100, quick=1)
    samples = defaultdict(list)
    async with Queues(stand.rabbitmq.url) as queues, running_rig(stand) as rig:
        objects, feed = Objects(rig.api), await rabbit_feed(stand, queues, tapped=True)
        await rig.serve(feed)
        await fill(objects, nodes)
        for label in (USUAL, DURING):
            if label == DURING:
                # Each round then plans the whole cluster, and each new Job asks for another.
                await objects.create(policy(maxParallelism=nodes, unneededTime="24h"))
            while len(samples[label]) < count:
                before = await running_round(rig)
                await asyncio.sleep(random.uniform(0.1, 0.2))
                took_ms = await rig.time_to_job_ms(feed)
                if label == USUAL or 0 < before == await running_round(rig):
                    samples[label].append(took_ms)
    for percent in (50, 95):
        usual, during = (percentile(samples[label], percent) for label in (USUAL, DURING))
        name = f"Publish to Job during a round on {nodes:,} nodes, p{percent}"
        yield Figure(name, during, "ms", usual, USUAL, note=f"{count} samples")
