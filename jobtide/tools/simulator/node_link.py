"""Scale-down's watches and writes in the simulation, over the same unreliable network as the Jobs'."""

from dataclasses import replace
from functools import partial
from random import Random

from jobtide.connectors.kubernetes.nodes.kinds import CLUSTER_KINDS, POLICY_KIND
from jobtide.connectors.kubernetes.nodes.reporter import KindReporter
from jobtide.connectors.kubernetes.resources import Object
from jobtide.pipeline.events.nodes import NodeCommandEnded, SightChanged
from jobtide.pipeline.node_commands import NodeCommand
from jobtide.tools.simulator.network import Outcome, Watch
from jobtide.tools.simulator.node_cluster import NodeCluster
from jobtide.tools.simulator.world import World


class NodeLink:
    """For the world's present controller. Make another after a restart."""

    def __init__(self, world: World, cluster: NodeCluster, random: Random) -> None:
        self._agenda, self._network = world.agenda, world.network
        self._cluster, self._random, self._emit = cluster, random, world.controller.emit
        self._hop_s = partial(world.network.hop_s, random)
        self.watches: dict[str, Watch[Object]] = {}
        for kind in (POLICY_KIND, *CLUSTER_KINDS):
            name, reporter = kind.resource.kind, KindReporter(kind, self._emit, lambda: self._agenda.now)
            listing, report = partial(self._listing, name), partial(_report, reporter)
            self.watches[name] = Watch(self._agenda, self._hop_s, listing, report)
        cluster.on_change, world.on_node_command = self._changed, self._send
        self._awaited = 0  # watches that have yet to catch up
        self.reconnect(expired=True)

    def stall(self, kind: str, duration_s: float) -> None:
        """Without a word."""
        self.watches[kind].stall()
        self._agenda.after(duration_s, self.watches[kind].resume)

    def disconnect(self, why: str) -> None:
        for watch in self.watches.values():
            watch.stall()
        self._emit(SightChanged(self._agenda.now, why))

    def reconnect(self, *, expired: bool) -> None:
        """Watches that have `expired` can't go on from where they were."""
        self._awaited += len(self.watches)
        for watch in self.watches.values():
            (watch.relist if expired else watch.resume)()
            watch.then(self._caught_up)

    def _caught_up(self) -> None:
        self._awaited -= 1
        if not self._awaited:
            self._emit(SightChanged(self._agenda.now, ""))

    def _listing(self, kind: str) -> dict[str, Object]:
        return {each["metadata"]["uid"]: each for each in self._cluster.objects[kind].values()}

    def _changed(self, manifest: Object, exists: bool) -> None:
        if watch := self.watches.get(manifest["kind"]):
            watch.send(manifest["metadata"]["uid"], manifest, exists)

    def _send(self, command: NodeCommand) -> None:
        agenda = self._agenda

        def fail(outcome: Outcome) -> NodeCommandEnded:
            return NodeCommandEnded(0.0, command.subject, command.id, *outcome)

        def arrive() -> None:
            ended = self._network.exchange(self._random, partial(self._cluster.execute, command), fail)
            agenda.after(self._hop_s(), lambda: self._emit(replace(ended, time=agenda.now)))

        agenda.after(self._hop_s(), arrive)


def _report(reporter: KindReporter, manifest: Object, exists: bool) -> None:
    if exists:
        reporter.changed(manifest)
    else:
        reporter.deleted(manifest["metadata"]["uid"], manifest)
