import asyncio
import secrets
import struct

import aiormq
import pytest

from jobtide.connectors.rabbitmq import topic as topic_module
from jobtide.connectors.rabbitmq.topic import RabbitTopic
from jobtide.connectors.topics import Letter
from jobtide.controller.streams.outbox import Outbox
from jobtide.pipeline.records.problem import ProblemError

Properties = aiormq.spec.Basic.Properties


@pytest.fixture
async def exchange(channel):
    name = f"topic-{secrets.token_hex(4)}"
    await channel.exchange_declare(name, exchange_type="topic")
    yield name
    await channel.exchange_delete(name)


@pytest.fixture
async def topic(rabbitmq, exchange):
    made = RabbitTopic.from_url(f"{rabbitmq.url}?exchange={exchange}")
    yield made
    await made.aclose()


async def take(bodies):
    return await asyncio.wait_for(anext(bodies), 10)


def nested_table(levels):
    table = bytes(4)
    for _ in range(levels):
        table = (3 + len(table)).to_bytes(4) + b"\x01aF" + table
    return table


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("correlation_id", b"\x02\xff\xfe"),
        ("delivery_mode", b"\x03"),
        ("headers", nested_table(2000)),
        ("timestamp", b"\xff" * 8),
    ],
    ids=["binary id", "no such mode", "deep headers", "no such time"],
)
async def test_a_subscription_hears_a_message_whatever_its_properties(name, value, topic, exchange, channel):
    class Odd(Properties):
        def marshal(self):
            # The library finds its confirm by the id, which stands before the timestamp and after the rest.
            fields = (b"\x011", value) if name == "timestamp" else (value, b"\x011")
            return struct.pack(">H", self.flags[name] | self.flags["message_id"]) + b"".join(fields)

    async with topic.subscription() as bodies:
        await channel.basic_publish(b"odd", exchange=exchange, properties=Odd())
        await channel.basic_publish(b"plain", exchange=exchange)
        assert [await take(bodies), await take(bodies)] == [b"odd", b"plain"]


async def test_a_subscription_does_not_stay_deaf_when_its_exchange_goes(
    topic, exchange, channel, monkeypatch
):
    monkeypatch.setattr(topic_module, "REBIND_S", 0.05)
    async with topic.subscription() as bodies:
        await channel.exchange_delete(exchange)
        with pytest.raises(ProblemError, match="the subscription was cut"):
            await take(bodies)
    async with topic.subscription() as bodies:
        await channel.basic_publish(b"heard", exchange=exchange)
        assert await take(bodies) == b"heard"


async def test_only_the_letters_that_a_subscriber_refuses_count_as_dropped(topic, exchange, channel):
    full = {"x-max-length": 0, "x-overflow": "reject-publish"}
    await channel.queue_bind(
        (await channel.queue_declare(exclusive=True, arguments=full)).queue, exchange, "b"
    )
    outbox = Outbox(topic)
    for key in "abc":
        outbox.put(Letter(b"", key, key, key))
    running = asyncio.create_task(outbox.run())
    await outbox.flush()
    running.cancel()
    assert (outbox.published, outbox.dropped) == (2, 1)
