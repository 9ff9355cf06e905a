"""An API server with nodes, a scheduler that minds CPU and cordons, and pods that are replaced."""

from collections import defaultdict
from collections.abc import Callable
from functools import partial
from itertools import count

from jobtide.connectors.kubernetes.nodes.decode.nodes import decode_node, marking_patch
from jobtide.connectors.kubernetes.nodes.decode.pods import decode_cluster_pod
from jobtide.connectors.kubernetes.resources import Object
from jobtide.controller.pretend import PretendNodes
from jobtide.pipeline.events.nodes import NodeCommandEnded
from jobtide.pipeline.node_commands import DeleteNode, MarkNode, NodeCommand, WritePolicyStatus
from jobtide.pipeline.records.nodes.pod import Pod
from jobtide.strategies.conditions import timestamp
from jobtide.tools.simulator.agenda import Agenda
from jobtide.tools.simulator.objects import named

_BINDING_S = 0.05
_GRACE_S = 2


def _merged(manifest: Object, patch: Object) -> Object:
    merged = manifest | patch
    for key, value in patch.items():
        if value is None:
            del merged[key]
        elif isinstance(value, dict):
            merged[key] = _merged(manifest.get(key) or {}, value)
    return merged


class NodeCluster(PretendNodes):
    """Names are unique within a kind. An object is replaced, never changed."""

    def __init__(self, agenda: Agenda) -> None:
        self.objects: dict[str, dict[str, Object]] = defaultdict(dict)
        self.pods: dict[str, Pod] = {}
        self.on_change: Callable[[Object, bool], None] = lambda manifest, exists: None
        self._agenda = agenda
        self._versions = count(1)

    def add(self, *manifests: Object) -> None:
        """A pod's controller is added with it."""
        for manifest in manifests:
            metadata = manifest["metadata"]
            for owner in metadata.get("ownerReferences", ()):
                if owner["name"] not in self.objects[owner["kind"]]:
                    self.add(named(owner["kind"], owner["name"], metadata["namespace"]))
            self._put(_merged(manifest, {"metadata": {"uid": f"uid-{next(self._versions)}"}}))

    def patch(self, kind: str, name: str, patch: Object) -> None:
        self._put(_merged(self.objects[kind][name], patch))

    def delete(self, kind: str, name: str) -> None:
        if manifest := self.objects[kind].pop(name, None):
            self.on_change(manifest, False)
            if kind == "Pod":
                self.pods.pop(name, None)
                self._agenda.after(_BINDING_S, self._schedule)
            elif kind == "Node":
                for pod in self.pods_on(name):
                    self.delete("Pod", pod.name)

    def pods_on(self, node: str) -> list[Pod]:
        return [pod for pod in self.pods.values() if pod.node == node]

    def free_cpu(self) -> dict[str, int]:
        """On each node that isn't cordoned."""
        nodes = (each for each in self.objects["Node"].values() if not each["spec"].get("unschedulable"))
        free = {node.name: node.allocatable["cpu"] for node in map(decode_node, nodes)}
        for pod in self.pods.values():
            if pod.node in free:
                free[pod.node] -= dict(pod.needs.requests).get("cpu", 0)
        return free

    def execute(self, command: NodeCommand) -> NodeCommandEnded:
        name, node = command.subject, self.objects["Node"].get(command.subject)
        refused = partial(NodeCommandEnded, 0.0, name, command.id, "refused")
        if isinstance(command, WritePolicyStatus) and name in self.objects["ScaleDownPolicy"]:
            self.patch("ScaleDownPolicy", name, {"status": command.status})
        elif node is None:
            return refused("Gone")
        elif (
            isinstance(command, MarkNode | DeleteNode)
            and command.version != node["metadata"]["resourceVersion"]
        ):
            return refused("Changed", "the node has changed")
        return super().execute(command)

    def mark(self, command: MarkNode) -> None:
        self.patch("Node", command.subject, marking_patch(command.before, command.after))

    def remove(self, node: str) -> None:
        self.delete("Node", node)

    def evict(self, pod: Pod) -> None:
        if pod.gone_by is None:
            gone_at = timestamp(self._agenda.now + _GRACE_S)
            self.patch("Pod", pod.name, {"metadata": {"deletionTimestamp": gone_at}})
            self._agenda.after(_GRACE_S, lambda: self.delete("Pod", pod.name))
            self._add_successor(pod, self.objects["Pod"][pod.name])

    def _put(self, manifest: Object) -> None:
        manifest = _merged(manifest, {"metadata": {"resourceVersion": str(next(self._versions))}})
        kind, name = manifest["kind"], manifest["metadata"]["name"]
        self.objects[kind][name] = manifest
        if kind == "Pod":
            self.pods.pop(name, None)
            if pod := decode_cluster_pod(manifest):
                self.pods[name] = pod
        self.on_change(manifest, True)
        if kind in ("Pod", "Node"):
            self._agenda.after(_BINDING_S, self._schedule)

    def _schedule(self) -> None:
        pending = self.pods_on("")
        free = self.free_cpu() if pending else {}
        for pod in pending:
            emptiest = max(free, key=lambda name: free[name], default="")
            if emptiest and free[emptiest] >= (cpu := dict(pod.needs.requests).get("cpu", 0)):
                free[emptiest] -= cpu
                self.patch("Pod", pod.name, {"spec": {"nodeName": emptiest}})

    def _add_successor(self, pod: Pod, manifest: Object) -> None:
        metadata = {"name": f"{pod.owner_name}-r{next(self._versions)}", "deletionTimestamp": None}
        self.add(_merged(manifest, {"metadata": metadata, "spec": {"nodeName": None}}))
