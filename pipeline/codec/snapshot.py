"""The store as JSON, in two parts.

`facts` is what had been heard from outside, and every later release reads it. `private` is all the rest, as
the store happens to hold it. Only the release that wrote it reads that, so its fields can change freely;
another takes up the facts as a process does after a restart.
"""

from collections import OrderedDict
from collections.abc import Iterator
from copy import copy
from dataclasses import dataclass, field, fields, is_dataclass
from functools import cache
from typing import Any

import orjson
from pydantic import TypeAdapter

from jobtide.pipeline.events import Event
from jobtide.pipeline.events.cluster import JobChanged, PodChanged, ScaledJobChanged
from jobtide.pipeline.events.nodes import PolicyChanged, SightChanged
from jobtide.pipeline.events.queues import QueueRead, Reading
from jobtide.pipeline.records.nodes.facts import Cluster
from jobtide.pipeline.records.scaled_job import ScaledJobRecord
from jobtide.pipeline.records.workload import JobRecord, PodRecord
from jobtide.pipeline.store.parts import Parts
from jobtide.pipeline.store.reduce import REDUCERS
from jobtide.pipeline.store.store import Store


@dataclass(frozen=True, slots=True)
class Process:
    run: str
    now: float
    commands: int  # given out so far
    decisions: int
    unlisted: list[str]
    pod_watch: bool
    blind: str  # why scale-down can't see the cluster


@dataclass(frozen=True, slots=True)
class TriggerReading:
    scaled_job: str
    trigger: str
    reading: Reading


@dataclass(frozen=True, slots=True)
class KnownFacts:
    """Part of the log's format: no field is renamed or removed, and a new one has a default."""

    process: Process
    scaled_jobs: list[ScaledJobRecord] = field(default_factory=list)
    jobs: list[JobRecord] = field(default_factory=list)
    pods: list[PodRecord] = field(default_factory=list)
    readings: list[TriggerReading] = field(default_factory=list)
    cluster: Cluster = field(default_factory=Cluster)


def dump_in_pieces(store: Store) -> Iterator[bytes]:
    """The store as it is at this call. The facts, which can be huge, are encoded when asked for."""
    hollow = copy(store)
    hollow.scale_down = copy(store.scale_down)
    hollow.scale_down.cluster = Cluster()
    return _join(_facts_of(store), _dump(hollow))


def _join(facts: KnownFacts, private: bytes) -> Iterator[bytes]:
    yield b'{"facts":'
    yield from _pieces(facts)
    yield b',"private":%s}' % private


def _facts_of(store: Store) -> KnownFacts:
    states = store.scaled_jobs.values()
    jobs = [job for state in states for job in state.jobs.values()]
    counts = (store.commands, store.decisions)
    return KnownFacts(
        Process(store.run, store.now, *counts, [*store.unlisted], store.pod_watch, store.scale_down.blind),
        [state.record for state in states if state.record],
        [job.record for job in jobs if job.record],
        [pod for pods in (*(job.pods for job in jobs), *store.strays.values()) for pod in pods.values()],
        [
            TriggerReading(uid, key, trigger.reading)
            for uid, state in store.scaled_jobs.items()
            for key, trigger in state.triggers.items()
            if trigger.reading
        ],
        store.scale_down.cluster.view(),
    )


def _pieces(value: Any) -> Iterator[bytes]:
    """Of tables, or a dataclass that holds them: a piece for each row."""
    if is_dataclass(value):
        for index, each in enumerate(fields(value)):
            yield b'%s"%s":' % (b"," if index else b"{", each.name.encode())
            yield from _pieces(getattr(value, each.name))
        yield b"}"
    elif value and isinstance(value, dict):
        yield from (b"%c%s" % (b",{"[not i], _dump({key: value[key]})[1:-1]) for i, key in enumerate(value))
        yield b"}"
    elif value and isinstance(value, list):
        yield from (b"%c%s" % (b",["[not i], _dump(row)) for i, row in enumerate(value))
        yield b"]"
    else:
        yield _dump(value)


def _dump(value: object) -> bytes:
    return orjson.dumps(value, _as_dict, orjson.OPT_NON_STR_KEYS | orjson.OPT_PASSTHROUGH_SUBCLASS)


def _as_dict(value: object) -> object:
    # Left alone, orjson writes an OrderedDict in the order of insertion and not in its own.
    if isinstance(value, OrderedDict):
        return dict(value.items())
    if isinstance(value, Parts):
        return value.by_name()
    raise TypeError(f"the store can't hold a {type(value).__name__}")


def load_store(snapshot: dict[str, Any]) -> Store:
    """Of a snapshot by this release."""
    store: Store = adapter(Store).validate_python(snapshot["private"])
    store.scale_down.cluster = adapter(Cluster).validate_python(snapshot["facts"]["cluster"])
    return store


def rebuild_store(snapshot: dict[str, Any]) -> Store:
    """Of a snapshot by any release."""
    facts: KnownFacts = adapter(KnownFacts).validate_python(snapshot["facts"])
    process, now = facts.process, facts.process.now
    store = Store(process.run, now, process.unlisted, pod_watch=process.pod_watch)
    store.commands, store.decisions = process.commands, process.decisions
    policies, facts.cluster.policies = facts.cluster.policies, {}
    store.scale_down.cluster = facts.cluster
    events: list[Event] = [
        *(ScaledJobChanged(now, each) for each in facts.scaled_jobs),
        *(JobChanged(now, each) for each in facts.jobs),
        *(PodChanged(now, each) for each in facts.pods),
        *(QueueRead(now, each.scaled_job, each.trigger, each.reading) for each in facts.readings),
        *(PolicyChanged(now, each) for each in policies.values()),
        *([SightChanged(now, process.blind)] if policies else []),
    ]
    for event in events:
        for uid in REDUCERS[type(event)](store, event):
            if store.scaled_jobs[uid].wake_at is None:
                store.wake(uid, now)
    return store


@cache
def adapter(kind: type) -> TypeAdapter[Any]:
    return TypeAdapter(kind)
