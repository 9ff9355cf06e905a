"""Scale-down's watches and writes in the simulation, over the same unreliable network as the Jobs'."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from random import Random

from connectors.kubernetes.nodes.kinds import CLUSTER_KINDS, POLICY_KIND
from connectors.kubernetes.nodes.reporter import KindReporter
from connectors.kubernetes.resources import Object
from jobtide.simulator.node_cluster import NodeCluster
from jobtide.simulator.world import World
from pipeline.events.nodes import NodeCommandEnded, SightChanged
from pipeline.node_commands import NodeCommand


class NodeLink:
    """For the world's present controller. Make another after a restart."""

    def __init__(self, world: World, cluster: NodeCluster, random: Random) -> None:
        self._agenda, self._network, self._cluster, self._random = (
            world.agenda,
            world.network,
            cluster,
            random,
        )
        self._emit = world.controller.emit
        self._reporters = {
            kind.resource.kind: KindReporter(kind, self._emit, lambda: self._agenda.now)
            for kind in (POLICY_KIND, *CLUSTER_KINDS)
        }
        self._watched_until: dict[str, float] = defaultdict(float)
        cluster.on_change, world.on_node_command = self._watch, self._send
        for kind, reporter in self._reporters.items():
            for manifest in cluster.objects[kind].values():
                reporter.changed(manifest)
        self._emit(SightChanged(self._agenda.now, ""))

    def stall(self, kind: str, duration_s: float) -> None:
        self._watched_until[kind] = self._agenda.now + duration_s

    def _watch(self, manifest: Object, exists: bool) -> None:
        kind = manifest["kind"]
        if reporter := self._reporters.get(kind):
            report: Callable[[], None] = partial(reporter.deleted, manifest["metadata"]["uid"], manifest)
            arrives_at = self._agenda.now + self._network.hop_s(self._random)
            self._watched_until[kind] = max(self._watched_until[kind], arrives_at)
            self._agenda.at(
                self._watched_until[kind], partial(reporter.changed, manifest) if exists else report
            )

    def _send(self, command: NodeCommand) -> None:
        agenda, network, random = self._agenda, self._network, self._random

        def arrive() -> None:
            lost = random.random() < network.losses
            outcome = NodeCommandEnded(0.0, command.subject, command.id, "unknown", "Timeout", "no reply")
            if not lost:
                outcome = self._cluster.execute(command)
            elif random.random() < 0.5:
                self._cluster.execute(command)
            agenda.after(network.hop_s(random), lambda: self._emit(replace(outcome, time=agenda.now)))

        agenda.after(network.hop_s(random), arrive)
