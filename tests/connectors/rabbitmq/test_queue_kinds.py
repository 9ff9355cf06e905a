"""Queues whose counts don't mean what they seem to."""

import asyncio
import time

import pytest

from jobtide.connectors.rabbitmq import queue as amqp_queue
from jobtide.connectors.rates import Pace
from jobtide.pipeline.events.queues import Partitions
from tests.servers.waiting import eventually

OUTAGES = {
    "a leader that is slow": "sys:suspend(Name), timer:sleep(1500), sys:resume(Name)",
    "no leader": "ra:stop_server(quorum_queues, Id), timer:sleep(1500), ra:restart_server(quorum_queues, Id)",
}


@pytest.mark.parametrize("outage", OUTAGES)
async def test_a_quorum_queues_false_zero_is_never_reported(outage, rabbitmq, queues, watch):
    queue = await queues.declare("quorum", exchange=True)
    await queues.publish(queue, 10)
    watches = watch(queue), watch(queue.name)
    for watched in watches:
        await watched.reads(ready=10)
        watched.monitor.measure(closely=True)
    program = f"Name = '%2F_{queue.name}', Id = {{Name, node()}}, {OUTAGES[outage]}."
    failing = asyncio.create_task(asyncio.to_thread(rabbitmq.control, "eval", program))

    async def broker_says_zero():
        return await queues.depth(queue) == 0

    await eventually(broker_says_zero, timeout=60)
    await failing
    for watched in watches:
        await watched.measured()
        assert ({each.ready for each in watched.readings[1:]}, watched.problems) == ({10}, [])


async def test_a_true_zero_is_believed_when_it_lasts_or_fewer_messages_follow(
    queues, watch, channel, monkeypatch
):
    queue = await queues.declare()
    watched = watch(queue)
    await queues.publish(queue, 10)
    await watched.reads(ready=10)
    await channel.queue_purge(queue.name)
    await asyncio.sleep(0.5)
    await queues.publish(queue, 2)
    await watched.reads(ready=2)
    depths = [each.ready for each in watched.readings]
    assert depths[depths.index(10) + 1] == 0

    monkeypatch.setattr(amqp_queue, "ZERO_DOUBT_S", 0.25)
    purged_at = time.time()
    await channel.queue_purge(queue.name)
    assert (await watched.reads(ready=0)).asked_at > purged_at + 0.4


async def test_a_single_active_consumer_is_one_partition_where_the_api_shows_it(rabbitmq, queues, watch):
    single = await queues.declare(arguments={"x-single-active-consumer": True})
    await queues.publish(single, 3)
    api = rabbitmq.management_url.replace("//", f"//{rabbitmq.user}:{rabbitmq.password}@")
    for parameters in ({"host": api}, {"managementHost": api}):
        await watch(single, **parameters).reads("SingleActiveConsumer", ready=3, partitions=Partitions(1, 1))
        await watch(await queues.declare(), **parameters).reads(ready=0, partitions=None)


async def test_queues_that_are_stuck_hold_up_no_neighbours_probe(rabbitmq, queues, watch, monkeypatch):
    monkeypatch.setattr(amqp_queue, "SWEPT", Pace(3600, 3600, 3600))
    monkeypatch.setattr("jobtide.connectors.rabbitmq.connection.REQUEST_TIMEOUT_S", 3600)
    *stuck, healthy = [await queues.declare() for _ in range(3)]
    watches = [watch(queue) for queue in (*stuck, healthy)]
    for watched in watches:
        await watched.reads(ready=0)

    async def tell(order):
        names = ", ".join(f'<<"{queue.name}">>' for queue in stuck)
        found = 'element(2, rabbit_amqqueue:lookup(rabbit_misc:r(<<"/">>, queue, Name)))'
        program = f"[sys:{order}(amqqueue:get_pid({found})) || Name <- [{names}]]."
        await asyncio.to_thread(rabbitmq.control, "eval", program)

    await tell("suspend")
    try:
        await queues.publish(healthy)
        await watches[-1].reads(ready=1)
    finally:
        await tell("resume")
