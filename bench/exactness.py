"""Jobs made and waits beyond a pod's start, with slow workers: `python -m bench.exactness`."""

import asyncio

from bench.rig import running_rig
from tests.e2e.workloads import overlapping_stream, two_waves
from tests.servers.kubelet import Kubelet
from tests.servers.kubernetes import Cluster
from tests.servers.queues import Queues
from tests.servers.rabbitmq import RabbitMQ


async def measure(cluster: Cluster, rabbitmq: RabbitMQ) -> None:
    print(f"{'':44}{'messages':>9}{'Jobs':>6}{'p95 late':>10}{'worst':>9}")
    for workload in (two_waves, overlapping_stream):
        async with (
            Queues(rabbitmq.url) as queues,
            running_rig(cluster) as rig,
            Kubelet(rig.api, rig.namespace, rabbitmq.url) as kubelet,
        ):
            results = await workload(rig.scaled_jobs, rabbitmq.url, queues, kubelet)
        for name, each in results.items():
            label = f"{workload.__name__} {name}"
            print(
                f"{label:44}{len(each.pods):9}{each.jobs:6}{each.late_s(0.95):8.2f} s{each.late_s(1):7.2f} s"
            )


if __name__ == "__main__":
    with Cluster() as cluster, RabbitMQ() as rabbitmq:
        asyncio.run(measure(cluster, rabbitmq))
