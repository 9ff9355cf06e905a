"""The tests' worker, as the program of a real container. It prints its record when that changes."""

import asyncio
import os
import socket
import sys
import time
from dataclasses import asdict

import aio_pika
import orjson

from tests.servers.records import PodRecord
from tests.servers.worker import ENV_NAME, KillSwitch, Worker, work_on_one_message


async def run(worker: Worker, pod: str) -> bool:
    now = time.time()
    record = PodRecord(pod, pod.rpartition("-")[0], "", worker.queue, bound_at=now, started_at=now)

    async def report() -> None:
        print(orjson.dumps(asdict(record), default=bytes.decode).decode(), flush=True)

    if worker.fault_of(pod):
        return False
    await asyncio.sleep(worker.boot)
    async with await aio_pika.connect(os.environ["RABBITMQ_URL"]) as connection:
        channel = await connection.channel()
        record.outcome = await work_on_one_message(worker, channel, KillSwitch(), record, report)
    record.ended_at = time.time()
    await report()
    return record.outcome != "failed"


if __name__ == "__main__" and ENV_NAME in os.environ:
    succeeded = asyncio.run(run(Worker(**orjson.loads(os.environ[ENV_NAME])), socket.gethostname()))
    sys.exit(not succeeded)
