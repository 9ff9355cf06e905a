"""Sends tasks to the example workers."""

import argparse
import asyncio
import json
import secrets

import aio_pika
from aiokafka import AIOKafkaProducer

EXCHANGE = "uploads"


async def to_rabbitmq(url: str, name: str, bodies: dict[str, bytes]) -> None:
    async with await aio_pika.connect(url) as connection:
        channel = await connection.channel()
        exchange = await channel.declare_exchange(EXCHANGE, durable=True)
        queue = await channel.declare_queue(name, durable=True)
        await queue.bind(exchange, name)
        for id, body in bodies.items():
            # With an id, a dispatched message that is delivered again finds its Job.
            message = aio_pika.Message(body, message_id=id, delivery_mode=aio_pika.DeliveryMode.PERSISTENT)
            await exchange.publish(message, name)


async def to_kafka(url: str, name: str, bodies: dict[str, bytes]) -> None:
    async with AIOKafkaProducer(bootstrap_servers=url.removeprefix("kafka://"), acks="all") as producer:
        for id, body in bodies.items():
            await producer.send_and_wait(name, body, key=id.encode())


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("url", help="amqp://USER:PASSWORD@HOST/ or kafka://HOST:PORT")
parser.add_argument("name", help="the queue, which is declared, or the topic")
parser.add_argument("count", type=int)
parser.add_argument("--seconds", type=float, default=10, help="of work in each task")
options = parser.parse_args()

ids = [secrets.token_hex(4) for _ in range(options.count)]
tasks = {id: json.dumps({"id": id, "seconds": options.seconds}).encode() for id in ids}
send = to_kafka if options.url.startswith("kafka://") else to_rabbitmq
asyncio.run(send(options.url, options.name, tasks))
print(f"sent to {options.name}:", *ids)
