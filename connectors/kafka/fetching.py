"""Fetching records, in no group.

A batch's header says which offsets a consumer is given, so counting decompresses nothing.
"""

import mmap
import struct
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import cramjam
from aiokafka import errors
from aiokafka.protocol import fetch
from aiokafka.record.default_records import DefaultRecordBatch

from jobtide.connectors.kafka.client import Client, Isolation, Partition, by_topic
from jobtide.connectors.kafka.connection import Connection, RefusedError
from jobtide.pipeline.records.problem import ProblemError

# Base offset, length, format version, attributes, last offset delta, producer id, record count.
_HEADER = struct.Struct(">qi4xb4xhi16xq6xi")
_BYTES_BEFORE_LENGTH_COUNTS = 12
FORMAT_VERSION = 2
_CODEC, _TRANSACTIONAL, _MARKER = 0x07, 0x10, 0x20
BATCH_BYTES_MAX = 16 * 2**20  # as it is sent
UNPACKED_BYTES_MAX = 32 * 2**20  # for a batch. Past as much in one reply, the rest is left for the next fetch
_RECORD_BYTES = 200  # what even an empty one takes in memory
_SNAPPY, _SNAPPY_FRAMING = 2, b"\x82SNAPPY\0"
_STREAMS = {1: cramjam.gzip, 3: cramjam.lz4, 4: cramjam.zstd}

Headers = Sequence[tuple[str, bytes | None]]

# A broker passes either limit only to give one whole batch.
REPLY_BYTES_MAX = 2**20
PARTITION_BYTES_MAX = 2**17
VERSIONS = range(4, 12)  # 4 brought transactions, and 7 sessions
_NONE = -1  # for a replica id, a leader epoch or a follower's log start
_NO_SESSION = (0, -1)
_EPOCH_MAX = 2**31 - 1


class Record(NamedTuple):
    offset: int
    key: bytes | None
    body: bytes
    headers: Headers = ()
    timestamp_ms: int = 0


@dataclass(slots=True)
class Room:
    """What one reply may still unpack to."""

    size_bytes: int = UNPACKED_BYTES_MAX


@dataclass(frozen=True, slots=True)
class Batch:
    offsets: range
    count: int  # records that a consumer is given: none of a marker or an aborted transaction
    raw: memoryview
    codec: int
    room: Room

    def real_offsets(self) -> list[range]:
        if self.count == len(self.offsets):
            return [self.offsets]
        return [range(each.offset, each.offset + 1) for each in self.records()]  # Compaction left holes.

    def records(self) -> list[Record]:
        if not self.count:
            return []
        try:
            batch = DefaultRecordBatch(bytes(self.raw))
            if not batch.validate_crc():
                raise ValueError
            size_bytes = _unpacked_size(self.codec, self.raw[_HEADER.size :]) + self.count * _RECORD_BYTES
            self.room.size_bytes -= size_bytes
            if size_bytes <= UNPACKED_BYTES_MAX:
                return [
                    Record(each.offset, each.key, each.value or b"", each.headers, each.timestamp)
                    for each in batch
                ]
        except Exception:  # Each codec has errors of its own.
            raise _unreadable(self.offsets.start, "is corrupt") from None
        cause = f"unpacks to more than {UNPACKED_BYTES_MAX // 2**20} MiB"
        raise _unreadable(self.offsets.start, cause, "MessageTooLarge")


def _unpacked_size(codec: int, data: memoryview) -> int:
    """Or some size past the limit, for which no more is unpacked. aiokafka would unpack any amount."""
    if codec in _STREAMS:
        with mmap.mmap(-1, UNPACKED_BYTES_MAX + 1) as scratch:  # Only the pages that are written take memory.
            try:
                return int(_STREAMS[codec].decompress_into(data, scratch))
            except cramjam.DecompressionError as error:
                if "whole buffer" not in str(error):
                    raise
                return len(scratch)
    if codec != _SNAPPY:
        return len(data)
    if data[:8] != _SNAPPY_FRAMING:
        return int(cramjam.snappy.decompress_raw_len(data))
    size_bytes, data = 0, data[16:]
    while data:
        end = 4 + int.from_bytes(data[:4])
        size_bytes, data = size_bytes + cramjam.snappy.decompress_raw_len(data[4:end]), data[end:]
    return size_bytes


def split_batches(data: bytes, aborted: Iterable[tuple[int, int]], room: Room) -> Iterator[Batch]:
    """`aborted` has each aborted transaction's producer and first offset. A last batch may be cut short."""
    upcoming = sorted(aborted, key=lambda transaction: transaction[1], reverse=True)
    aborting: set[int] = set()
    rest = memoryview(data)
    while len(rest) >= _HEADER.size and room.size_bytes > 0:
        first, length, version, attributes, last_delta, producer, count = _HEADER.unpack_from(rest)
        size = _BYTES_BEFORE_LENGTH_COUNTS + length
        if version != FORMAT_VERSION or size < _HEADER.size or count < 0:
            raise _unreadable(first, "is corrupt, or in a format from before Kafka 0.11")
        if size > len(rest):
            return
        while upcoming and upcoming[-1][1] <= first + last_delta:
            aborting.add(upcoming.pop()[0])
        if attributes & _MARKER:
            aborting.discard(producer)
            count = 0
        elif attributes & _TRANSACTIONAL and producer in aborting:
            count = 0
        yield Batch(range(first, first + last_delta + 1), count, rest[:size], attributes & _CODEC, room)
        rest = rest[size:]


