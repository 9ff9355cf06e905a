"""An unreliable way between jobtide and the cluster."""

from dataclasses import dataclass
from functools import partial

from jobtide.connectors.kubernetes.errors import Outcome
from jobtide.pipeline.commands import CreateJob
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
from jobtide.tools.simulator import controller
from jobtide.tools.simulator.controller import HOP_S

# By kind, and whether the object still exists.
_EVENTS = {
    ("scaledjobs", True): ScaledJobChanged,
    ("jobs", True): JobChanged,
    ("jobs", False): JobDeleted,
    ("pods", True): PodChanged,
    ("pods", False): PodDeleted,
}
_MEANINGS = {change: meaning for meaning, change in _EVENTS.items()}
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

    def hop_s(self, random):
        return HOP_S + self.delay_max_s * random.random() ** 4 if self.delay_max_s else HOP_S

    def exchange(self, random, execute, fail):
        """What becomes of a request that has had its time to arrive."""
        if self.failure:
            return fail(self.failure)
        if not self.losses or random.random() >= self.losses:
            return execute()
        if random.random() < 0.5:
            execute()
        return fail(_NO_REPLY)


class Watch:
    """One kind's changes, late but in order."""

    def __init__(self, agenda, hop_s, listing, report):
        """`listing` is by UID, and `report` is told whether the item still exists."""
        self._agenda, self._hop_s, self._listing, self._report = agenda, hop_s, listing, report
        self._sent, self._backlog, self._arrives_at = {}, None, 0.0

    def relist(self):
        """Changes in between are never told, and what has gone is told as it was last seen."""
        self._backlog, present = None, self._listing()
        for uid in [uid for uid in self._sent if uid not in present]:
            self.send(uid, self._sent[uid], False)
        for uid, item in present.items():
            if self._sent.get(uid) != item:
                self.send(uid, item, True)

    def send(self, uid, item, exists):
        if self._backlog is not None:
            self._backlog.append((uid, item, exists))
            return
        self._sent[uid] = item
        if not exists:
            del self._sent[uid]
        self.then(partial(self._report, item, exists))

    def then(self, action):
        """Once all that was sent before has arrived."""
        self._arrives_at = max(self._arrives_at, self._agenda.now + self._hop_s())
        self._agenda.at(self._arrives_at, action)

    def stall(self):
        self._backlog = self._backlog or []

    def resume(self):
        backlog, self._backlog = self._backlog or [], None
        for change in backlog:
            self.send(*change)


class Controller(controller.Controller):
    def __init__(self, engine, world):
        self._network, self._hop_s = world.network, partial(world.network.hop_s, world.random)
        self.watches, self.node_watches = {}, {}
        self._behind = 0  # node watches that have yet to catch up
        super().__init__(engine, world)

    def emit(self, event):
        super().emit(event)
        if self._network.repeats and self._world.random.random() < self._network.repeats:
            super().emit(event)

    def resume_watch(self):
        self._network.stalled = None
        for watch in self.watches.values():
            watch.resume()

    def changed(self, change, record):
        kind, exists = _MEANINGS[change]
        if kind == self._network.stalled:
            self.watches[kind].stall()
        self.watches[kind].send(record.uid, record, exists)

    def reconnect_nodes(self, *, expired):
        """Watches that have `expired` can't go on from where they were."""
        self._behind += len(self.node_watches)
        for watch in self.node_watches.values():
            (watch.relist if expired else watch.resume)()
            watch.then(self._caught_up)

    def _caught_up(self):
        self._behind -= 1
        if not self._behind:
            self._tell(SightChanged, "")

    def _watch(self, kind):
        def listing():
            workloads = self._world.workloads.values()
            return {record.uid: record for each in workloads for _, record in each.cluster.listing(kind)}

        def report(record, exists):
            self._report([(_EVENTS[kind, exists], record)])

        watch = self.watches[kind] = Watch(self._agenda, self._hop_s, listing, report)
        watch.relist()
        watch.then(partial(self._tell, Listed, kind))

    def _list_nodes(self):
        for kind in self._reporters:
            listing = partial(self._world.nodes.listing, kind)
            self.node_watches[kind] = Watch(self._agenda, self._hop_s, listing, self._report_node)
        self.reconnect_nodes(expired=True)

    def _node_changed(self, manifest, exists):
        if watch := self.node_watches.get(manifest["kind"]):
            watch.send(manifest["metadata"]["uid"], manifest, exists)

    def _request(self, command):
        delay_s = self._hop_s()
        if self._network.admission_max_s and isinstance(command, CreateJob):
            delay_s += self._network.admission_max_s * self._world.random.random()
        self._agenda.after(delay_s, partial(self._arrive, command))

    def _arrive(self, command):
        execute, fail = partial(self._execute, command), partial(self._fail, command)
        reply = self._network.exchange(self._world.random, execute, fail)
        self._agenda.after(self._hop_s(), reply)

    def _fail(self, command, failure):
        if isinstance(command, NodeCommand):
            return partial(self._tell, NodeCommandEnded, command.subject, command.id, *failure)
        # After a refused retry the connector looks for the Job, and is refused that too.
        if isinstance(command, CreateJob) and command.retry:
            failure = ("unknown", *failure[1:])
        return partial(self._tell, CommandEnded, command.scaled_job, command.id, *failure)
