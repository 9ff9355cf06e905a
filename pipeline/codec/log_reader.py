"""Reading an event log, of this release or an earlier one."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import orjson
from pydantic import ValidationError

from jobtide.pipeline.codec.envelope import TYPE_PREFIX, decode_decision, parse_time
from jobtide.pipeline.codec.format_1 import migrate_snapshot
from jobtide.pipeline.codec.log import FORMAT_VERSION, LOGGED_TYPES, SNAPSHOT, START, could_begin_log
from jobtide.pipeline.codec.reports import REPORT_DATA, decode_report
from jobtide.pipeline.codec.snapshot import adapter, load_store, rebuild_store
from jobtide.pipeline.decisions import Decision
from jobtide.pipeline.events import Event
from jobtide.pipeline.specs.faults import describe
from jobtide.pipeline.store.store import Store

_KINDS = {name: kind for kind, name in LOGGED_TYPES.items()}


class LogError(ValueError):
    """The log can't be read on from here."""


@dataclass(frozen=True, slots=True)
class Segment:
    store: Store
    release: str
    stages: tuple[str, ...]
    after_gap: bool  # the recorder had to drop what came before


@dataclass(frozen=True, slots=True)
class CutShort:
    """A line that a crash left unfinished. Nothing of its segment follows it."""


Item = Segment | Event | Decision | CutShort


def read_log(lines: Iterable[bytes], release: str) -> Iterator[tuple[int, Item]]:
    """Each item with the number of its line. `release` is this one, whose snapshots are taken whole."""
    reader, cut_at, number = _Reader(release), 0, 0
    for number, line in enumerate(lines, 1):
        try:
            envelope = orjson.loads(line)
            type = envelope["type"].removeprefix(TYPE_PREFIX)
        except (orjson.JSONDecodeError, KeyError, TypeError, AttributeError) as error:
            if not line.strip():
                continue
            if not reader.started and (cut_at or not could_begin_log(line)):
                raise LogError(f"line {number}: not a jobtide log, which begins with {START}") from None
            if not isinstance(error, orjson.JSONDecodeError):
                raise LogError(f"line {number}: not an event: it has no type") from None
            cut_at = cut_at or number
            continue
        if cut_at:
            if type != START:
                raise LogError(f"line {cut_at}: not JSON")
            yield cut_at, CutShort()
            cut_at = 0
        try:
            item = reader.take(type, envelope, line)
        except ValidationError as error:
            raise LogError(f"line {number}: {type}: {describe(error, 'data')[:300]}") from None
        except (KeyError, TypeError, AttributeError) as error:
            raise LogError(f"line {number}: {type}: a field is missing or wrong: {error}") from None
        except ValueError as error:
            raise LogError(f"line {number}: {error}") from None
        if item is not None:
            yield number, item
    if not reader.started:
        raise LogError("its first line is cut short" if cut_at else "it is empty")
    if cut_at or reader.header:
        yield cut_at or number, CutShort()


class _Reader:
    def __init__(self, release: str) -> None:
        self._release = release
        self.started = False
        self.header: dict[str, Any] | None = None  # while its snapshot is still to come
        self._parts: list[str] = []

    def take(self, type: str, envelope: dict[str, Any], line: bytes) -> Item | None:
        if type == START:
            self._start(envelope["data"])
            return None
        if not self.started:
            raise ValueError(f"not a jobtide log, which begins with {START}")
        if self.header:
            if type != SNAPSHOT:
                raise ValueError(f"{SNAPSHOT} must follow {START}")
            return self._snapshot(self.header, envelope["data"])
        if type in _KINDS:
            event: Event = adapter(_KINDS[type]).validator.validate_python(envelope["data"])
            return event
        if type in REPORT_DATA:
            # The line is longer than the event that was let in.
            return decode_report(line, parse_time(envelope.get("received") or envelope["time"]), len(line))[0]
        if "sequence" not in envelope:
            raise ValueError(f"unknown type {type[:80]!r}")
        return decode_decision(envelope)

    def _start(self, header: dict[str, Any]) -> None:
        version = header["formatVersion"]
        if version not in range(1, FORMAT_VERSION + 1):
            raise ValueError(
                f"the log has format version {version!r:.20}, and this jobtide reads up to {FORMAT_VERSION}:"
                " upgrade jobtide"
            )
        self.started, self.header, self._parts = True, header, []

    def _snapshot(self, header: dict[str, Any], data: dict[str, Any]) -> Segment | None:
        if "store" not in data:
            self._parts.append(data["part"])
            if not data["last"]:
                return None
        snapshot = data["store"] if "store" in data else orjson.loads("".join(self._parts))
        if header["formatVersion"] == 1:
            store = rebuild_store(migrate_snapshot(snapshot))
        else:
            store = (load_store if header["release"] == self._release else rebuild_store)(snapshot)
        self.header = None
        return Segment(store, header["release"], tuple(header["stages"]), header["afterGap"])
