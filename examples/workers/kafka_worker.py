"""Takes one record, commits it, leaves the group and then works.

So no rebalance gives the record out again, and more Jobs can work than there are partitions. A record whose
work fails is not tried again: where that matters, use dispatch.
"""

import asyncio
import os
from contextlib import suppress

from aiokafka import AIOKafkaConsumer, TopicPartition
from aiokafka.errors import CommitFailedError, IllegalStateError
from work import work

PATIENCE_S = 60


async def take() -> bytes | None:
    async with AIOKafkaConsumer(
        os.environ["TOPIC"],
        bootstrap_servers=os.environ["KAFKA_SERVERS"],
        group_id=os.environ["GROUP"],
        auto_offset_reset="earliest",
        isolation_level="read_committed",
        enable_auto_commit=False,
        heartbeat_interval_ms=500,  # Members learn of a rebalance by a heartbeat, and each Job makes two.
    ) as consumer:
        with suppress(TimeoutError):
            while True:
                record = await asyncio.wait_for(consumer.getone(), PATIENCE_S)
                # After a rebalance the record may be another member's.
                with suppress(CommitFailedError, IllegalStateError):
                    await consumer.commit({TopicPartition(record.topic, record.partition): record.offset + 1})
                    return record.value
    return None


if (body := asyncio.run(take())) is None:
    print("nothing to do")  # A spare Job must end by itself.
else:
    work(body)
