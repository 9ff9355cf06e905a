"""One jobtide process in the simulation: the driver, its monitors, and its unreliable way to the cluster."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from random import Random
from typing import TYPE_CHECKING, Any, Generic, TypeVar, get_args

from jobtide.connectors.kubernetes.errors import Outcome
from jobtide.connectors.kubernetes.nodes.kinds import CLUSTER_KINDS, POLICY_KIND
from jobtide.connectors.kubernetes.resources import Object
from jobtide.connectors.queues import Reporter
from jobtide.controller.driver import Driver
from jobtide.pipeline.commands import Command, CreateJob, DispatchCommand, MeasureQueues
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
from jobtide.pipeline.events.nodes import NodeCommandEnded, SightChanged
from jobtide.pipeline.events.process import CommandEnded
from jobtide.pipeline.node_commands import NodeCommand
from jobtide.pipeline.records.scaled_job import ScaledJobRecord
from jobtide.pipeline.stage import Output
from jobtide.tools.simulator.agenda import Agenda
from jobtide.tools.simulator.broker import QueueMonitor
from jobtide.tools.simulator.cluster import Record

if TYPE_CHECKING:
    from jobtide.connectors.kubernetes.nodes.source import KindReporter
    from jobtide.tools.simulator.world import World

# By kind, and whether the object still exists.
_EVENTS: dict[tuple[Kind, bool], Callable[[float, Any], Event]] = {
    ("scaledjobs", True): ScaledJobChanged,
    ("jobs", True): JobChanged,
    ("jobs", False): JobDeleted,
    ("pods", True): PodChanged,
    ("pods", False): PodDeleted,
}


class Controller(Driver):
    def __init__(self, engine: Engine, world: "World") -> None:
        super().__init__(engine, world.agenda)
        self._world, self._agenda, self._network = world, world.agenda, world.network
        self._hop_s = partial(world.network.hop_s, world.random)
        self._monitors: dict[str, dict[str, QueueMonitor]] = {}  # by ScaledJob, then trigger
        self.listeners.append(self._carry_out)
        self.watches: dict[Kind, Watch[Any]] = {}
        for kind in get_args(Kind):
            watch = Watch(
                self._agenda, self._hop_s, partial(self._listing, kind), partial(self._report, kind)
            )
            self.watches[kind] = watch
            watch.relist()
            watch.then(partial(self._tell, Listed, kind))
        self.node_watches: dict[str, Watch[Object]] = {}
        self._behind = 0  # those of them that have yet to catch up

    def kill(self) -> None:
        """Requests that are on their way still arrive."""
        self.stopped = True
        for monitors in self._monitors.values():
            for monitor in monitors.values():
                monitor.close()
        for workload in self._world.workloads.values():
            if workload.dispatcher:
                workload.dispatcher.disconnect()

    def emit(self, event: Event) -> None:
        Driver.emit(self, event)
        if self._network.repeats and self._world.random.random() < self._network.repeats:
            Driver.emit(self, event)

    def resume_watch(self) -> None:
        self._network.stalled = None
        for watch in self.watches.values():
            watch.resume()

    def changed(self, kind: Kind, record: Record, exists: bool) -> None:
        watch = self.watches[kind]
        if kind == self._network.stalled:
            watch.stall()
        (watch.send_compacted if self._network.compacts else watch.send)(record.uid, record, exists)

    def watch_nodes(self) -> None:
        # Not at the top, as it brings in the client library, which takes half a second.
        from jobtide.connectors.kubernetes.nodes.source import KindReporter

        for kind in (POLICY_KIND, *CLUSTER_KINDS):
            name, report = kind.resource.kind, partial(_report, KindReporter(kind, self.emit, self._agenda))
            listing = partial(self._world.nodes.listing, name)
            self.node_watches[name] = Watch(self._agenda, self._hop_s, listing, report)
        self._world.nodes.on_change = self._node_changed
        self.reconnect_nodes(expired=True)

    def reconnect_nodes(self, *, expired: bool) -> None:
        """Watches that have `expired` can't go on from where they were."""
        self._behind += len(self.node_watches)
        for watch in self.node_watches.values():
            (watch.relist if expired else watch.resume)()
            watch.then(self._caught_up)

    def _caught_up(self) -> None:
        self._behind -= 1
        if not self._behind:
            self._tell(SightChanged, "")

    def _node_changed(self, manifest: Object, exists: bool) -> None:
        if watch := self.node_watches.get(manifest["kind"]):
            watch.send(manifest["metadata"]["uid"], manifest, exists)

    def _listing(self, kind: Kind) -> dict[str, Record]:
        workloads = self._world.workloads.values()
        return {uid: record for each in workloads for uid, record in each.cluster.listing(kind).items()}

    def _tell(self, event: Callable[..., Event], *fields: object) -> None:
        self.emit(event(self._agenda.now, *fields))

    def _report(self, kind: Kind, record: Record, exists: bool) -> None:
        self.emit(_EVENTS[kind, exists](self._agenda.now, record))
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
                continue
            delay_s = self._hop_s()
            if self._network.admission_max_s and isinstance(command, CreateJob):
                delay_s += self._network.admission_max_s * self._world.random.random()
            self._agenda.after(delay_s, partial(self._arrive, command))

    def _arrive(self, command: Command) -> None:
        world, agenda = self._world, self._agenda
        if isinstance(command, NodeCommand):
            ended = self._network.exchange(
                world.random,
                partial(world.nodes.execute, command),
                lambda failure: NodeCommandEnded(0.0, command.subject, command.id, *failure),
            )
            agenda.after(self._hop_s(), lambda: self.emit(replace(ended, time=agenda.now)))
            return
        # After a refused retry the connector looks for the Job, and is refused that too.
        is_retry = isinstance(command, CreateJob) and command.retry
        workload = world.workloads[command.scaled_job]
        execute = partial(workload.cluster.execute, command)
        if workload.dispatcher and isinstance(command, DispatchCommand):
            execute = partial(workload.dispatcher.execute, command, None if self.stopped else self.emit)
        outcome = self._network.exchange(
            world.random,
            execute,
            lambda failure: Outcome("unknown", *failure[1:]) if is_retry else failure,
        )
        agenda.after(
            self._hop_s(), partial(self._tell, CommandEnded, command.scaled_job, command.id, *outcome)
        )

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


