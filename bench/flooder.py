"""A flood's publisher, in a process of its own: `python -m bench.flooder QUEUE EXCHANGE COUNT`."""

import asyncio
import os
import sys
import time

import aiormq
from aiormq.abc import ChannelFrame
from pamqp.body import ContentBody
from pamqp.header import ContentHeader

URL_VARIABLE = "FLOODER_URL"
MESSAGES_PER_S = 10_000
_BATCH = 100
_BODY = b"x" * 100


async def flood(queue: str, exchange: str, count: int) -> None:
    connection = await aiormq.connect(os.environ[URL_VARIABLE])
    channel = await connection.channel(publisher_confirms=False)
    # Encoded once, or this process would take a core that a real publisher has elsewhere.
    publish = aiormq.spec.Basic.Publish(exchange=exchange, routing_key=queue)
    message = [publish, ContentHeader(body_size=len(_BODY)), ContentBody(_BODY)]
    batch = ChannelFrame.marshall(channel.number, message * _BATCH)
    print("connected", flush=True)
    started = time.monotonic()
    for sent in range(0, count, _BATCH):
        await asyncio.sleep(started + sent / MESSAGES_PER_S - time.monotonic())
        await connection.write_queue.put(batch)
    while (await channel.queue_declare(queue, passive=True)).message_count < count:  # noqa: ASYNC110
        await asyncio.sleep(0.1)
    await connection.close()


if __name__ == "__main__":
    asyncio.run(flood(sys.argv[1], sys.argv[2], int(sys.argv[3])))
