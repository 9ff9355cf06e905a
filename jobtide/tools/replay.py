"""Reading a log from a file, standard input or a Kafka topic, and running it through the engine again."""

import asyncio
import codecs
import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from importlib.metadata import version
from itertools import zip_longest

import click
import orjson

from jobtide.controller.driver import Driver
from jobtide.errors import InputError, RunError
from jobtide.pipeline.codec.log_reader import CutShort, Item, LogError, Segment, read_log
from jobtide.pipeline.decisions import Decision
from jobtide.pipeline.engine import Engine
from jobtide.pipeline.events import Event
from jobtide.pipeline.records.problem import ProblemError
from jobtide.pipeline.records.scaled_job import ScaledJobRecord
from jobtide.pipeline.stage import Stage
from jobtide.plugins import installed_stages
from jobtide.strategies.jobs import job_stages
from jobtide.strategies.nodes.stages import node_stages


@dataclass(frozen=True, slots=True)
class Difference:
    """A decision that differs, `mode` aside. None is a decision that wasn't made."""

    line: int  # of the event that brought it
    recorded: Decision | None
    replayed: Decision | None


@dataclass(slots=True)
class Replay:
    decisions: list[Decision] = field(default_factory=list)
    differences: list[Difference] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


def replay(log: str | os.PathLike[str], *, stages: Sequence[Stage] | None = None) -> Replay:
    """Run a recorded log, from a file or a Kafka URL, through the engine.

    `stages` are the custom stages to run; by default, those that are installed.
    """
    result = Replay()
    for item in replay_steps(log, result.warnings.append, stages):
        if isinstance(item, Difference):
            result.differences.append(item)
        else:
            result.decisions.append(item)
    return result


def replay_steps(
    log: str | os.PathLike[str], warn: Callable[[str], None], stages: Sequence[Stage] | None = None
) -> Iterator[Decision | Difference]:
    installed = installed_stages() if stages is None else None
    all_stages = job_stages(list(installed.values()) if installed else stages or ())
    driver, run, event_line = Driver(Engine(all_stages), None), None, 0
    replayed: list[Decision] = []
    recorded: list[Decision] = []
    warned: list[str] = []

    def allow_for_a_crash() -> None:
        if len(replayed) > len(recorded):
            warn(f"a run ends before the decisions of line {event_line} were written, as by a crash")
            del replayed[len(recorded) :]

    def note_fault(record: ScaledJobRecord, error: Exception) -> None:
        """The recorded run has gone on with its other ScaledJobs too."""
        cause = f"the engine fails with {type(error).__name__}, and stops {record.namespace}/{record.name}"
        warn(f"line {event_line}: {cause}")

    for line, item in log_items(log):
        if isinstance(item, Decision):
            recorded.append(item)
            continue
        if isinstance(item, CutShort):
            warn(f"line {line} is cut short, as by a crash; the rest is read")
            del replayed[len(recorded) :]
        elif isinstance(item, Segment) and item.store.run != run:
            allow_for_a_crash()
        if recorded or replayed:  # most events bring no decision
            yield from _compare(event_line, recorded, replayed)
            recorded.clear()
            replayed.clear()
        event_line = line
        if isinstance(item, Event):
            try:
                driver.emit(item)
            except Exception as error:
                if installed or stages:
                    raise  # the author of a stage wants the traceback
                cause = f"the engine fails on it with {type(error).__name__}; has the log been edited?"
                raise InputError(f"{log_name(os.fspath(log))}: line {line}: {cause}") from error
            yield from replayed
        elif isinstance(item, Segment):
            # Another release's snapshot has only facts. An engine that has followed the run knows more.
            if item.release == version("jobtide") or item.after_gap or item.store.run != run:
                driver = Driver(Engine(all_stages, item.store, "replay", node_stages()), None)
                driver.engine.on_fault = None if installed or stages else note_fault
                driver.listeners.append(lambda event, output: replayed.extend(output.decisions))
            run = item.store.run
            for warning in _caveats(line, item, None if installed is None else tuple(installed)):
                if warning not in warned:
                    warned.append(warning)
                    warn(warning)
    allow_for_a_crash()
    yield from _compare(event_line, recorded, replayed)


def _compare(line: int, recorded: list[Decision], replayed: list[Decision]) -> Iterator[Difference]:
    for was, now in zip_longest(recorded, replayed):
        if not was or not now or _gist(was) != _gist(now):
            yield Difference(line, was, now)


def _gist(decision: Decision) -> bytes:
    """All that goes on the wire, but for its mode."""
    about = (decision.id, decision.sequence, round(decision.time * 1e6), decision.type, decision.subject)
    return orjson.dumps((about, decision.data))


def _caveats(line: int, segment: Segment, stages: tuple[str, ...] | None) -> Iterator[str]:
    if segment.after_gap:
        yield f"events before line {line} are missing: the recorder couldn't write them"
    if segment.release != version("jobtide"):
        yield f"recorded by jobtide {segment.release}, which may have decided otherwise"
    if stages is not None and stages != segment.stages:
        yield f"recorded with the custom stages {list(segment.stages)}, and replayed with {list(stages)}"


LINE_BYTES_MAX = 8 * 2**20


def log_name(source: str) -> str:
    """Without a URL's credentials."""
    place = source.partition("?")[0].removeprefix("kafka://").rpartition("@")[2]
    return f"kafka://{place}" if _is_url(source) else source


def log_items(source: str | os.PathLike[str]) -> Iterator[tuple[int, Item]]:
    """Each with the number of its line. Raises `InputError` for a log that can't be read."""
    source = os.fspath(source)
    if "://" in source and not _is_url(source):
        raise InputError("a log is a file or a kafka:// URL")
    try:
        lines = _kafka_lines(source) if _is_url(source) else _file_lines(source)
        yield from read_log(lines, version("jobtide"))
    except LogError as error:
        raise InputError(f"{log_name(source)}: {error}") from None
    except OSError as error:
        raise InputError(f"{source}: {error.strerror}") from None


def _is_url(source: str) -> bool:
    return source.startswith("kafka://")


def _file_lines(path: str) -> Iterator[bytes]:
    with click.open_file(path, "rb") as file:
        for number, line in enumerate(iter(partial(file.readline, LINE_BYTES_MAX), b""), 1):
            if len(line) == LINE_BYTES_MAX:
                raise LogError(f"line {number}: longer than {LINE_BYTES_MAX // 2**20} MiB")
            yield line.removeprefix(codecs.BOM_UTF8)


def _kafka_lines(url: str) -> list[bytes]:
    from jobtide.controller.streams.recorder import read_kafka_log

    try:
        return asyncio.run(read_kafka_log(url))
    except ValueError as error:
        raise InputError(f"the log's URL: {error}") from None
    except ProblemError as error:
        raise RunError(error.problem.message) from None
