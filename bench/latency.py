"""From publish to Job, beside a bare Job create: `python -m bench.latency`."""

import asyncio
import random
import statistics
from collections import defaultdict
from functools import partial

import click

from bench.rig import JOB, running_rig
from tests.e2e.scaled_jobs import kafka_trigger, rabbit_trigger
from tests.servers.kafka import Kafka
from tests.servers.kafka_topics import Topics
from tests.servers.kubernetes import Cluster
from tests.servers.queues import Queues
from tests.servers.rabbitmq import RabbitMQ

QUEUES_OF_A_KIND = 8
WARM_UP_RECORDS = 100
BARE = "bare Job create"


async def measure(cluster: Cluster, rabbitmq: RabbitMQ, kafka: Kafka, rounds: int) -> dict[str, list[float]]:
    samples = defaultdict(list)
    async with Queues(rabbitmq.url) as queues, Topics(kafka.address) as topics, running_rig(cluster) as rig:
        trials = []
        for label, tapped in (("RabbitMQ, exchange named", True), ("RabbitMQ, default exchange", False)):
            for index in range(QUEUES_OF_A_KIND):
                queue = await queues.declare("quorum" if index % 2 else "classic", exchange=tapped)
                await rig.scaled_jobs.apply(queue.name, JOB, rabbit_trigger(rabbitmq.url, queue))
                await rig.scaled_jobs.until_status(queue.name, counting="Exact" if tapped else "Estimated")
                trials.append((label, partial(rig.time_to_job, queue.name, partial(queues.publish, queue))))
        for _ in range(QUEUES_OF_A_KIND):
            topic = await topics.create()
            # A broker that has just started is slow until its code is compiled.
            for _ in range(WARM_UP_RECORDS):
                (offset,) = await topics.produce(topic)
            await topics.commit(topic, topic, {0: offset + 1})
            await rig.scaled_jobs.apply(topic, JOB, kafka_trigger(kafka, topic, allowIdleConsumers=True))
            await rig.scaled_jobs.until_status(topic, waiting=0)
            trials.append(("Kafka", partial(rig.time_to_job, topic, partial(topics.produce, topic))))
        trials += [(BARE, rig.time_bare_create)] * QUEUES_OF_A_KIND
        for _ in range(rounds):
            for label, trial in random.sample(trials, len(trials)):
                # Lets the last Job's follow-up writes pass, and puts each publish anywhere between probes.
                await asyncio.sleep(random.uniform(0.2, 0.3))
                samples[label].append(await trial())
    return samples


@click.command()
@click.option("--rounds", default=8, help="Messages for each queue.")
def main(rounds: int) -> None:
    with Cluster() as cluster, RabbitMQ() as rabbitmq, Kafka() as kafka:
        samples = asyncio.run(measure(cluster, rabbitmq, kafka, rounds))
    floor = statistics.median(samples[BARE])
    print(f"{'':28}{'samples':>8}{'median':>11}{'p95':>11}{'median / bare':>15}")
    for label, times in sorted(samples.items()):
        median, p95 = statistics.median(times), statistics.quantiles(times, n=20)[-1]
        print(f"{label:28}{len(times):8}{median * 1000:8.1f} ms{p95 * 1000:8.1f} ms{median / floor:15.2f}")


if __name__ == "__main__":
    main()
