"""Recording a run, to a file or a Kafka topic, without ever holding it up."""

import asyncio
import math
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import aclosing
from dataclasses import dataclass
from itertools import islice

import orjson

from jobtide.connectors.logfile import LOG_GONE, LogFile
from jobtide.connectors.topics import Letter, Topic
from jobtide.controller.streams.outbox import Outage
from jobtide.pipeline.codec.envelope import TYPE_PREFIX
from jobtide.pipeline.codec.log import START, LogEncoder
from jobtide.pipeline.events import Event
from jobtide.pipeline.records.problem import ProblemError
from jobtide.pipeline.stage import Output

BUFFER_BYTES_MAX = 32 * 2**20
_CHUNK_BYTES = 256 * 2**10
_DELAY_S = 0.1
_BREATH_S = 0.002  # between two lines of a large snapshot, for all else that is due
_LINES_AT_ONCE = 3  # of a segment's start; the rest of a large snapshot is encoded between events
_KAFKA_BATCH_MAX = 500


@dataclass(slots=True)
class _Chunk:
    lines: list[bytes]
    size: int
    starts_segment: bool
    sealed: bool = False
    rest: Iterator[bytes] | None = None  # lines that are yet to be encoded


class Recorder:
    """When its buffer is full it skips events, and starts anew once the sink has caught up."""

    def __init__(
        self, sink: "LogFile | KafkaLog", encoder: LogEncoder, segment_bytes: int, now: float
    ) -> None:
        self.sink = sink
        self.outage = Outage(f"Recording to {sink.name}")
        self.dropped = 0  # events
        self._encoder, self._segment_bytes = encoder, segment_bytes
        self._chunks: deque[_Chunk] = deque()
        self._buffered = self._segment_used = 0
        self._segment_room: float = 0  # for events
        self._in_gap = False
        self._filled, self._emptied = asyncio.Event(), asyncio.Event()
        self._start_segment(now)

    @property
    def unwritten(self) -> int:
        """Lines."""
        return sum(len(chunk.lines) for chunk in self._chunks)

    def __call__(self, event: Event, output: Output) -> None:
        self._in_gap = self._in_gap or (self._buffered > BUFFER_BYTES_MAX and not self._is_snapshot_only())
        if self._in_gap:
            self.dropped += 1
        else:
            self._add(self._encoder.step(event, output.decisions), starts_segment=False)
        is_due = not self._chunks if self._in_gap else self._segment_used >= self._segment_room
        if is_due and self._encoder.can_start:
            self._start_segment(event.time)

    def _is_snapshot_only(self) -> bool:
        """A snapshot that is larger than the buffer must not crowd out what follows it."""
        return self._chunks[0].starts_segment and self._buffered - self._chunks[0].size <= BUFFER_BYTES_MAX

    def _start_segment(self, now: float) -> None:
        lines = self._encoder.start_lazily(now, after_gap=self._in_gap)
        self._add(list(islice(lines, _LINES_AT_ONCE)), starts_segment=True)
        chunk = self._chunks[-1]
        chunk.sealed, self._in_gap, self._segment_used = True, False, 0
        if len(chunk.lines) < _LINES_AT_ONCE:
            self._allot_events(chunk)
        else:
            chunk.rest, self._segment_room = lines, math.inf

    def _allot_events(self, snapshot: _Chunk) -> None:
        """However large the snapshot, the segment gets as much again of events."""
        self._segment_room = max(self._segment_bytes - snapshot.size, snapshot.size)

    async def _encode_rest(self, chunk: _Chunk) -> None:
        for line in chunk.rest or ():
            chunk.lines.append(line)
            chunk.size += len(line) + 1
            self._buffered += len(line) + 1
            await asyncio.sleep(_BREATH_S)
        chunk.rest = None
        self._allot_events(chunk)

    def _add(self, lines: list[bytes], *, starts_segment: bool) -> None:
        size = sum(map(len, lines)) + len(lines)
        self._buffered += size
        self._segment_used += size
        last = self._chunks[-1] if self._chunks else None
        if last and not starts_segment and not last.sealed and last.size < _CHUNK_BYTES:
            last.lines += lines
            last.size += size
        else:
            self._chunks.append(_Chunk(lines, size, starts_segment))
        self._filled.set()
        self._emptied.clear()

    async def run(self) -> None:
        while await self._filled.wait():
            await asyncio.sleep(_DELAY_S)
            for _ in range(len(self._chunks)):
                await self._write_oldest()
            if not self._chunks:
                self._filled.clear()
                self._emptied.set()

    async def _write_oldest(self) -> None:
        chunk = self._chunks[0]
        chunk.sealed = True
        if chunk.rest:
            await self._encode_rest(chunk)
        try:
            await self.sink.write(chunk.lines, starts_segment=chunk.starts_segment)
            self.outage.end()
        except ProblemError as error:
            if error.problem.reason != LOG_GONE:
                await self.outage.pause(error.problem)
                return  # and the same lines are given again
            self._in_gap = True  # these lines mean nothing without the snapshot before them
        self._buffered -= self._chunks.popleft().size

    async def flush(self) -> None:
        await self._emptied.wait()


class KafkaLog:
    """A line a record, keyed by its process so that each run stays in order."""

    def __init__(self, topic: Topic, run: str) -> None:
        self.name = topic.name
        self._topic, self._run = topic, run

    async def write(self, lines: Sequence[bytes], *, starts_segment: bool) -> None:
        letters = [Letter(line, "", self._run, "") for line in lines]
        for offset in range(0, len(letters), _KAFKA_BATCH_MAX):
            await self._topic.publish(letters[offset : offset + _KAFKA_BATCH_MAX])


async def read_kafka_log(url: str) -> list[bytes]:
    """Each run from its oldest snapshot that retention has left, the oldest run first."""
    from jobtide.connectors.kafka.topic import KafkaTopic

    runs: dict[bytes | None, dict[bytes, None]] = {}
    async with aclosing(KafkaTopic.from_url(url)) as topic:
        async for key, line in topic.read_all():
            if key in runs or f'"type":"{TYPE_PREFIX}{START}"'.encode() in line[:200]:
                # No two lines of a run are alike, so an equal one is a batch that was sent again.
                runs.setdefault(key, {})[line] = None
    ordered = sorted(runs.values(), key=lambda lines: orjson.loads(next(iter(lines)))["time"])
    return [line for lines in ordered for line in lines]
