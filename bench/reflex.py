"""The least that any controller could take: a bare create for each message heard, with nothing counted."""

from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager

import aio_pika

from bench.rig import Rig
from bench.stand import Stand
from tests.servers.queues import Queues

REFLEX = "a consumer that only creates"


@asynccontextmanager
async def reflex(stand: Stand, queues: Queues, rig: Rig) -> AsyncIterator[Callable[[], Awaitable[float]]]:
    """Gives a trial, which returns the milliseconds from publish to Job on a classic queue."""
    queue = await queues.declare(exchange=True)

    async def create(message: aio_pika.abc.AbstractIncomingMessage) -> None:
        await rig.create_bare(queue.name)

    async with await aio_pika.connect(stand.rabbitmq.url) as connection:
        heard = await (await connection.channel()).get_queue(queue.name)
        await heard.consume(create, no_ack=True)
        yield lambda: rig.time_ms(queue.name, 1, queues.publish(queue))
