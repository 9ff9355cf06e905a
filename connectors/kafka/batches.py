"""Record batches. Their headers say which offsets a consumer is given, so counting decompresses nothing."""

import mmap
import struct
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import cramjam
from aiokafka.record.default_records import DefaultRecordBatch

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
