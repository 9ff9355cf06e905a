"""The built-in types conform, and types that break a rule don't."""

from itertools import count
from typing import ClassVar

import aio_pika
import pytest

import jobtide
from jobtide import Evidence, Measurement, Pace, Source, check_mailbox, check_trigger
from jobtide.connectors.trigger_types import TRIGGER_TYPES
from tests.connectors.test_cron import WINDOW


async def test_cron():
    await check_trigger(TRIGGER_TYPES["cron"], WINDOW, connects=False)


@pytest.mark.parametrize("way", ["probed", "tapped", "http", "mailbox"])
async def test_rabbitmq(way, rabbitmq, queues):
    queue = await queues.declare(exchange=way == "tapped")
    api = rabbitmq.management_url.replace("//", f"//{rabbitmq.user}:{rabbitmq.password}@")
    keys = {
        "host": api if way == "http" else rabbitmq.url,
        "queueName": queue.name,
        "exchange": queue.exchange,
    }
    async with await aio_pika.connect(rabbitmq.url) as connection:
        channel = await connection.channel()
        exchange = await channel.get_exchange(queue.exchange, ensure=False)
        numbers, dead = count(), f"{queue.name}.dead"

        async def publish(body):
            await exchange.publish(aio_pika.Message(body, message_id=str(next(numbers))), queue.name)

        async def take():
            return (await (await channel.get_queue(queue.name)).get()).ack

        declared = TRIGGER_TYPES["rabbitmq"]
        if way == "mailbox":
            await check_mailbox(declared, keys, publish=publish, dead_letter=dead)
            await queues.delete(dead)
        else:
            broken = [{"queueName": "absent"}, {"username": "nobody", "password": "hunter2"}]
            await check_trigger(declared, keys, publish=publish, take=take, broken=broken)


@pytest.mark.parametrize("way", ["trigger", "mailbox"])
async def test_kafka(way, kafka, topics):
    topic, dead, offsets = await topics.create(), topics.name(), count(1)
    keys = {"bootstrapServers": kafka.address, "topic": topic, "consumerGroup": topic}
    keys |= {"offsetResetPolicy": "earliest"}

    async def publish(body):
        await topics.produce(topic, [body])

    async def take():
        return lambda: topics.commit(topic, topic, {0: next(offsets)})

    declared = TRIGGER_TYPES["kafka"]
    if way == "mailbox":
        await check_mailbox(declared, keys, publish=publish, dead_letter=dead)
    else:
        login = {"bootstrapServers": kafka.sasl_address, "sasl": "plaintext", "username": "nobody"}
        broken = [{"topic": "absent"}, login | {"password": "hunter2"}]
        await check_trigger(declared, keys, publish=publish, take=take, broken=broken)


@pytest.mark.parametrize(
    ("flaw", "rule"),
    [
        ("gives no arrivals", "an empty queue must read 0"),
        ("counts those in flight", "is unacked, and not ready"),
        ("takes what it reads", "must show unasked|must take no message"),
        ("reads a failure as zero", "never read as a number"),
        ("shows the password", "must not show password"),
        ("raises anything", "must be a ProblemError"),
        ("heeds no --allow-host", "never read as a number"),
        ("", None),
    ],
)
async def test_a_flawed_type_is_caught(flaw, rule):
    waiting, held, arrived = [], [], []

    class Memory(jobtide.Queue):
        pace = Pace(0.01, 0.01, 0.01)

        def __init__(self, password):
            self.password = password

        async def read(self, cause):
            if self.password != "right" and flaw != "reads a failure as zero":
                message = self.password if flaw == "shows the password" else "refused"
                raise KeyError if flaw == "raises anything" else jobtide.ProblemError("Refused", message)
            if flaw == "takes what it reads" and waiting:
                waiting.pop()
            ready = len(waiting) + len(held) * (flaw == "counts those in flight")
            return Measurement(
                ready, unacked=len(held), arrivals=None if flaw == "gives no arrivals" else len(arrived)
            )

    class Declared(jobtide.TriggerType):
        PARAMETERS: ClassVar = {"password": Source.REFERENCE}
        EVIDENCE = Evidence.ARRIVALS | Evidence.IN_FLIGHT
        queue: ClassVar = "memory"

        def open(self, context):
            if flaw != "heeds no --allow-host":
                context.allowed.check("localhost", 1)
            return Memory(context.parameters["password"])

    async def publish(body):
        waiting.append(body), arrived.append(body)

    async def ack():
        held.pop()

    async def take():
        held.append(waiting.pop())
        return ack

    options = {"publish": publish, "take": take, "broken": [{"password": "hunter2"}], "within_s": 0.5}
    checking = check_trigger(Declared, {"password": "right"}, **options)
    if rule is None:
        await checking
    else:
        with pytest.raises(AssertionError, match=rule):
            await checking
