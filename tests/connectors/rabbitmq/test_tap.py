import asyncio
import struct
from itertools import groupby

import aiormq
import orjson
import pytest

from jobtide.connectors import poller
from jobtide.connectors.rabbitmq import arrivals, tap
from jobtide.connectors.rabbitmq.queue import AmqpQueue
from tests.connectors.watch import repace
from tests.servers.queues import Queue
from tests.servers.waiting import eventually

KINDS = pytest.mark.parametrize("kind", ["classic", "quorum"])


def stretches(watched):
    """For each run of readings, whether it had arrivals."""
    return [heard for heard, _ in groupby(reading.arrivals is not None for reading in watched.readings)]


@pytest.fixture
def bells_only(monkeypatch):
    """No safety reading comes in time to pass a test."""
    repace(monkeypatch, AmqpQueue, idle_s=600)


@pytest.fixture
def quick_doubt(monkeypatch):
    monkeypatch.setattr(arrivals, "BELL_LATE_MAX_S", 0.1)
    repace(monkeypatch, AmqpQueue, idle_s=0.1)


@KINDS
async def test_a_bell_brings_a_reading_with_the_message_in_it(kind, queues, watch, bells_only):
    queue = await queues.declare(kind, exchange=True)
    watched = watch(queue)
    await watched.reads(ready=0, arrivals=0)
    for count in range(1, 6):
        await queues.publish(queue)
        await watched.reads(ready=count, arrivals=count)
    assert stretches(watched) == [True]


@KINDS
async def test_a_message_taken_at_once_is_still_counted(kind, queues, watch, channel, bells_only):
    queue = await queues.declare(kind, exchange=True)
    await channel.basic_consume(queue.name, asyncio.Queue().put)
    watched = watch(queue)
    await watched.reads(arrivals=0)
    await queues.publish(queue, 4)
    await watched.reads(ready=0, consumers=1, arrivals=4)


async def test_topic_and_fanout_exchanges(queues, watch, channel):
    queue = await queues.declare()
    await channel.queue_bind(queue.name, "amq.topic", "video.*")
    await channel.queue_bind(queue.name, "amq.fanout")
    topic = watch(queue, {"exchange": "amq.topic", "routingKey": "video.*"})
    await topic.reads(arrivals=0)
    for key in ("audio.ogg", "video.mp4"):
        await channel.basic_publish(b"", exchange="amq.topic", routing_key=key)
    await topic.reads(ready=1, arrivals=1)

    fanout = watch(queue, {"exchange": "amq.fanout"})
    await fanout.reads(arrivals=0)
    await channel.basic_publish(b"", exchange="amq.fanout", routing_key="anything")
    await fanout.reads(ready=2, arrivals=1)


@KINDS
async def test_messages_are_untouched_and_a_burst_is_no_flood(kind, queues, watch, channel):
    queue = await queues.declare(kind, exchange=True)
    watched = watch(queue)
    await watched.reads(arrivals=0)
    published = await queues.publish(queue, 500)
    await watched.reads(ready=500, consumers=0, arrivals=500)
    assert stretches(watched) == [True]

    inbox = asyncio.Queue()
    await channel.basic_consume(queue.name, inbox.put, no_ack=True)
    received = [await inbox.get() for _ in published]
    assert [orjson.loads(message.body) for message in received] == published
    assert not any(message.delivery.redelivered for message in received)


async def test_a_message_that_the_library_cannot_decode_is_counted(queues, watch, channel):
    class BinaryCorrelationId(aiormq.spec.Basic.Properties):
        def marshal(self):
            flags = self.flags["correlation_id"] | self.flags["message_id"]
            return struct.pack(">HB2sB", flags, 2, b"\xff\xfe", 1) + b"1"

    queue = await queues.declare(exchange=True)
    watched = watch(queue)
    await watched.reads(arrivals=0)
    await channel.basic_publish(
        bytes(1_000_000), exchange=queue.exchange, routing_key=queue.name, properties=BinaryCorrelationId()
    )
    await watched.reads(ready=1, arrivals=1)
    assert watched.problems == []


async def test_an_unroutable_message_is_returned_while_the_work_queue_is_missing(
    queues, watch, channel, taps
):
    queue = await queues.declare(exchange=True)

    async def check_returned():
        await watched.fails("QueueNotFound")
        await eventually(lambda: not taps(queue.exchange))
        with pytest.raises(aiormq.PublishError):
            await channel.basic_publish(b"", exchange=queue.exchange, routing_key=queue.name, mandatory=True)

    await queues.delete(queue)
    watched = watch(queue)
    await check_returned()

    await queues.declare(name=queue.name, exchange=True)
    await watched.reads(arrivals=0)
    assert taps(queue.exchange)
    await queues.delete(queue)
    await check_returned()


