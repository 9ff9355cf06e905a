"""Nodes for a world's Jobs to run on, beside a small web service, under a ScaleDownPolicy."""

from random import Random

from jobtide.pipeline.events import Event
from jobtide.pipeline.events.cluster import PodChanged, PodDeleted
from jobtide.tools.simulator.node_cluster import NodeCluster
from jobtide.tools.simulator.node_link import NodeLink
from jobtide.tools.simulator.objects import node, pod, policy
from jobtide.tools.simulator.world import World

_WEB_REPLICAS = 3


class WorkerPool:
    def __init__(self, world: World, nodes: int) -> None:
        self._world, self._cluster = world, NodeCluster(world.agenda)
        self._cluster.add(
            *(node(f"node-{number + 1}", "8") for number in range(nodes)),
            *(pod(f"web-{number + 1}") for number in range(_WEB_REPLICAS)),
            policy(unneededTime="2m", minNodes=1, removal="DeleteNode"),
        )

    @property
    def size(self) -> int:
        return len(self._cluster.objects["Node"])

    def connect(self) -> None:
        NodeLink(self._world, self._cluster, Random(0))

    def follow(self, event: Event) -> None:
        """Each of the Jobs' pods takes a core for as long as it lives."""
        if isinstance(event, PodChanged | PodDeleted):
            name = f"{event.record.job}-pod"
            if isinstance(event, PodDeleted) or event.record.phase in ("Succeeded", "Failed"):
                self._cluster.delete("Pod", name)
            elif name not in self._cluster.pods:
                self._cluster.add(pod(name, owner=f"Job/{event.record.job}"))
