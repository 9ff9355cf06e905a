"""The least that any controller could take: a bare create for each message heard, with nothing counted."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager

import aio_pika
from aiokafka import AIOKafkaConsumer, TopicPartition

from bench.rig import Rig
from bench.stand import Stand
from tests.servers.kafka_topics import Topics
from tests.servers.queues import Queues

REFLEX = "a consumer that only creates"

Trial = Callable[[], Awaitable[float]]  # returns the milliseconds from publish to Job


@asynccontextmanager
async def rabbit_reflex(stand: Stand, queues: Queues, rig: Rig, kind: str) -> AsyncIterator[Trial]:
    queue = await queues.declare(kind, exchange=True)

    async def create(message: aio_pika.abc.AbstractIncomingMessage) -> None:
        await rig.create_bare(queue.name)

    async with await aio_pika.connect(stand.rabbitmq.url) as connection:
        heard = await (await connection.channel()).get_queue(queue.name)
        await heard.consume(create, no_ack=True)
        yield lambda: rig.time_ms(queue.name, 1, queues.publish(queue))


@asynccontextmanager
async def kafka_reflex(stand: Stand, topics: Topics, rig: Rig) -> AsyncIterator[Trial]:
    topic = await topics.create()
    async with AIOKafkaConsumer(bootstrap_servers=stand.kafka.address, auto_offset_reset="earliest") as heard:
        heard.assign([TopicPartition(topic, 0)])

        async def create() -> None:
            async for _ in heard:
                await rig.create_bare(topic)

        creating = asyncio.create_task(create())
        try:
            yield lambda: rig.time_ms(topic, 1, topics.produce(topic))
        finally:
            creating.cancel()