@pytest.mark.parametrize(
    "policy",
    [
        {"message-ttl": 0},
        {"max-length": 0},
        {"max-length": 0, "overflow": "reject-publish"},
        {"max-length": 0, "overflow": "reject-publish-dlx"},
    ],
    ids=lambda policy: "+".join(f"{key}={value}" for key, value in policy.items()),
)
async def test_no_policy_makes_a_stalled_tap_dead_letter_or_nack(policy, queues, watch, channel, proxy, put):
    queue, dead = await queues.declare(exchange=True), await queues.declare(exchange=True)
    definition = {**policy, "dead-letter-exchange": dead.exchange, "dead-letter-routing-key": dead.name}
    put("policies/%2F/taps", {"pattern": r"^jobtide\.tap\.", "definition": definition, "apply-to": "queues"})
    watched = watch(queue, host=proxy.url)
    await watched.reads(arrivals=0)

    # Enough to fill the sockets and the broker's credit, so that copies back up in the tap. A nack raises.
    proxy.freeze()
    body, count = bytes(32_000), 1000
    await asyncio.gather(
        *(channel.basic_publish(body, exchange=queue.exchange, routing_key=queue.name) for _ in range(count))
    )
    proxy.thaw()
    await watched.reads(ready=count)
    assert (await watched.measured()).arrivals < count
    assert await queues.depth(dead) == 0


@pytest.mark.parametrize(
    ("limit", "size", "count"), [("FLOOD_COPIES", 0, 60), ("FLOOD_BYTES", 10_000, 3)], ids=["copies", "bytes"]
)
async def test_a_flood_is_probed_until_it_is_calm(
    limit, size, count, queues, watch, channel, taps, monkeypatch
):
    monkeypatch.setattr(arrivals, f"{limit}_BURST", 20 + size)
    monkeypatch.setattr(arrivals, f"{limit}_PER_S", 1)
    monkeypatch.setattr(arrivals, "FLOOD_REST_FIRST_S", 0.5)
    queue = await queues.declare(exchange=True)
    watched = watch(queue)
    await watched.reads(arrivals=0)
    [flooded_tap] = taps(queue.exchange)
    await asyncio.gather(
        *(
            channel.basic_publish(bytes(size), exchange=queue.exchange, routing_key=queue.name)
            for _ in range(count)
        )
    )
    await eventually(lambda: stretches(watched) == [True, False, True])
    assert "TapFlooded" in [event.warning.reason for event in watched.events if event.warning]
    assert (await watched.reads(ready=count)).arrivals < count
    assert flooded_tap not in taps(queue.exchange)


@pytest.mark.parametrize("is_last", [False, True], ids=["beside another monitor", "with its connection"])
async def test_removing_a_tap_costs_a_busy_publisher_no_nack(is_last, queues, watch, channel):
    queue = await queues.declare(exchange=True)
    if not is_last:
        watch(queue.name)

    async def publish():  # A nack raises.
        while not done.is_set():
            await channel.basic_publish(b"", exchange=queue.exchange, routing_key=queue.name)

    done = asyncio.Event()
    async with asyncio.TaskGroup() as publishers:
        for _ in range(30):
            publishers.create_task(publish())
        for _ in range(10):
            watched = watch(queue)
            await eventually(lambda watched=watched: True in stretches(watched), interval=0.01)
            watched.monitor.close()
        await asyncio.sleep(0.2)
        done.set()


async def test_a_tap_goes_even_after_its_permissions_have(queues, watch, user, taps):
    queue = await queues.declare(exchange=True)
    user.create()
    user.permit()
    watch(queue.name, **user.login)
    watched = watch(queue, **user.login)
    await watched.reads(arrivals=0)
    user.permit(configure=f"^{queue.name}$", write="", read="")
    watched.monitor.close()
    await eventually(lambda: not taps(queue.exchange))


async def test_a_missing_exchange_is_a_warning_until_it_appears(queues, watch):
    queue = await queues.declare()
    watched = watch(queue, {"exchange": f"{queue.name}-exchange"})
    await queues.publish(queue)
    await watched.reads(warning="ExchangeNotFound", ready=1, arrivals=None)
    assert f"{queue.name}-exchange" in watched.events[-1].warning.message

    await queues.declare(name=queue.name, exchange=True)
    await watched.reads(ready=1, arrivals=0)


@pytest.mark.parametrize("lacking", ["configure", "write", "read"])
async def test_a_missing_permission_is_a_warning_and_the_documented_ones_do(lacking, queues, watch, user):
    queue = await queues.declare(exchange=True)
    tap = r"^jobtide\.tap\."
    least = {"configure": f"{tap}|^{queue.name}$", "write": tap, "read": f"{tap}|^{queue.exchange}$"}
    user.create()
    user.permit(**least | {lacking: f"^{queue.name}$"})
    watched = watch(queue, **user.login)
    await watched.reads(warning="TapRefused", ready=0, arrivals=None)

    user.permit(**least)
    await watched.reads(arrivals=0)


