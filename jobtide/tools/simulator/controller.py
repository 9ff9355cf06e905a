"""One jobtide process in the simulation: the engine, its watches, its monitors and its requests."""

from collections.abc import Callable, Mapping
from functools import partial
from random import Random
from typing import Any, get_args

from jobtide.connectors.queues import Reporter
from jobtide.pipeline.commands import ClusterCommand, CreateJob, MeasureQueues
from jobtide.pipeline.engine import Engine
from jobtide.pipeline.events import Event
from jobtide.pipeline.events.cluster import (
    JobChanged,
    JobDeleted,
    Kind,
    Listed,
    PodChanged,
    PodDeleted,
    ScaledJobChanged,
)
from jobtide.pipeline.events.process import CommandEnded, Tick
from jobtide.pipeline.stage import Output
from jobtide.tools.simulator.agenda import Agenda
from jobtide.tools.simulator.broker import Queue, QueueMonitor
from jobtide.tools.simulator.cluster import Cluster, Record
from jobtide.tools.simulator.network import Network, Outcome, Watch

# By kind, and whether the object still exists.
_EVENTS: dict[tuple[Kind, bool], Callable[[float, Any], Event]] = {
    ("scaledjobs", True): ScaledJobChanged,
    ("jobs", True): JobChanged,
    ("jobs", False): JobDeleted,
    ("pods", True): PodChanged,
    ("pods", False): PodDeleted,
}


class Controller:
    def __init__(
        self,
        engine: Engine,
        agenda: Agenda,
        cluster: Cluster,
        queues: Mapping[str, Queue],
        *,
        tap: bool,
        network: Network,
        random: Random,
        on_step: Callable[[Event, Output], None],
    ) -> None:
        self.engine, self._agenda, self._cluster, self._queues = engine, agenda, cluster, queues
        self._tap, self._network, self._random, self._on_step = tap, network, random, on_step
        self.alive = True
        self._monitors: dict[str, QueueMonitor] = {}
        self._tick_at: float | None = None
        self.watches: dict[Kind, Watch[Any]] = {
            kind: Watch(agenda, self._hop_s, partial(cluster.listing, kind), partial(self._report, kind))
            for kind in get_args(Kind)
        }
        cluster.on_change = self._changed
        for kind, watch in self.watches.items():
            watch.relist()
            watch.then(partial(self._listed, kind))

    def kill(self) -> None:
        """Requests that are on their way still arrive."""
        self.alive = False
        for monitor in self._monitors.values():
            monitor.close()

    def resume_watch(self) -> None:
        self._network.stalled = None
        for watch in self.watches.values():
            watch.resume()

    def _changed(self, kind: Kind, record: Record, exists: bool) -> None:
        if kind == self._network.stalled:
            self.watches[kind].stall()
        self.watches[kind].send(record.uid, record, exists)

    def _hop_s(self) -> float:
        return self._network.hop_s(self._random)

    def _report(self, kind: Kind, record: object, exists: bool) -> None:
        self.emit(_EVENTS[kind, exists](self._agenda.now, record))

    def _listed(self, kind: Kind) -> None:
        self.emit(Listed(self._agenda.now, kind))

    def emit(self, event: Event) -> None:
        if not self.alive:
            return
        self._step(event)
        if self._network.repeats and self._random.random() < self._network.repeats:
            self._step(event)
        if isinstance(event, ScaledJobChanged):
            self._monitor_queues(event)
        wake = self.engine.next_wake
        if wake is not None and (self._tick_at is None or wake < self._tick_at):
            self._tick_at = wake
            self._agenda.at(wake, self._tick)

    def _tick(self) -> None:
        if self._tick_at is not None and self._tick_at <= self._agenda.now:
            self._tick_at = None
            self.emit(Tick(self._agenda.now))

    def _step(self, event: Event) -> None:
        output = self.engine.step(event)
        for command in output.commands:
            if isinstance(command, MeasureQueues):
                for monitor in self._monitors.values():
                    monitor.measure(closely=command.closely)
                self._answer(command, ("done", "", ""), 0.0)
            elif isinstance(command, ClusterCommand):
                self._send(command)
        self._on_step(event, output)

    def _send(self, command: ClusterCommand) -> None:
        network, delay_s = self._network, self._hop_s()
        if network.admission_max_s and isinstance(command, CreateJob):
            delay_s += network.admission_max_s * self._random.random()

        def fail(outcome: Outcome) -> Outcome:
            # After a refused retry the connector looks for the Job, and is refused that too.
            return ("unknown", *outcome[1:]) if isinstance(command, CreateJob) and command.retry else outcome

        def arrive() -> None:
            outcome = network.exchange(self._random, partial(self._cluster.execute, command), fail)
            self._answer(command, outcome, self._hop_s())

        self._agenda.after(delay_s, arrive)

    def _answer(self, command: ClusterCommand | MeasureQueues, outcome: Outcome, delay_s: float) -> None:
        agenda = self._agenda
        agenda.after(
            delay_s, lambda: self.emit(CommandEnded(agenda.now, command.scaled_job, command.id, *outcome))
        )

    def _monitor_queues(self, event: ScaledJobChanged) -> None:
        record = event.record
        wanted = {trigger.key: trigger.queue for trigger in record.rules.triggers}
        for key in [key for key in self._monitors if key not in wanted]:
            self._monitors.pop(key).close()
        for key, queue in wanted.items():
            if key not in self._monitors:
                reporter = Reporter(self.emit, lambda: self._agenda.now, record.namespace, record.uid, key)
                self._monitors[key] = QueueMonitor(self._agenda, self._queues[queue], reporter, tap=self._tap)
