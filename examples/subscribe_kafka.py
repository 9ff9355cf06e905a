"""Prints each Job that jobtide has created: `python subscribe_kafka.py HOST:PORT TOPIC`."""

import asyncio
import json
import sys

from aiokafka import AIOKafkaConsumer


async def main(servers: str, topic: str) -> None:
    # With a group_id it would go on from where it last stopped.
    async with AIOKafkaConsumer(topic, bootstrap_servers=servers, auto_offset_reset="earliest") as records:
        print("listening", flush=True)
        async for record in records:
            event = json.loads(record.value)
            if event["type"] == "dev.jobtide.jobs.create":
                data = event["data"]
                for job in data["jobs"]:
                    print(f"{data['namespace']}/{job}: {data['message']}", flush=True)


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
