"""One engine for many simulated ScaledJobs and their nodes, over a network that never fails."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from random import Random
from typing import Any, get_args

from jobtide.connectors.kubernetes.nodes.kinds import CLUSTER_KINDS, POLICY_KIND
from jobtide.connectors.kubernetes.nodes.reporter import KindReporter
from jobtide.connectors.kubernetes.resources import Object
from jobtide.connectors.queues import Reporter
from jobtide.pipeline.commands import ClusterCommand, Command, MeasureQueues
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
from jobtide.pipeline.events.nodes import SightChanged
from jobtide.pipeline.events.process import CommandEnded, Tick
from jobtide.pipeline.node_commands import NodeCommand
from jobtide.pipeline.records.workload import JobRecord, PodRecord
from jobtide.pipeline.stage import Output
from jobtide.strategies.jobs import job_stages
from jobtide.strategies.nodes import node_stages
from jobtide.tools.simulator.agenda import Agenda
from jobtide.tools.simulator.broker import Queue, QueueMonitor
from jobtide.tools.simulator.cluster import Cluster, Record
from jobtide.tools.simulator.node_cluster import NodeCluster
from jobtide.tools.simulator.workers import Autopilot, Kubelet, WorkerModel

_HOP_S = 0.003


class SharedController:
    def __init__(self, start: float) -> None:
        self.agenda = Agenda()
        self.agenda.now = round(start, 6)
        self.engine = Engine(job_stages(), node_stages=node_stages())
        self.nodes = NodeCluster(self.agenda)
        self.listeners: list[Callable[[Event, Output], None]] = []
        self._scaled_jobs: dict[str, tuple[Cluster, QueueMonitor]] = {}  # by UID
        self._tick_at: float | None = None
        self._random = Random(0)
        self._reporters = {
            kind.resource.kind: KindReporter(kind, self._emit, self.clock)
            for kind in (POLICY_KIND, *CLUSTER_KINDS)
        }
        self.nodes.on_change = lambda *change: self.agenda.after(_HOP_S, partial(self._report, *change))
        for listed in get_args(Kind):
            self._deliver(partial(Listed, kind=listed))
        self._deliver(lambda now: SightChanged(now, ""))

    def clock(self) -> float:
        return self.agenda.now

    def add(self, manifest: dict[str, Any], worker: WorkerModel) -> Queue:
        """A ScaledJob with a UID and one trigger. Returns the trigger's queue."""
        agenda = self.agenda
        cluster, queue = Cluster(agenda, manifest), Queue(agenda)
        Autopilot(agenda, cluster, Kubelet(agenda, cluster, worker), [queue], self._random)
        cluster.on_change = self._watch
        record = cluster.scaled_job
        self._emit(ScaledJobChanged(agenda.now, record))
        (trigger,) = record.rules.triggers
        reporter = Reporter(self._emit, self.clock, record.namespace, record.uid, trigger.key)
        self._scaled_jobs[record.uid] = cluster, QueueMonitor(agenda, queue, reporter, tap=True)
        return queue

    def _watch(self, kind: Kind, record: Record, exists: bool) -> None:
        if isinstance(record, JobRecord):
            self._deliver(partial(JobChanged if exists else JobDeleted, record=record))
        elif isinstance(record, PodRecord):
            self._deliver(partial(PodChanged if exists else PodDeleted, record=record))

    def _report(self, manifest: Object, exists: bool) -> None:
        reporter = self._reporters.get(manifest["kind"])
        if reporter and exists:
            reporter.changed(manifest)
        elif reporter:
            reporter.deleted(manifest["metadata"]["uid"], manifest)

    def _deliver(self, event: Callable[[float], Event]) -> None:
        self.agenda.after(_HOP_S, lambda: self._emit(event(self.agenda.now)))

    def _emit(self, event: Event) -> None:
        output = self.engine.step(event)
        for command in output.commands:
            self.agenda.after(_HOP_S, partial(self._execute, command))
        for listener in self.listeners:
            listener(event, output)
        wake = self.engine.next_wake
        if wake is not None and (self._tick_at is None or wake < self._tick_at):
            self._tick_at = wake
            self.agenda.at(wake, partial(self._tick, wake))

    def _tick(self, wake: float) -> None:
        if wake == self._tick_at:
            self._tick_at = None
            self._emit(Tick(self.agenda.now))

    def _execute(self, command: Command) -> None:
        if isinstance(command, NodeCommand):
            ended = self.nodes.execute(command)
            self._deliver(lambda now: replace(ended, time=now))
        elif isinstance(command, MeasureQueues):
            self._scaled_jobs[command.scaled_job][1].measure(closely=command.closely)
            self._deliver(lambda now: CommandEnded(now, command.scaled_job, command.id, "done"))
        elif isinstance(command, ClusterCommand):
            outcome = self._scaled_jobs[command.scaled_job][0].execute(command)
            self._deliver(lambda now: CommandEnded(now, command.scaled_job, command.id, *outcome))
