"""One Job for one message, however the workers behave."""

import asyncio
import itertools
import math
import random

from tests.e2e.scaled_jobs import rabbit_trigger
from tests.servers.waiting import eventually
from tests.servers.worker import Worker


def lateness(kubelet, queue, worker):
    """Each message's wait beyond what its pod needs to start, in ascending order."""
    waits = [each.wait for each in kubelet.records if each.queue == queue.name and each.took_at]
    return sorted(wait - worker.pull - worker.boot for wait in waits)


async def test_two_waves_give_one_job_a_message(running, scaled_jobs, rabbitmq, queues, kubelet):
    cases = {}
    for kind, take, ack in itertools.product(("classic", "quorum"), ("get", "consume"), ("early", "late")):
        queue = await queues.declare(kind)
        worker = Worker(queue.name, pull=2, boot=3, work=12, take=take, ack=ack)
        cases[f"{kind}-{take}-{ack}"] = (queue, worker)
    for name, (queue, worker) in cases.items():
        await scaled_jobs.apply(name, worker.job_spec(), rabbit_trigger(rabbitmq.url, queue))
    for name in cases:
        await scaled_jobs.until_reason(name)

    await asyncio.gather(*(queues.publish(queue, 5) for queue, _ in cases.values()))
    await asyncio.sleep(9)
    await asyncio.gather(*(queues.publish(queue, 3) for queue, _ in cases.values()))
    await eventually(lambda: sum(each.outcome == "succeeded" for each in kubelet.records) == 64, timeout=60)
    await eventually(lambda: not any(scaled_jobs.unfinished.values()))

    assert {name: scaled_jobs.created(name) for name in cases} == dict.fromkeys(cases, 8)
    assert not any(each.redelivered for each in kubelet.records)
    worst = max(lateness(kubelet, queue, worker)[-1] for queue, worker in cases.values())
    print(f"two waves: 64 Jobs, worst {worst:.2f} s late")
    assert worst <= 2.5


async def test_arrivals_that_overlap_with_takes(running, scaled_jobs, rabbitmq, queues, kubelet):
    limits = {"tapped": (81, 1.0), "probed": (84, 2.0)}
    cases = {}
    for name, kind in (("tapped", "quorum"), ("probed", "classic")):
        queue = await queues.declare(kind, exchange=name == "tapped")
        cases[name] = (queue, Worker(queue.name, pull=1, boot=2, work=10))
        await scaled_jobs.apply(name, cases[name][1].job_spec(), rabbit_trigger(rabbitmq.url, queue))
    await scaled_jobs.until_status("tapped", counting="Exact")
    await scaled_jobs.until_status("probed", counting="Estimated")

    async def publish(queue, delay_s):
        await asyncio.sleep(delay_s)
        await queues.publish(queue)

    times = random.Random(7)
    await asyncio.gather(
        *(publish(queue, times.uniform(0, 20)) for queue, _ in cases.values() for _ in range(80))
    )
    await eventually(lambda: sum(bool(each.took_at) for each in kubelet.records) == 160, timeout=60)
    await asyncio.sleep(1)

    results = {
        name: (scaled_jobs.created(name), lateness(kubelet, *case)[math.ceil(0.95 * 80) - 1])
        for name, case in cases.items()
    }
    print(f"stream: Jobs and p95 late: {results}")
    for name, (jobs, late_s) in results.items():
        assert 80 <= jobs <= limits[name][0] and late_s <= limits[name][1], results


async def test_a_worker_that_reports_its_claim_is_counted_exactly(
    running, scaled_jobs, rabbitmq, queues, kubelet
):
    queue = await queues.declare()
    worker = Worker(queue.name, boot=0.5, work=60, take="consume", ready_on_claim=True)
    trigger = rabbit_trigger(rabbitmq.url, queue)
    await scaled_jobs.apply("warm", worker.job_spec(), trigger, claimedWhen="Ready", minReplicaCount=2)
    await scaled_jobs.until_status("warm", running=2, unclaimed=2, counting="Exact")
    await asyncio.sleep(1)

    await queues.publish(queue, 3)

    await scaled_jobs.until_status("warm", running=3, unclaimed=0, waiting=0)
    await scaled_jobs.settles_at("warm", 3)
