"""Loads its model, waits for one message however long that takes, says that it has it, works and exits."""

import asyncio
import os
import sys
from pathlib import Path

import aio_pika
from work import work


async def main(claimed: Path) -> None:
    # Load your model here: before subscribing, or a message would wait on this Job while a warm one is idle.
    async with await aio_pika.connect(os.environ["RABBITMQ_URL"]) as connection:
        channel = await connection.channel()
        await channel.set_qos(prefetch_count=1)
        queue = await channel.get_queue(os.environ["QUEUE"])
        print("warm")
        async with queue.iterator() as messages:  # Leaving unsubscribes, so the ack brings no second message.
            message = await anext(messages)
        await asyncio.to_thread(claimed.touch)  # for the readiness probe
        await asyncio.to_thread(work, message.body)  # in a thread, so that heartbeats go on
        await message.ack()


asyncio.run(main(Path(sys.argv[1])))
