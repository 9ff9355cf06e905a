"""Publishes to one topic: idempotently, confirmed by all in-sync replicas, and never for long."""

import asyncio
import math
import time
from collections import defaultdict
from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from typing import NamedTuple

from aiokafka import errors
from aiokafka.partitioner import DefaultPartitioner
from aiokafka.protocol.produce import ProduceRequest
from aiokafka.protocol.transaction import InitProducerIdRequest
from aiokafka.record.default_records import DefaultRecordBatch, DefaultRecordBatchBuilder

from jobtide.connectors.kafka.client import Client, Leaders, Partition, for_each
from jobtide.connectors.kafka.fetching import FORMAT_VERSION, Headers
from jobtide.pipeline.records.problem import ProblemError

BATCH_BYTES_MAX = 2**18  # before compression; a larger letter goes alone
REPLICATION_WAIT_S = 5.0
LEADERS_AGE_MAX_S = 30.0
# For a leader that is moving, or a topic that is being created. A longer outage is the caller's to retry.
RETRY_DELAYS_S = (0.05, 0.1, 0.2, 0.4, 0.8)
RETRY_FOR_S = 3.0
_ALL_REPLICAS = -1
_NO_TRANSACTION_TIMEOUT = 2**31 - 1
_SEQUENCES = 2**31
_TRANSIENT = ("QueueNotFound", "QueueUnavailable", "BrokerUnreachable")


class Outgoing(NamedTuple):
    key: bytes | None
    body: bytes
    headers: Headers = ()


class Producer:
    def __init__(self, client: Client, topic: str, *, creates: bool) -> None:
        self._client, self._topic, self._creates = client, topic, creates
        self._lock = asyncio.Lock()
        self._leaders: Leaders = {}
        self._leaders_at = -math.inf
        self._identity: tuple[int, int] | None = None  # producer id and epoch
        self._sequences: dict[Partition, int] = defaultdict(int)

    async def send(self, letters: Sequence[Outgoing]) -> None:
        async with self._lock:
            try:
                await self._persist(self._prepare)
                await for_each(self._send_all, self._by_partition(letters).items())
            except BaseException:
                self._identity = None  # Whether the broker has counted the last sequences is unknown.
                raise

    async def _persist(self, attempt: Callable[[], Awaitable[None]]) -> None:
        give_up_at = time.monotonic() + RETRY_FOR_S
        for delay_s in (*RETRY_DELAYS_S, math.inf):
            try:
                await self._find_leaders()
                await attempt()
                return
            except ProblemError as error:
                self._leaders_at = -math.inf
                if error.problem.reason not in _TRANSIENT or time.monotonic() + delay_s > give_up_at:
                    raise
            await asyncio.sleep(delay_s)

    async def _find_leaders(self) -> None:
        if time.monotonic() - self._leaders_at > LEADERS_AGE_MAX_S:
            leaders = await self._client.leaders([self._topic], create=self._creates)
            if not leaders:
                raise self._client.missing(self._topic)
            self._leaders, self._leaders_at = leaders, time.monotonic()

    async def _prepare(self) -> None:
        if self._identity is None:
            reply = await self._client.ask_any(InitProducerIdRequest(None, _NO_TRANSACTION_TIMEOUT))
            if reply.error_code:
                raise self._client.refusal(reply.error_code, self._topic, "Write")
            self._identity = (reply.producer_id, reply.producer_epoch)
            self._sequences.clear()

    def _by_partition(self, letters: Sequence[Outgoing]) -> dict[Partition, list[Outgoing]]:
        partitions = sorted(self._leaders)
        shares = defaultdict(list)
        for letter in letters:
            shares[DefaultPartitioner()(letter.key, partitions, partitions)].append(letter)
        return shares

    async def _send_all(self, share: tuple[Partition, list[Outgoing]]) -> None:
        partition, letters = share
        while letters:
            batch, count = await asyncio.to_thread(self._pack, letters, self._sequences[partition])
            await self._persist(partial(self._send, partition, batch))
            self._sequences[partition] = (self._sequences[partition] + count) % _SEQUENCES
            letters = letters[count:]

    def _pack(self, letters: list[Outgoing], sequence: int) -> tuple[bytes, int]:
        """One batch of as many letters as fit, and their count. Gzip is the codec that every client reads."""
        assert self._identity
        builder = DefaultRecordBatchBuilder(
            FORMAT_VERSION, DefaultRecordBatch.CODEC_GZIP, False, *self._identity, sequence, BATCH_BYTES_MAX
        )
        count = 0
        for letter in letters:
            if builder.append(count, None, letter.key, letter.body, list(letter.headers)) is None:
                break
            count += 1
        return bytes(builder.build()), count

    async def _send(self, partition: Partition, batch: bytes) -> None:
        """The broker knows a repeat by its sequence, and confirms it without storing it again."""
        if partition not in self._leaders:
            raise self._client.missing(self._topic)
        topics = [(self._topic, [(partition.number, batch)])]
        request = ProduceRequest(None, _ALL_REPLICAS, round(REPLICATION_WAIT_S * 1000), topics)
        connection = self._client.connection(self._leaders[partition], "publishing")
        reply = await connection.ask(request, wait_s=REPLICATION_WAIT_S)
        [(_topic, [(_number, code, *_)])] = reply.topics
        if code and code != errors.DuplicateSequenceNumber.errno:
            raise self._client.refusal(code, self._topic, "Write")
