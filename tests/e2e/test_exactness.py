"""One Job for one message, however the workers behave. `bench/` says how late each is."""

import asyncio

from tests.e2e.scaled_jobs import rabbit_trigger
from tests.e2e.workloads import overlapping_stream, two_waves
from tests.servers.worker import Worker


async def test_two_waves_give_one_job_a_message(running, scaled_jobs, rabbitmq, queues, kubelet):
    results = await two_waves(scaled_jobs, rabbitmq.url, queues, kubelet)

    assert {name: each.jobs for name, each in results.items()} == dict.fromkeys(results, 8)
    assert len(results) == 8 and not any(each.redelivered for each in kubelet.records)
    # No message has waited for another's Job to end.
    for name, result in results.items():
        assert max(scaled_jobs.seen_at[name].values()) < min(each.ended_at for each in result.pods)


async def test_arrivals_that_overlap_with_takes(running, scaled_jobs, rabbitmq, queues, kubelet):
    results = await overlapping_stream(scaled_jobs, rabbitmq.url, queues, kubelet)

    assert 80 <= results["tapped"].jobs <= 81
    assert 80 <= results["probed"].jobs <= 84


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
