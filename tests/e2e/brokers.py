"""A topic on either broker, used without jobtide's own clients."""

import secrets
from contextlib import asynccontextmanager
from datetime import UTC, datetime

import aio_pika
import orjson


def event(type, *, timed=True, **data):
    envelope = {
        "specversion": "1.0",
        "id": secrets.token_hex(8),
        "source": "test",
        "type": f"dev.jobtide.{type}",
    }
    time = {"time": datetime.now(UTC).isoformat()} if timed else {}
    return orjson.dumps(envelope | time | {"data": data})


class KafkaSide:
    example = "subscribe_kafka.py"

    def __init__(self, kafka, topics, name):
        self._topics, self._name = topics, name
        self.url = f"kafka://{kafka.address}/{name}"
        self.example_arguments = (kafka.address, name)

    async def send(self, *bodies):
        await self._topics.produce(self._name, bodies)

    async def heard(self):
        """Each with its key."""
        return [(each.key.decode(), each.value) for each in await self._topics.read(self._name)]


class RabbitSide:
    example = "subscribe_rabbitmq.py"

    def __init__(self, url, exchange, queue):
        self._exchange, self._queue, self._heard = exchange, queue, []
        self.url = f"{url}?exchange={exchange.name}"
        self.example_arguments = (url, exchange.name)

    async def send(self, *bodies):
        for body in bodies:
            await self._exchange.publish(aio_pika.Message(body), "anything")

    async def heard(self):
        while message := await self._queue.get(no_ack=True, fail=False):
            self._heard.append((message.routing_key, message.body))
        return self._heard


@asynccontextmanager
async def broker_topic(broker, rabbitmq, kafka, topics):
    if broker == "kafka":
        yield KafkaSide(kafka, topics, await topics.create(2))
        return
    async with await aio_pika.connect(rabbitmq.url) as connection:
        channel = await connection.channel()
        exchange = await channel.declare_exchange(f"topic-{secrets.token_hex(4)}", "topic", durable=True)
        queue = await channel.declare_queue(exclusive=True)
        await queue.bind(exchange, "#")
        yield RabbitSide(rabbitmq.url, exchange, queue)
        await exchange.delete()
