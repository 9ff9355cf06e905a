"""The maximum and the count hold across `kill -9`."""

import asyncio

from tests.e2e.scaled_jobs import rabbit_trigger
from tests.servers.waiting import eventually
from tests.servers.worker import Worker


async def test_four_kills_during_a_burst_leave_one_job_a_message(running, scaled_jobs, rabbitmq, queues):
    queue = await queues.declare()
    trigger = rabbit_trigger(rabbitmq.url, queue)
    await scaled_jobs.apply("burst", Worker(queue.name).job_spec(), trigger, maxReplicaCount=1000)
    await scaled_jobs.until_reason("burst")
    publishing = asyncio.create_task(queues.publish(queue, 300))

    at_kills = []
    for _ in range(4):
        before = scaled_jobs.created("burst")
        while scaled_jobs.created("burst") < min(before + 20, 300):
            scaled_jobs.changed.clear()
            await asyncio.wait_for(scaled_jobs.changed.wait(), 30)
        await running.crash_and_restart(wait=False)
        await asyncio.sleep(0.3)  # for the creates that were in flight
        at_kills.append(scaled_jobs.created("burst"))
    await publishing

    await scaled_jobs.until_status("burst", pending=300)
    await scaled_jobs.settles_at("burst", 300)
    assert at_kills[2] < 300, "the kills came too late to test anything"


async def test_the_maximum_holds_across_a_kill(running, scaled_jobs, rabbitmq, queues, kubelet):
    queue = await queues.declare()
    trigger = rabbit_trigger(rabbitmq.url, queue)
    await scaled_jobs.apply("capped", Worker(queue.name, work=1).job_spec(), trigger, maxReplicaCount=5)
    await scaled_jobs.until_reason("capped")

    await queues.publish(queue, 30)
    await scaled_jobs.until_created("capped", 15)
    await running.crash_and_restart()
    await eventually(lambda: sum(each.outcome == "succeeded" for each in kubelet.records) == 30, timeout=60)
    await asyncio.sleep(2)

    assert scaled_jobs.most_unfinished["capped"] == 5
    assert scaled_jobs.created("capped") <= 31
    assert {each["reason"] for each in running.decisions("jobs.held")} == {"AtMaximum"}


async def test_case_18_a_restart_neither_kills_nor_doubles(running, scaled_jobs, rabbitmq, queues, kubelet):
    queue = await queues.declare()
    await scaled_jobs.apply(
        "long", Worker(queue.name, work=100).job_spec(), rabbit_trigger(rabbitmq.url, queue)
    )
    await queues.publish(queue, 3)
    await eventually(lambda: sum(bool(each.took_at) for each in kubelet.records) == 3)

    await running.crash_and_restart()
    await scaled_jobs.settles_at("long", 3)
    await queues.publish(queue)

    await scaled_jobs.settles_at("long", 4)
    assert [each.outcome for each in kubelet.records] == [None] * 4
