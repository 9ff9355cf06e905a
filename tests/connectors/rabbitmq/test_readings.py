import asyncio
import time

import pytest

from jobtide.connectors.rates import Pace
from tests.connectors.watch import connections_count
from tests.servers.waiting import eventually

KINDS = pytest.mark.parametrize("kind", ["classic", "quorum"])


async def ignore(message):
    pass


@KINDS
async def test_ready_messages_and_consumers_are_reported_as_they_change(kind, queues, watch, channel):
    queue = await queues.declare(kind)
    watched = watch(queue)
    assert watched.events == []
    await watched.reads(ready=0, consumers=0, arrivals=None, gap_s=None)

    await queues.publish(queue, 3)
    await watched.reads(ready=3, arrivals=None)

    await channel.basic_qos(prefetch_count=1)
    await channel.basic_consume(queue.name, ignore)
    await watched.reads(ready=2, consumers=1)


async def test_an_unchanged_queue_is_measured_but_not_reported(queues, watch):
    watched = watch(await queues.declare())
    first = await watched.reads(ready=0)
    await asyncio.sleep(0.6)
    assert watched.readings == [first]

    second = await watched.measured()
    assert 0 < second.gap_s < second.asked_at - first.asked_at


async def test_calls_to_measure_coalesce(queues, watch):
    watched = watch(await queues.declare())
    await watched.reads(ready=0)
    for _ in range(100):
        watched.monitor.measure(closely=False)
    assert len(watched.events) == 1
    await watched.measured()
    await asyncio.sleep(0.1)
    assert len(watched.events) == 2


async def test_measure_is_not_answered_by_a_reading_that_was_already_in_flight(queues, watch, proxy):
    watched = watch(await queues.declare(), host=proxy.url)
    await watched.reads(ready=0)
    proxy.freeze()
    await asyncio.sleep(0.2)
    called_at = time.time()
    watched.monitor.measure(closely=False)
    proxy.thaw()
    await eventually(lambda: len(watched.readings) == 2)
    assert watched.readings[1].asked_at >= called_at


async def test_a_report_may_measure_and_close(queues, watch, connector):
    watched = watch(await queues.declare())

    def react(event):
        watched.monitor.measure(closely=True)
        if len(watched.events) == 3:
            watched.monitor.close()

    watched.on_event = react
    await eventually(lambda: len(watched.events) == 3)
    await asyncio.sleep(0.1)
    assert (len(watched.events), connections_count(connector)) == (3, 0)


async def test_a_report_that_raises_leaves_the_connection_alone(queues, watch, proxy, caplog):
    queue = await queues.declare()
    broken, neighbour = watch(queue, host=proxy.url), watch(queue, host=proxy.url)
    broken.on_event = lambda event: 1 / 0
    await broken.reads(ready=0)
    await neighbour.measured()
    assert (neighbour.problems, proxy.accepted) == ([], 1)
    assert "ZeroDivisionError" in caplog.text
    caplog.clear()


async def test_a_name_may_hold_any_character(queues, watch, channel):
    queue = await queues.declare(name="größe {a|b}=$*", exchange=True)
    watched = watch(queue)
    await watched.reads(arrivals=0)
    await queues.publish(queue)
    await watched.reads(ready=1, arrivals=1)


@pytest.fixture
def only_swept(monkeypatch):
    """No queue is read unless it is rung, and a few make several writes."""
    monkeypatch.setattr("jobtide.connectors.rabbitmq.queue.SWEPT", Pace(3600, 3600, 3600))
    monkeypatch.setattr("jobtide.connectors.rabbitmq.sweep.PROBES_AT_ONCE", 3)


async def test_the_sweep_finds_each_change_also_behind_a_queue_that_has_gone(only_swept, queues, watch):
    declared = [await queues.declare(kind) for kind in ("classic", "quorum") * 4]
    watches = [watch(queue) for queue in declared]
    for watched in watches:
        await watched.reads(ready=0)
    for queue in declared[::3]:
        await queues.delete(queue)
    for count, (queue, watched) in enumerate(zip(declared, watches, strict=True)):
        if count % 3:
            await queues.publish(queue, count)
            await watched.reads(ready=count)
            assert watched.problems == []
        else:
            await watched.fails("QueueNotFound")


async def test_a_reading_counts_its_gap_from_the_last_probe(only_swept, queues, watch):
    watched = watch(queue := await queues.declare())
    first = await watched.reads(ready=0)
    await asyncio.sleep(1)
    await queues.publish(queue)
    second = await watched.reads(ready=1)
    assert second.gap_s < second.asked_at - first.asked_at - 0.1
