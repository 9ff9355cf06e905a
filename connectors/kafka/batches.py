"""Record batches. Their headers say which offsets a consumer is given, so counting decompresses nothing."""

import struct
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from aiokafka.record.default_records import DefaultRecordBatch

from jobtide.pipeline.records.problem import ProblemError

# Base offset, length, format version, attributes, last offset delta, producer id, record count.
_HEADER = struct.Struct(">qi4xb4xhi16xq6xi")
_BYTES_BEFORE_LENGTH_COUNTS = 12
FORMAT_VERSION = 2
_TRANSACTIONAL, _MARKER = 0x10, 0x20

Headers = Sequence[tuple[str, bytes | None]]


class Record(NamedTuple):
    offset: int
    key: bytes | None
    body: bytes
    headers: Headers = ()
    timestamp_ms: int = 0


@dataclass(frozen=True, slots=True)
class Batch:
    offsets: range
    count: int  # records that a consumer is given: none of a marker or an aborted transaction
    raw: memoryview

    def real_offsets(self) -> list[range]:
        if self.count == len(self.offsets):
            return [self.offsets]
        return [range(each.offset, each.offset + 1) for each in self.records()]  # Compaction left holes.

    def records(self) -> list[Record]:
        if not self.count:
            return []
        try:
            batch = DefaultRecordBatch(bytes(self.raw))
            if batch.validate_crc():
                return [
                    Record(each.offset, each.key, each.value or b"", each.headers, each.timestamp)
                    for each in batch
                ]
        except Exception:  # Each codec has errors of its own.
            pass
        raise _unreadable(self.offsets.start, "is corrupt")


def split_batches(data: bytes, aborted: Iterable[tuple[int, int]]) -> Iterator[Batch]:
    """`aborted` has each aborted transaction's producer and first offset. A last batch may be cut short."""
    upcoming = sorted(aborted, key=lambda transaction: transaction[1], reverse=True)
    aborting: set[int] = set()
    rest = memoryview(data)
    while len(rest) >= _HEADER.size:
        first, length, version, attributes, last_delta, producer, count = _HEADER.unpack_from(rest)
        size = _BYTES_BEFORE_LENGTH_COUNTS + length
        if version != FORMAT_VERSION or size < _HEADER.size:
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
        yield Batch(range(first, first + last_delta + 1), count, rest[:size])
        rest = rest[size:]


def _unreadable(offset: int, cause: str) -> ProblemError:
    return ProblemError("QueueUnavailable", f"The Kafka batch at offset {offset} {cause}")