async def test_a_deleted_tap_is_restored_after_a_break_in_the_count(queues, watch, connector, taps):
    queue = await queues.declare(exchange=True)
    watched = watch(queue)
    await watched.reads(arrivals=0)
    await queues.publish(queue)
    await watched.reads(arrivals=1)
    # An operator would use rabbitmqctl. Over AMQP and HTTP, only its own connection may delete a tap.
    link, [name] = watched.monitor._queue._broker.link, taps(queue.exchange)
    await link.ask("binding", lambda channel: channel.queue_delete(name))
    await eventually(lambda: stretches(watched) == [True, False, True])
    await queues.publish(queue)
    await watched.reads(ready=2, arrivals=2)


async def test_a_reconnection_breaks_the_count_but_keeps_the_total(queues, watch, proxy, taps):
    queue = await queues.declare(exchange=True)
    watched = watch(queue, host=proxy.url)
    await watched.reads(arrivals=0)
    await queues.publish(queue)
    await watched.reads(arrivals=1)
    await proxy.down()
    await eventually(lambda: not taps(queue.exchange))  # a message that meets a dying tap is nacked
    await queues.publish(queue)
    await proxy.up()
    await watched.reads(ready=2, arrivals=1)
    assert stretches(watched) == [True, False, True]


async def test_a_lost_binding_is_restored_by_a_rise_without_a_bell(
    queues, watch, channel, taps, quick_doubt, monkeypatch
):
    monkeypatch.setattr(tap, "REBIND_INTERVAL_MIN_S", 600)
    queue = await queues.declare(exchange=True)
    watched = watch(queue)
    await watched.reads(arrivals=0)
    await channel.exchange_delete(queue.exchange)
    await queues.declare(name=queue.name, exchange=True)
    await queues.publish(queue)
    await eventually(lambda: stretches(watched) == [True, False, True] and taps(queue.exchange))
    await queues.publish(queue)
    await watched.reads(ready=2, arrivals=1)


async def test_a_lost_binding_is_restored_on_a_quiet_queue(queues, watch, channel, taps, monkeypatch):
    monkeypatch.setattr(tap, "REBIND_INTERVAL_MIN_S", 0.3)
    queue = await queues.declare(exchange=True)
    await watch(queue).reads(arrivals=0)
    await channel.exchange_delete(queue.exchange)
    await queues.declare(name=queue.name, exchange=True)
    await eventually(lambda: taps(queue.exchange))


async def test_a_rise_without_a_bell_brings_back_probing(queues, watch, bells_only, monkeypatch):
    monkeypatch.setattr(poller, "ACTIVE_FOR_S", 0)
    queue = await queues.declare(exchange=True)
    watched = watch(queue)
    await watched.reads(arrivals=0)
    by_default_exchange = Queue(queue.name)
    await queues.publish(by_default_exchange)
    await watched.measured()
    await eventually(lambda: stretches(watched) == [True, False, True])
    await queues.publish(by_default_exchange)
    await watched.reads(ready=2, arrivals=0)


async def test_a_tap_that_never_rings_is_given_up_until_it_does(queues, watch, channel, quick_doubt):
    queue = await queues.declare(exchange=True)
    watched = watch(queue, {"routingKey": "mistyped"})
    await watched.reads(arrivals=0)

    async def publish_until_warned():
        await queues.publish(queue)
        return watched.events[-1].warning

    warning = await eventually(publish_until_warned, interval=0.1)
    assert queue.exchange in warning.message and "mistyped" in warning.message
    await watched.reads(warning="TapSilent", arrivals=None)

    await channel.basic_publish(b"", exchange=queue.exchange, routing_key="mistyped")
    await watched.reads(arrivals=1)


async def test_many_taps_share_a_few_channels_and_each_goes_with_its_monitor(
    rabbitmq, queues, watch, user, taps
):
    user.create()
    user.permit()
    rabbitmq.manage("PUT", f"user-limits/{user.username}/max-channels", {"value": 10})
    queue = await queues.declare(exchange=True)
    watches = [watch(queue, **user.login) for _ in range(50)]
    for watched in watches:
        await watched.reads(arrivals=0)
    for watched in watches[1:]:
        watched.monitor.close()
    await eventually(lambda: len(taps(queue.exchange)) == 1)
    await queues.publish(queue)
    await watches[0].reads(ready=1, arrivals=1)
    assert watches[0].problems == []


@pytest.mark.parametrize("cause", ["asked", "published"])
async def test_an_empty_queue_waits_for_its_tap_only_while_nobody_needs_it(cause, queues, watch, monkeypatch):
    turn, bind = asyncio.Event(), tap.Tap._bind

    async def bind_in_turn(self):
        await turn.wait()
        await bind(self)

    monkeypatch.setattr(tap.Tap, "_bind", bind_in_turn)
    monkeypatch.setattr("jobtide.connectors.rabbitmq.queue.FIRST_TAP_WAIT_S", 0.05)
    queue = await queues.declare(exchange=True)
    needed, unneeded = watch(queue), watch(await queues.declare(exchange=True))
    await asyncio.sleep(0.4)
    assert needed.events == []
    if cause == "asked":
        needed.monitor.measure(closely=False)
    else:
        await queues.publish(queue)
    await needed.reads(ready=int(cause == "published"), arrivals=None)
    turn.set()
    assert (await unneeded.reported()).reading.arrivals == 0
