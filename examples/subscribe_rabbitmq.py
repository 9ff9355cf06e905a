"""Prints each Job that jobtide creates: `python subscribe_rabbitmq.py AMQP_URL EXCHANGE`."""

import asyncio
import json
import sys

import aio_pika


async def main(url: str, exchange: str) -> None:
    async with await aio_pika.connect(url) as connection:
        channel = await connection.channel()
        decisions = await channel.declare_exchange(exchange, "topic", durable=True)
        # A named, durable queue would keep what comes while this isn't running.
        queue = await channel.declare_queue(exclusive=True)
        await queue.bind(decisions, "jobs.create.#")
        print("listening", flush=True)
        async with queue.iterator(no_ack=True) as messages:
            async for message in messages:
                data = json.loads(message.body)["data"]
                for job in data["jobs"]:
                    print(f"{data['namespace']}/{job}: {data['message']}", flush=True)


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
