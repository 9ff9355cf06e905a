"""Prometheus metrics. An event that leads to nothing costs one count and one look-up."""

import asyncio
import time
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from importlib.metadata import version
from typing import Any

from prometheus_client import CollectorRegistry, Histogram, ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, InfoMetricFamily, Metric
from prometheus_client.registry import Collector

from jobtide.pipeline.commands import Command, CreateJob, DispatchMessage
from jobtide.pipeline.events import Clock, Event
from jobtide.pipeline.events.nodes import NodeCommandEnded
from jobtide.pipeline.events.process import CommandEnded
from jobtide.pipeline.events.queues import QueueFailed
from jobtide.pipeline.node_commands import DeleteNode, EvictPods, MarkNode
from jobtide.pipeline.stage import Output
from jobtide.pipeline.store.store import Store
from jobtide.views.metrics.gauges import scale_down_metrics, scaled_job_metrics

_DECIDING_S = (0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.1, 0.25, 1)
_CREATING_S = (0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60)


class Metrics(Collector):
    def __init__(self, store: Store, clock: Clock = time.time) -> None:
        """`clock` is the one that gives events their time."""
        self._store, self._clock, self._version = store, clock, version("jobtide")
        self._events: Counter[type] = Counter()
        self._outcomes: Counter[str] = Counter(done=0, refused=0, unknown=0)
        self._decisions: Counter[tuple[str, str]] = Counter()
        self._command_errors: Counter[tuple[str, str, str]] = Counter()
        self._trigger_errors: Counter[tuple[str, str]] = Counter()
        self._drains: Counter[str] = Counter(released=0, deleted=0, reopened=0)
        self._evictions: Counter[str] = Counter(done=0, refused=0)
        # Commands that await their outcome, with the time of the event that led to a live decision.
        self._sent: dict[int, tuple[Command, float | None]] = {}
        self._notes: dict[type, Callable[[Any], None]] = {
            CommandEnded: self._command_ended,
            NodeCommandEnded: self._node_command_ended,
            QueueFailed: self._queue_failed,
        }
        registry = self.registry = CollectorRegistry()
        self._deciding = Histogram(
            "jobtide_decision_latency_seconds",
            "From an event to the decisions that it led to.",
            buckets=_DECIDING_S,
            registry=registry,
        )
        self._creating = Histogram(
            "jobtide_create_latency_seconds",
            "From an event to the API server's word that its Job exists.",
            buckets=_CREATING_S,
            registry=registry,
        )
        registry.register(self)
        ProcessCollector(registry=registry)

    def __call__(self, event: Event, output: Output) -> None:
        kind = type(event)
        self._events[kind] += 1
        if kind in self._notes:
            self._notes[kind](event)
        since = None
        if output.decisions:
            self._deciding.observe(max(self._clock() - event.time, 0.0))
            for decision in output.decisions:
                self._decisions[decision.type, decision.data["reason"]] += 1
                if decision.mode == "live":
                    since = event.time
        for command in output.commands:
            self._sent[command.id] = (command, since)

    def _ended(self, event: CommandEnded | NodeCommandEnded) -> tuple[Command | None, float | None]:
        command, since = self._sent.pop(event.command, (None, None))
        if command and event.result != "done":
            self._command_errors[type(command).__name__, event.result, event.reason] += 1
        return command, since

    def _command_ended(self, event: CommandEnded) -> None:
        self._outcomes[event.result] += 1
        command, since = self._ended(event)
        if since is not None and event.result == "done" and isinstance(command, CreateJob | DispatchMessage):
            self._creating.observe(event.time - since)

    def _node_command_ended(self, event: NodeCommandEnded) -> None:
        match self._ended(event)[0], event.result:
            case EvictPods(), result:
                self._evictions.update(done=event.evicted, refused=result == "refused")
            case DeleteNode(), "done":
                self._drains["deleted"] += 1
            case MarkNode(before=before, after=after), "done" if before.drain:
                if after.drain is None:
                    self._drains["reopened"] += 1
                elif after.drain.phase == "released" != before.drain.phase:
                    self._drains["released"] += 1

    def _queue_failed(self, event: QueueFailed) -> None:
        state = self._store.scaled_jobs.get(event.scaled_job)
        for trigger in state.record.rules.triggers if state and state.record else ():
            if trigger.key == event.trigger:
                self._trigger_errors[trigger.type, event.problem.reason] += 1

    def collect(self) -> Iterator[Metric]:
        yield InfoMetricFamily("jobtide_build", "The running release.", value={"version": self._version})
        yield GaugeMetricFamily("jobtide_tasks", "Tasks on the event loop.", value=len(asyncio.all_tasks()))
        events = {kind.__name__: count for kind, count in self._events.items()}
        yield _counter("events", "Events that the engine took.", events, "kind")
        yield _counter("commands", "Commands, by outcome.", self._outcomes, "result")
        yield _counter("decisions", "Decisions made.", self._decisions, "type", "reason")
        errors = self._command_errors
        yield _counter("command_errors", "Commands that failed.", errors, "command", "result", "reason")
        yield _counter("trigger_errors", "Times a trigger failed.", self._trigger_errors, "type", "reason")
        yield _counter("drains", "Drains that ended.", self._drains, "outcome")
        yield _counter("evictions", "Evictions of pods.", self._evictions, "result")
        yield from scaled_job_metrics(self._store)
        yield from scale_down_metrics(self._store.scale_down)


def _counter(name: str, help: str, counts: Mapping[Any, int], *labels: str) -> Metric:
    """With several labels, a key of `counts` is a tuple."""
    family = CounterMetricFamily(f"jobtide_{name}", help, labels=labels)
    for key, count in counts.items():
        family.add_metric(key if len(labels) > 1 else [key], count)
    return family


@dataclass(frozen=True, slots=True)
class _Piece(Collector):
    family: Metric

    def collect(self) -> list[Metric]:
        return [self.family]


class Exposition:
    """The answer to a scrape. A large family comes in pieces, and events are served between them."""

    def __init__(self, registry: CollectorRegistry) -> None:
        self._registry = registry
        self._lines: dict[tuple[object, ...], bytes] = {}  # of the last scrape, by all that they say

    async def render(self) -> bytes:
        """Writing a sample takes longer than collecting it, so only those that have changed are written."""
        parts: list[bytes] = []
        lines: dict[tuple[object, ...], bytes] = {}
        previous, before = "", self._lines
        for family in self._registry.collect():
            samples = {(each.name, each.value, *each.labels.values()): each for each in family.samples}
            fresh = [key for key in samples if key not in before]
            family.samples = [samples[key] for key in fresh]
            help, type, *written = generate_latest(_Piece(family)).split(b"\n")[:-1]
            parts += () if family.name == previous else (help, type)
            if len(written) == len(fresh):
                new = dict(zip(fresh, written, strict=True))
                written = [before.get(key) or new[key] for key in samples]
                lines.update(zip(samples, written, strict=True))
            parts += written  # with `_created`, which gets a heading of its own, none is kept for next time
            previous = family.name
            await asyncio.sleep(0)
        self._lines = lines
        return b"\n".join([*parts, b""])
