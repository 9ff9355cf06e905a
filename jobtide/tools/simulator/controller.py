"""One jobtide process in the simulation: the driver, its monitors, its watches and its requests."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, get_args

from jobtide.connectors.kubernetes.nodes.kinds import CLUSTER_KINDS, POLICY_KIND
from jobtide.connectors.kubernetes.resources import Object
from jobtide.connectors.queues import Reporter
from jobtide.controller.driver import Driver
from jobtide.pipeline.commands import Command, DispatchCommand, MeasureQueues
from jobtide.pipeline.engine import Engine
from jobtide.pipeline.events import Event
from jobtide.pipeline.events.cluster import Kind, Listed
from jobtide.pipeline.events.nodes import SightChanged
from jobtide.pipeline.events.process import CommandEnded
from jobtide.pipeline.node_commands import NodeCommand
from jobtide.pipeline.records.scaled_job import ScaledJobRecord
from jobtide.pipeline.stage import Output
from jobtide.tools.simulator.broker import QueueMonitor
from jobtide.tools.simulator.cluster import Change, Record

if TYPE_CHECKING:
    from jobtide.connectors.kubernetes.nodes.source import KindReporter
    from jobtide.tools.simulator.world import World

HOP_S = 0.003  # to the API server, or back


class Controller(Driver):
    def __init__(self, engine: Engine, world: "World") -> None:
        super().__init__(engine, world.agenda)
        self.compacts = False  # of an object's changes at one moment, a watch tells only the last
        self._world, self._agenda = world, world.agenda
        self._monitors: dict[str, dict[str, QueueMonitor]] = {}  # by ScaledJob, then trigger
        self._batches: dict[type, tuple[float, dict[str, tuple[Change, Record]]]] = {}  # by kind
        self._reporters: dict[str, KindReporter] = {}
        self.listeners.append(self._carry_out)
        for kind in get_args(Kind):
            self._watch(kind)

    def kill(self) -> None:
        """Requests that are on their way still arrive."""
        self.stopped = True
        for monitors in self._monitors.values():
            for monitor in monitors.values():
                monitor.close()
        for workload in self._world.workloads.values():
            if workload.dispatcher:
                workload.dispatcher.disconnect()

    def changed(self, change: Change, record: Record) -> None:
        began_at, batch = self._batches.get(type(record)) or (None, {})
        if began_at != self._agenda.now or not self.compacts:
            _, batch = self._batches[type(record)] = self._agenda.now, {}
            self._send(partial(self._report, batch.values()))
        batch[record.uid] = change, record

    def watch_nodes(self) -> None:
        # Not at the top, as it brings in the client library, which takes half a second.
        from jobtide.connectors.kubernetes.nodes.source import KindReporter

        for kind in (POLICY_KIND, *CLUSTER_KINDS):
            self._reporters[kind.resource.kind] = KindReporter(kind, self.emit, self._agenda)
        self._world.nodes.on_change = self._node_changed
        self._list_nodes()

    def _list_nodes(self) -> None:
        for kind in self._reporters:
            for manifest in self._world.nodes.objects[kind].values():
                self._node_changed(manifest, True)
        self._send(partial(self._tell, SightChanged, ""))

    def _node_changed(self, manifest: Object, exists: bool) -> None:
        if manifest["kind"] in self._reporters:
            self._send(partial(self._report_node, manifest, exists))

    def _report_node(self, manifest: Object, exists: bool) -> None:
        reporter = self._reporters[manifest["kind"]]
        if exists:
            reporter.changed(manifest)
        else:
            reporter.deleted(manifest["metadata"]["uid"], manifest)

    def _watch(self, kind: Kind) -> None:
        for workload in self._world.workloads.values():
            for change, record in workload.cluster.listing(kind):
                self.changed(change, record)
        self._send(partial(self._tell, Listed, kind))

    def _send(self, news: Callable[[], object]) -> None:
        self._agenda.at(self._agenda.now + HOP_S, news)

    def _tell(self, event: Callable[..., Event], *fields: object) -> None:
        self.emit(event(self._agenda.now, *fields))

    def _report(self, changes: Iterable[tuple[Change, Record]]) -> None:
        for change, record in changes:
            self.emit(change(self._agenda.now, record))
            if type(record) is ScaledJobRecord and not self.stopped:
                self._monitor_queues(record)

    def _carry_out(self, event: Event, output: Output) -> None:
        for command in output.commands:
            if isinstance(command, MeasureQueues):
                for monitor in self._monitors.get(command.scaled_job, {}).values():
                    monitor.measure(closely=command.closely)
                self._agenda.after(
                    0.0, partial(self._tell, CommandEnded, command.scaled_job, command.id, "done")
                )
            else:
                self._request(command)

    def _request(self, command: Command) -> None:
        self._agenda.after(HOP_S, lambda: self._agenda.after(HOP_S, self._execute(command)))

    def _execute(self, command: Command) -> Callable[[], None]:
        """Returns what delivers the reply."""
        if isinstance(command, NodeCommand):
            ended = self._world.nodes.execute(command)
            return lambda: self.emit(replace(ended, time=self._agenda.now))
        workload = self._world.workloads[command.scaled_job]
        if workload.dispatcher and isinstance(command, DispatchCommand):
            outcome = workload.dispatcher.execute(command, None if self.stopped else self.emit)
        else:
            outcome = workload.cluster.execute(command)
        return partial(self._tell, CommandEnded, command.scaled_job, command.id, *outcome)

    def _monitor_queues(self, record: ScaledJobRecord) -> None:
        workload, monitors = self._world.workloads[record.uid], self._monitors.setdefault(record.uid, {})
        wanted = {trigger.key: trigger.queue for trigger in record.rules.triggers}
        for key in [key for key in monitors if key not in wanted]:
            monitors.pop(key).close()
        for key, queue in wanted.items():
            if key not in monitors:
                reporter = Reporter(self.emit, self._agenda, record.namespace, record.uid, key)
                monitor = workload.monitor or QueueMonitor
                monitors[key] = monitor(self._agenda, workload.queues[queue], reporter, tap=workload.tap)
