"""One jobtide process in the simulation: the engine, and an unreliable network to the cluster."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from random import Random
from typing import get_args

from connectors.queues import Reporter
from jobtide.simulator.agenda import Agenda
from jobtide.simulator.broker import Queue, QueueMonitor
from jobtide.simulator.cluster import Cluster, Unsent
from pipeline.commands import ClusterCommand, MeasureQueues
from pipeline.engine import Engine
from pipeline.events import Event
from pipeline.events.cluster import Kind, Listed, ScaledJobChanged
from pipeline.events.process import CommandEnded, Result, Tick
from pipeline.stage import Output

_HOP_S = 0.003  # one way between jobtide and the API server


@dataclass(slots=True)
class Network:
    """How the way to the API server misbehaves. It may be changed while the simulation runs."""

    delay_max_s: float = 0.0  # for each watch event and command; a watch stays in order
    repeats: float = 0.0  # the share of events that come twice
    losses: float = 0.0  # the share of commands whose request or reply is lost
    stalled: Kind | None = None  # a watch that delivers nothing for now

    def hop_s(self, random: Random) -> float:
        return _HOP_S + self.delay_max_s * random.random() ** 4 if self.delay_max_s else _HOP_S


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
        self._watched_until: dict[Kind, float] = dict.fromkeys(get_args(Kind), 0.0)
        self._backlog: list[tuple[Kind, Unsent]] = []
        cluster.on_event = self._watch
        for kind, event in cluster.listing():
            self._watch(kind, event)
        for kind in get_args(Kind):
            self._watch(kind, partial(Listed, kind=kind))

    def kill(self) -> None:
        """Requests that are on their way still arrive."""
        self.alive = False
        for monitor in self._monitors.values():
            monitor.close()

    def resume_watch(self) -> None:
        backlog, self._backlog, self._network.stalled = self._backlog, [], None
        for kind, event in backlog:
            self._watch(kind, event)

    def _hop_s(self) -> float:
        return self._network.hop_s(self._random)

    def _watch(self, kind: Kind, event: Unsent) -> None:
        if kind == self._network.stalled:
            self._backlog.append((kind, event))
            return
        time = self._watched_until[kind] = max(self._watched_until[kind], self._agenda.now + self._hop_s())
        self._agenda.at(time, lambda: self.emit(event(self._agenda.now)))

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
        lost = bool(self._network.losses) and self._random.random() < self._network.losses

        def arrive() -> None:
            outcome: tuple[Result, str, str] = ("unknown", "Timeout", "no reply")
            if not lost:
                outcome = self._cluster.execute(command)
            elif self._random.random() < 0.5:
                self._cluster.execute(command)
            self._answer(command, outcome, self._hop_s())

        self._agenda.after(self._hop_s(), arrive)

    def _answer(
        self, command: ClusterCommand | MeasureQueues, outcome: tuple[Result, str, str], delay_s: float
    ) -> None:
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
