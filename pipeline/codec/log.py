"""Writing an event log.

A log is JSON Lines, in segments. Each begins with `log.start` and a snapshot, so it replays
by itself. Then come the engine's events, each followed by the decisions that it brought.
"""

import re
from collections.abc import Iterator, Sequence
from itertools import chain
from typing import Any

import orjson

from jobtide.pipeline.codec.envelope import encode, encode_decision, format_time, source_of
from jobtide.pipeline.codec.reports import encode_report
from jobtide.pipeline.codec.snapshot import dump_in_pieces
from jobtide.pipeline.decisions import Decision
from jobtide.pipeline.events import Event
from jobtide.pipeline.events.reports import Report
from jobtide.pipeline.store.reduce import REDUCERS
from jobtide.pipeline.store.store import Store

FORMAT_VERSION = 2
START = "log.start"
SNAPSHOT = "log.snapshot"
_SNAPSHOT_PART_CHARS = 200_000  # within a Kafka record's default megabyte, however it is escaped

# The names are part of the format: a class that is renamed must keep its old one here.
LOGGED_TYPES: dict[type, str] = {
    kind: "engine." + re.sub(r"(?<=.)(?=[A-Z])", "-", kind.__name__).lower()
    for kind in REDUCERS
    if not issubclass(kind, Report)
}


def could_begin_log(head: bytes) -> bool:
    """Whether this is the start of a log's first line, however little of it was written."""
    opening = b'{"specversion":"1.0","id":"e'
    return opening.startswith(head.split(b"\n")[0][: len(opening)])


class LogEncoder:
    """Gives lines without their line ends."""

    def __init__(self, store: Store, release: str, stages: Sequence[str]) -> None:
        self._store, self._release, self._stages = store, release, stages
        self._source = source_of(store.run)
        self._count = 0

    @property
    def can_start(self) -> bool:
        """False during a round of scale-down, whose half-done work a snapshot would lack."""
        return not self._store.scale_down.planning

    def start(self, time: float, *, after_gap: bool = False) -> list[bytes]:
        return list(self.start_lazily(time, after_gap=after_gap))

    def start_lazily(self, time: float, *, after_gap: bool = False) -> Iterator[bytes]:
        """The snapshot is of the store as it is now, however late its lines are asked for."""
        about = {"formatVersion": FORMAT_VERSION, "release": self._release, "stages": self._stages}
        first = self._line(START, time, about | {"afterGap": after_gap})
        return chain([first], self._snapshot(time, dump_in_pieces(self._store)))

    def _snapshot(self, time: float, pieces: Iterator[bytes]) -> Iterator[bytes]:
        text, is_whole = "", True
        for piece in pieces:
            text += piece.decode()
            if len(text) > _SNAPSHOT_PART_CHARS:
                *starts, rest = range(0, len(text), _SNAPSHOT_PART_CHARS)
                for start in starts:
                    part = text[start : start + _SNAPSHOT_PART_CHARS]
                    yield self._line(SNAPSHOT, time, {"part": part, "last": False})
                text, is_whole = text[rest:], False
        data = {"store": orjson.Fragment(text)} if is_whole else {"part": text, "last": True}
        yield self._line(SNAPSHOT, time, data)

    def step(self, event: Event, decisions: Sequence[Decision]) -> list[bytes]:
        if isinstance(event, Report):
            line = encode_report(event, self._id(), self._source, received=format_time(event.time))
        else:
            line = self._line(LOGGED_TYPES[type(event)], event.time, event)
        return [line, *map(encode_decision, decisions)]

    def _line(self, type: str, time: float, data: Any) -> bytes:
        return encode(type, self._id(), self._source, time, data)

    def _id(self) -> str:
        self._count += 1
        return f"e{self._count}"