def _unreadable(offset: int, cause: str, reason: str = "QueueUnavailable") -> ProblemError:
    return ProblemError(reason, f"The Kafka batch at offset {offset} {cause}")


@dataclass(frozen=True, slots=True)
class Fetched:
    """One partition's part of a reply."""

    partition: Partition
    refusal: RefusedError | None
    log_start: int
    end: int
    data: bytes
    aborted: list[tuple[int, int]]
    room: Room

    def batches(self) -> Iterator[Batch]:
        return split_batches(self.data, self.aborted, self.room)


@dataclass(frozen=True, slots=True)
class Fetcher:
    client: Client
    connection: Connection
    isolation: Isolation

    async def fetch(self, offsets: Mapping[Partition, int], wait_s: float = 0.0) -> list[Fetched]:
        """Returns as soon as there is anything at one of these offsets, or after `wait_s`."""
        return self.read(await self.send(_Fetch(offsets, wait_s, self.isolation)))

    async def send(self, request: "_Fetch") -> Any:
        return await self.connection.ask(request, wait_s=request.wait_s)

    def read(self, reply: Any) -> list[Fetched]:
        if code := getattr(reply, "error_code", 0):
            raise RefusedError(self.client.endpoint, code, "fetching", "Read")
        room = Room()
        return [
            Fetched(
                Partition(topic, number),
                self.client.refusal(code, topic, "Read") if code else None,
                rest[0] if reply.API_VERSION >= 5 else 0,
                last_stable if self.isolation is Isolation.READ_COMMITTED else high_watermark,
                rest[-1] or b"",
                rest[reply.API_VERSION >= 5] or [],
                room,
            )
            for topic, answers in reply.topics
            for number, code, high_watermark, last_stable, *rest in answers
        ]


class FetchSession:
    """A fetch that the broker remembers, so that each round carries only what has changed (KIP-227)."""

    def __init__(self, fetcher: Fetcher) -> None:
        self.offsets: dict[Partition, int] = {}  # to be changed through `move` only
        self._fetcher = fetcher
        self._moved: set[Partition] = set()
        self._id = self._epoch = 0  # At epoch 0 the broker closes that session, and opens another.

    def move(self, partition: Partition, offset: int | None) -> None:
        """From the next round on, fetch the partition at this offset, or not at all."""
        self._moved.add(partition)
        if offset is None:
            self.offsets.pop(partition, None)
        else:
            self.offsets[partition] = offset

    def has_moved(self, partition: Partition) -> bool:
        """Since the last round began."""
        return partition in self._moved

    async def fetch(self, wait_s: float) -> list[Fetched]:
        moved, self._moved = self._moved, set()
        epoch, self._epoch = self._epoch, 0  # After a failure, we can't know what the broker has.
        offsets, dropped = self.offsets, []
        if epoch:
            dropped = [each for each in moved if each not in offsets]
            offsets = {each: offsets[each] for each in moved if each in offsets}
        fetcher = self._fetcher
        reply = await fetcher.send(_Fetch(offsets, wait_s, fetcher.isolation, (self._id, epoch), dropped))
        if epoch and reply.error_code:  # The broker has evicted the session.
            return []
        self._id = getattr(reply, "session_id", 0)
        if self._id:  # It gives none when its cache is full, or it is too old.
            self._epoch = epoch % _EPOCH_MAX + 1
        return fetcher.read(reply)


@dataclass(frozen=True, slots=True)
class _Fetch:
    """In the newest version that the broker has. aiokafka's own builder has no sessions."""

    offsets: Mapping[Partition, int]
    wait_s: float
    isolation: Isolation
    session: tuple[int, int] = _NO_SESSION
    dropped: Iterable[Partition] = ()
    reply_bytes_max = BATCH_BYTES_MAX + REPLY_BYTES_MAX

    def prepare(self, versions: Mapping[int, tuple[int, int]]) -> Any:
        oldest, newest = versions.get(fetch.FetchRequest.API_KEY, (0, 0))
        if (version := min(newest, VERSIONS[-1])) < max(oldest, VERSIONS[0]):
            raise errors.IncompatibleBrokerVersion
        epoch, log_start = (_NONE,) * (version >= 9), (_NONE,) * (version >= 5)
        topics = by_topic(
            (each, (each.number, *epoch, offset, *log_start, PARTITION_BYTES_MAX))
            for each, offset in self.offsets.items()
        )
        fields: list[object] = [_NONE, round(self.wait_s * 1000), 1, REPLY_BYTES_MAX, self.isolation]
        dropped = by_topic((each, each.number) for each in self.dropped)
        fields += [*self.session, topics, dropped] if version >= 7 else [topics]
        return getattr(fetch, f"FetchRequest_v{version}")(*fields, *[""] * (version >= 11))  # a rack
