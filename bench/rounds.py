"""From publish to Job while a round runs on a large cluster, beside the same without scale-down.

`python -m bench.rounds`. Filling a real API server with 40,000 pods takes a few minutes.
"""

import asyncio
import random
import statistics
from collections import defaultdict
from functools import partial

import click
from prometheus_client.parser import text_string_to_metric_families

from bench.clusters import evenly_filled
from bench.rig import JOB, Rig, running_rig
from jobtide.simulator.objects import policy
from tests.e2e.scaled_jobs import rabbit_trigger
from tests.servers.kubernetes import Cluster
from tests.servers.objects import Objects
from tests.servers.queues import Queues
from tests.servers.rabbitmq import RabbitMQ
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
    families = text_string_to_metric_families((await rig.jobtide.get("/metrics"))[1])
    values = {sample.name: sample.value for family in families for sample in family.samples}
    return values["jobtide_rounds_total"] * values["jobtide_round_running"]


async def measure(cluster: Cluster, rabbitmq: RabbitMQ, nodes: int, count: int) -> dict[str, list[float]]:
    samples = defaultdict(list)
    async with Queues(rabbitmq.url) as queues, running_rig(cluster) as rig:
        objects, queue = Objects(rig.api), await queues.declare(exchange=True)
        await rig.scaled_jobs.apply(
            queue.name, JOB, rabbit_trigger(rabbitmq.url, queue), maxReplicaCount=100_000
        )
        await rig.scaled_jobs.until_status(queue.name, counting="Exact")
        await fill(objects, nodes)
        for label in (USUAL, DURING):
            if label == DURING:
                # Each round then plans the whole cluster, and each new Job asks for another.
                await objects.create(policy(maxParallelism=nodes, unneededTime="24h"))
            while len(samples[label]) < count:
                before = await running_round(rig)
                await asyncio.sleep(random.uniform(0.1, 0.2))
                took_s = await rig.time_to_job(queue.name, partial(queues.publish, queue))
                if label == USUAL or 0 < before == await running_round(rig):
                    samples[label].append(took_s)
    return samples


@click.command()
@click.option("--nodes", default=1000)
@click.option("--samples", "count", default=100)
def main(nodes: int, count: int) -> None:
    with Cluster() as cluster, RabbitMQ() as rabbitmq:
        samples = asyncio.run(measure(cluster, rabbitmq, nodes, count))
    usual = statistics.median(samples[USUAL])
    print(f"{'':16}{'median':>11}{'p95':>11}{'median / usual':>16}")
    for label, times in samples.items():
        median, p95 = statistics.median(times), statistics.quantiles(times, n=20)[-1]
        print(f"{label:16}{median * 1000:8.1f} ms{p95 * 1000:8.1f} ms{median / usual:16.2f}")


if __name__ == "__main__":
    main()
