"""Kafka topics, records and commits that last for one test."""

import asyncio
import secrets
import time
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from typing import Any, Literal, Self

import orjson
from aiokafka import AIOKafkaConsumer, AIOKafkaProducer, TopicPartition
from aiokafka.admin import AIOKafkaAdminClient, NewPartitions, NewTopic, RecordsToDelete
from aiokafka.conn import create_conn
from aiokafka.protocol.admin import CreateAclsRequest
from aiokafka.protocol.commit import OffsetCommitRequest
from aiokafka.protocol.offset import OffsetRequest

from tests.servers.waiting import eventually

# Kafka's codes.
RESOURCES = {"topic": 2, "group": 3, "cluster": 4}
OPERATIONS = {"all": 2, "read": 3, "write": 4, "create": 5, "describe": 8}
LITERAL, ALLOW = 3, 3


class Topics:
    def __init__(self, address: str) -> None:
        self._address = address
        self._named: set[str] = set()
        self._producers: dict[tuple[str, str | None, bool], AIOKafkaProducer] = {}
        self._cleanup = AsyncExitStack()

    async def __aenter__(self) -> Self:
        self._admin = AIOKafkaAdminClient(bootstrap_servers=self._address)
        self._cleanup.push_async_callback(self._admin.close)
        await self._admin.start()
        return self

    async def __aexit__(self, *exc_info: object) -> None:
        async with self._cleanup:
            for producer in self._producers.values():
                await producer.stop()
            if self._named:
                await self._admin.delete_topics(list(self._named))

    def name(self) -> str:
        """A name for a topic that doesn't exist yet. It is deleted with the rest."""
        self._named.add(name := f"topic-{secrets.token_hex(4)}")
        return name

    async def create(
        self, partitions: int = 1, *, name: str | None = None, config: Mapping[str, str] | None = None
    ) -> str:
        name = name or self.name()
        self._named.add(name)
        reply = await self._admin.create_topics([NewTopic(name, partitions, 1, topic_configs=config)])
        assert reply.topic_errors[0][1] == 0, reply
        await eventually(lambda: self._is_led(name, partitions), interval=0.01)
        return name

    async def grow(self, topic: str, partitions: int) -> None:
        await self._admin.create_partitions({topic: NewPartitions(partitions)})
        await eventually(lambda: self._is_led(topic, partitions), interval=0.01)
        await self._stop_producers(topic)

    async def delete(self, topic: str) -> None:
        await self._stop_producers(topic)  # They would bring it back.
        await self._admin.delete_topics([topic])

        async def is_gone() -> bool:
            return not await self.exists(topic)

        await eventually(is_gone, interval=0.01)

    async def exists(self, topic: str) -> bool:
        return topic in await self._admin.list_topics()

    async def produce(
        self,
        topic: str,
        records: int | Sequence[bytes] = 1,
        *,
        partition: int = 0,
        key: bytes | None = None,
        headers: Sequence[tuple[str, bytes]] = (),
        compression: Literal["gzip", "snappy", "lz4", "zstd"] | None = None,
        transaction: Literal["commit", "abort"] | None = None,
    ) -> list[int]:
        """Return the offsets, once confirmed. A count makes bodies with an `id` and `published_at`."""
        if transaction:
            async with self.transaction(topic, transaction, compression) as producer:
                return await _send(producer, topic, records, partition, key, headers)
        return await _send(await self._producer(topic, compression), topic, records, partition, key, headers)

    @asynccontextmanager
    async def transaction(
        self, topic: str, outcome: Literal["commit", "abort"], compression: str | None = None
    ) -> AsyncIterator[AIOKafkaProducer]:
        """On exit, the markers have been written."""
        producer = await self._producer(topic, compression, transactional=True)
        await producer.begin_transaction()
        yield producer
        await (producer.commit_transaction() if outcome == "commit" else producer.abort_transaction())
        partitions = len(await producer.partitions_for(topic))

        async def is_stable() -> bool:
            return await self._ends(topic, partitions, 1) == await self._ends(topic, partitions, 0)

        await eventually(is_stable, interval=0.005)

    async def read(self, topic: str) -> list[Any]:
        """Every record that a `read_committed` consumer gets, as aiokafka's `ConsumerRecord`."""
        async with AIOKafkaConsumer(
            topic,
            bootstrap_servers=self._address,
            auto_offset_reset="earliest",
            isolation_level="read_committed",
            fetch_max_wait_ms=20,
        ) as consumer:
            records = []
            for partition, end in (await consumer.end_offsets(list(consumer.assignment()))).items():
                while await consumer.position(partition) < end:
                    records += (await consumer.getmany(partition, timeout_ms=20)).get(partition, [])
            return records

    async def expire(self, topic: str, before: int, *, partition: int = 0) -> None:
        """Move the log's start, as retention does."""
        await self._admin.delete_records({TopicPartition(topic, partition): RecordsToDelete(before)})

    async def commit(self, group: str, topic: str, offsets: Mapping[int, int]) -> None:
        """For a group that has no members. `offsets` is by partition."""
        partitions = [(partition, offset, "") for partition, offset in offsets.items()]
        reply = await self._ask(OffsetCommitRequest(group, -1, "", -1, [(topic, partitions)]))
        assert not any(code for _, code in reply.topics[0][1]), reply

    async def committed(self, group: str, topic: str) -> dict[int, int]:
        offsets = await self._admin.list_consumer_group_offsets(group)
        return {each.partition: commit.offset for each, commit in offsets.items() if each.topic == topic}

    async def groups(self) -> set[str]:
        return {group for group, *_ in await self._admin.list_consumer_groups()}

    async def was_joined(self, group: str) -> bool:
        """Ever: a group gets its protocol from its first member, and keeps it."""
        return any(
            name == group and protocol for name, protocol, *_ in await self._admin.list_consumer_groups()
        )

    async def allow(self, user: str, operation: str, resource: str, name: str) -> None:
        """From the first call for a resource, other SASL users have only what they are allowed on it."""
        for principal, code in (("ANONYMOUS", OPERATIONS["all"]), (user, OPERATIONS[operation])):
            request = CreateAclsRequest(
                RESOURCES[resource], name, LITERAL, f"User:{principal}", "*", code, ALLOW
            )
            reply = await self._ask(request)
            assert reply.creation_responses[0][0] == 0, reply

    async def _producer(
        self, topic: str, compression: str | None, *, transactional: bool = False
    ) -> AIOKafkaProducer:
        key = (topic, compression, transactional)
        if key not in self._producers:
            self._producers[key] = AIOKafkaProducer(
                bootstrap_servers=self._address,
                acks="all",
                compression_type=compression,
                max_batch_size=2**18,
                retry_backoff_ms=20,
                transactional_id=secrets.token_hex(8) if transactional else None,
            )
            await self._producers[key].start()
        return self._producers[key]

    async def _stop_producers(self, topic: str) -> None:
        for key in [key for key in self._producers if key[0] == topic]:
            await self._producers.pop(key).stop()

    async def _is_led(self, topic: str, partitions: int) -> bool:
        return min(await self._ends(topic, partitions, 0)) >= 0

    async def _ends(self, topic: str, partitions: int, isolation: int) -> list[int]:
        reply = await self._ask(
            OffsetRequest(-1, isolation, [(topic, [(each, -1) for each in range(partitions)])])
        )
        return [offset for *_, offset in sorted(reply.topics[0][1])]

    async def _ask(self, request: object) -> Any:
        """On a connection of its own, which a restart can't have broken."""
        host, port = self._address.split(":")
        connection = await create_conn(host, int(port))
        try:
            return await connection.send(request)
        finally:
            with suppress(OSError):
                await connection.close()


async def _send(
    producer: AIOKafkaProducer,
    topic: str,
    records: int | Sequence[bytes],
    partition: int,
    key: bytes | None,
    headers: Sequence[tuple[str, bytes]] = (),
) -> list[int]:
    if isinstance(records, int):
        records = [
            orjson.dumps({"id": secrets.token_hex(8), "published_at": time.time()}) for _ in range(records)
        ]
    sent = [await producer.send(topic, body, key, partition, headers=list(headers)) for body in records]
    return [each.offset for each in await asyncio.gather(*sent)]