def _report(reporter: "KindReporter", manifest: Object, exists: bool) -> None:
    if exists:
        reporter.changed(manifest)
    else:
        reporter.deleted(manifest["metadata"]["uid"], manifest)


Item = TypeVar("Item")
Reply = TypeVar("Reply")

_HOP_S = 0.003  # one way
_NO_REPLY = Outcome("unknown", "Timeout", "no reply")


@dataclass(slots=True)
class Network:
    """How it misbehaves. It may be changed while the simulation runs."""

    delay_max_s: float = 0.0  # for each watch event and command; a watch stays in order
    repeats: float = 0.0  # the share of events that come twice
    losses: float = 0.0  # the share of commands whose request or reply is lost
    stalled: Kind | None = None  # a watch that tells of no change until `Controller.resume_watch`
    admission_max_s: float = 0.0  # that a create spends in a webhook, whoever still waits for it
    failure: Outcome | None = None  # of every command, and none takes effect
    compacts: bool = False  # of an object's changes at one moment, a watch tells only the last

    def hop_s(self, random: Random) -> float:
        return _HOP_S + self.delay_max_s * random.random() ** 4 if self.delay_max_s else _HOP_S

    def exchange(
        self, random: Random, execute: Callable[[], Reply], fail: Callable[[Outcome], Reply]
    ) -> Reply:
        """What becomes of a request that has had its time to arrive."""
        if self.failure:
            return fail(self.failure)
        if not self.losses or random.random() >= self.losses:
            return execute()
        if random.random() < 0.5:
            execute()
        return fail(_NO_REPLY)


class Watch(Generic[Item]):
    """One kind's changes, late but in order."""

    def __init__(
        self,
        agenda: Agenda,
        hop_s: Callable[[], float],
        listing: Callable[[], Mapping[str, Item]],
        report: Callable[[Item, bool], None],
    ) -> None:
        """`listing` is by UID, and `report` is told whether the item still exists."""
        self._agenda, self._hop_s, self._listing, self._report = agenda, hop_s, listing, report
        self._sent: dict[str, Item] = {}
        self._backlog: list[tuple[str, Item, bool]] | None = None
        self._arrives_at = 0.0
        self._batch: dict[str, tuple[Item, bool]] = {}
        self._batch_at = 0.0

    def relist(self) -> None:
        """Changes in between are never told, and what has gone is told as it was last seen."""
        self._backlog, present = None, self._listing()
        for uid in [uid for uid in self._sent if uid not in present]:
            self.send(uid, self._sent[uid], False)
        for uid, item in present.items():
            if self._sent.get(uid) != item:
                self.send(uid, item, True)

    def send(self, uid: str, item: Item, exists: bool) -> None:
        if self._backlog is not None:
            self._backlog.append((uid, item, exists))
            return
        self._sent[uid] = item
        if not exists:
            del self._sent[uid]
        self.then(partial(self._report, item, exists))

    def send_compacted(self, uid: str, item: Item, exists: bool) -> None:
        """For a watch that never breaks."""
        if self._batch_at != self._agenda.now:
            self._batch, self._batch_at = {}, self._agenda.now
            self.then(partial(self._report_all, self._batch))
        self._batch[uid] = item, exists

    def _report_all(self, batch: dict[str, tuple[Item, bool]]) -> None:
        for item, exists in batch.values():
            self._report(item, exists)

    def then(self, action: Callable[[], None]) -> None:
        """Once all that was sent before has arrived."""
        self._arrives_at = max(self._arrives_at, self._agenda.now + self._hop_s())
        self._agenda.at(self._arrives_at, action)

    def stall(self) -> None:
        self._backlog = self._backlog or []

    def resume(self) -> None:
        backlog, self._backlog = self._backlog or [], None
        for change in backlog:
            self.send(*change)
