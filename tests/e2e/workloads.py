"""Two workloads on which a formula is either late or doubles Jobs."""

import asyncio
import itertools
import math
import random
from dataclasses import dataclass

from tests.e2e.scaled_jobs import rabbit_trigger
from tests.servers.records import PodRecord
from tests.servers.waiting import eventually
from tests.servers.worker import Worker


@dataclass
class Result:
    jobs: int
    worker: Worker
    pods: list[PodRecord]  # those that took a message

    def late_s(self, share):
        """The wait beyond a pod's own start that this share of the messages didn't exceed."""
        waits = sorted(each.wait for each in self.pods)
        return waits[math.ceil(share * len(waits)) - 1] - self.worker.pull - self.worker.boot


async def two_waves(scaled_jobs, url, queues, kubelet):
    """5 messages and 9 s later 3 more, on each mix of queue and worker at once."""
    cases = {}
    for kind, take, ack in itertools.product(("classic", "quorum"), ("get", "consume"), ("early", "late")):
        queue = await queues.declare(kind)
        cases[f"{kind}-{take}-{ack}"] = (
            queue,
            Worker(queue.name, pull=2, boot=3, work=12, take=take, ack=ack),
        )
    await _apply(scaled_jobs, url, cases)

    await asyncio.gather(*(queues.publish(queue, 5) for queue, _ in cases.values()))
    await asyncio.sleep(9)
    await asyncio.gather(*(queues.publish(queue, 3) for queue, _ in cases.values()))
    await eventually(lambda: sum(each.outcome == "succeeded" for each in kubelet.records) == 64, timeout=60)
    await eventually(lambda: not any(scaled_jobs.unfinished.values()))
    return _results(scaled_jobs, kubelet, cases)


async def overlapping_stream(scaled_jobs, url, queues, kubelet):
    """80 messages at random over 20 s, on a queue with a tap and on one without."""
    cases = {}
    for name, kind in (("tapped", "quorum"), ("probed", "classic")):
        queue = await queues.declare(kind, exchange=name == "tapped")
        cases[name] = (queue, Worker(queue.name, pull=1, boot=2, work=10))
    await _apply(scaled_jobs, url, cases)

    async def publish(queue, delay_s):
        await asyncio.sleep(delay_s)
        await queues.publish(queue)

    times = random.Random(7)
    await asyncio.gather(
        *(publish(queue, times.uniform(0, 20)) for queue, _ in cases.values() for _ in range(80))
    )
    await eventually(lambda: sum(bool(each.took_at) for each in kubelet.records) == 160, timeout=90)
    await asyncio.sleep(1)
    return _results(scaled_jobs, kubelet, cases)


async def _apply(scaled_jobs, url, cases):
    for name, (queue, worker) in cases.items():
        await scaled_jobs.apply(name, worker.job_spec(), rabbit_trigger(url, queue))
    for name, (queue, _) in cases.items():
        await scaled_jobs.until_status(name, counting="Exact" if queue.exchange else "Estimated")


def _results(scaled_jobs, kubelet, cases):
    took = [each for each in kubelet.records if each.took_at]
    return {
        name: Result(scaled_jobs.created(name), worker, [each for each in took if each.queue == queue.name])
        for name, (queue, worker) in cases.items()
    }
