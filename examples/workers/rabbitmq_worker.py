"""Takes one message, works, acks and exits. If it fails or is killed, the message goes back to the queue."""

import asyncio
import os

import aio_pika
from work import work


async def main() -> None:
    async with await aio_pika.connect(os.environ["RABBITMQ_URL"]) as connection:
        channel = await connection.channel()
        queue = await channel.get_queue(os.environ["QUEUE"])
        message = await queue.get(fail=False)
        if message is None:
            print("nothing to do")  # A spare Job must end by itself.
            return
        await asyncio.to_thread(work, message.body)  # in a thread, so that heartbeats go on
        await message.ack()


asyncio.run(main())
