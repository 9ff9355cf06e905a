"""An API server with nodes, a scheduler that minds CPU and cordons, and the controllers behind them."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import count

from jobtide.connectors.kubernetes.nodes.decode.facts import LOWERED_FOR, decode_budget, decode_machine_group
from jobtide.connectors.kubernetes.nodes.decode.nodes import decode_node, marking_patch
from jobtide.connectors.kubernetes.nodes.decode.pods import decode_cluster_pod
from jobtide.connectors.kubernetes.resources import Object
from jobtide.pipeline.events.nodes import NodeCommandEnded
from jobtide.pipeline.node_commands import (
    CallWebhook,
    DeleteNode,
    EvictPods,
    MarkNode,
    NodeCommand,
    ReadPods,
    RehearseDrain,
    RemoveMachine,
    SpareMachine,
    WritePolicyStatus,
)
from jobtide.pipeline.records.nodes.pod import Pod
from jobtide.pipeline.records.nodes.selectors import selects
from jobtide.strategies.conditions import timestamp
from jobtide.tools.simulator.agenda import Agenda
from jobtide.tools.simulator.objects import attachment, named

_BINDING_S = 0.05
_STARTING_S = 5.0  # until a replacement counts for its budget
_MACHINE_END_S = 20.0


def _merged(manifest: Object, patch: Object) -> Object:
    merged = manifest | patch
    for key, value in patch.items():
        if value is None:
            del merged[key]
        elif isinstance(value, dict):
            merged[key] = _merged(manifest.get(key) or {}, value)
    return merged


class NodeCluster:
    """Names are unique within a kind. An object is replaced, never changed."""

    def __init__(self, agenda: Agenda) -> None:
        self.objects: dict[str, dict[str, Object]] = defaultdict(dict)
        self.pods: dict[str, Pod] = {}
        self.evicted: list[Pod] = []
        self.machines_removed: list[str] = []
        self.kept: set[str] = set()  # nodes whose removal is refused, as by an admission webhook
        self.webhook_answers = True
        self.detach_s = 6.0
        self.on_change: Callable[[Object, bool], None] = lambda manifest, exists: None
        self.on_bound: Callable[[Pod], None] = lambda pod: None
        self.on_evicted: Callable[[Pod], None] = self.replace_pod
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
                if name in self.objects["VolumeAttachment"]:
                    self._agenda.after(self.detach_s, partial(self.delete, "VolumeAttachment", name))
            elif kind == "Node":
                self.delete("Machine", name)
                for pod in self.pods_on(name):
                    self.delete("Pod", pod.name)

    def listing(self, kind: str) -> dict[str, Object]:
        return {each["metadata"]["uid"]: each for each in self.objects[kind].values()}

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
        done = NodeCommandEnded(0.0, name, command.id, "done")
        refused = partial(replace, done, result="refused")
        match command:
            case WritePolicyStatus() if name in self.objects["ScaleDownPolicy"]:
                self.patch("ScaleDownPolicy", name, {"status": command.status})
            case _ if node is None:
                return refused(reason="Gone")
            case MarkNode() | DeleteNode() if node and command.version != node["metadata"]["resourceVersion"]:
                return refused(reason="Changed", message="the node has changed")
            case RehearseDrain() | DeleteNode() | RemoveMachine() | CallWebhook() if name in self.kept:
                return refused(reason="Forbidden", message="this node must stay")
            case CallWebhook() if not self.webhook_answers:
                return refused(reason="WebhookFailed", message="it answered 500")
            case MarkNode():
                self.patch("Node", name, marking_patch(command.before, command.after))
            case DeleteNode():
                self.delete("Node", name)
            case ReadPods():
                return replace(done, pods=tuple(self.pods_on(name)))
            case EvictPods():
                for number, move in enumerate(command.pods):
                    if not self._evict(move.name):
                        message = f"a budget refuses pod {move.name}"
                        return refused(reason="DisruptionBudget", message=message, evicted=number)
                return replace(done, evicted=len(command.pods))
            case RemoveMachine() | CallWebhook() if name not in self.machines_removed:
                if isinstance(command, RemoveMachine) and not self._lower_pool(name):
                    return refused(reason="PoolAtMinimum")
                self.machines_removed.append(name)
                self._agenda.after(_MACHINE_END_S, lambda: self.delete("Node", name))
            case SpareMachine() if name in self.machines_removed:
                return refused(reason="TooLate")
        return done

    def _lower_pool(self, name: str) -> bool:
        """A Machine has its node's name."""
        machine = self.objects["Machine"][name]["metadata"]
        pool = self.objects["MachineSet"][machine["ownerReferences"][0]["name"]]
        group = decode_machine_group("MachineSet", pool)
        if group.replicas > group.size_min:
            receipt = {"annotations": {LOWERED_FOR: ",".join([*group.lowered_for, machine["uid"]])}}
            lowering = {"metadata": receipt, "spec": {"replicas": group.replicas - 1}}
            self.patch("MachineSet", pool["metadata"]["name"], lowering)
        return group.replicas > group.size_min

    def _put(self, manifest: Object) -> None:
        manifest = _merged(manifest, {"metadata": {"resourceVersion": str(next(self._versions))}})
        kind, name = manifest["kind"], manifest["metadata"]["name"]
        self.objects[kind][name] = manifest
        if kind == "Pod":
            self.pods.pop(name, None)
            if pod := decode_cluster_pod(manifest):
                self.pods[name] = pod
                if pod.node and pod.storage and name not in self.objects["VolumeAttachment"]:
                    self.add(attachment(name, pod.node))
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
                self.on_bound(pod)

    def _evict(self, name: str) -> bool:
        pod = self.pods.get(name)
        if pod is None or pod.gone_by is not None:
            return True
        manifest = self.objects["Pod"][name]
        grace_s = manifest["spec"].get("terminationGracePeriodSeconds", 2)
        # Only a StatefulSet waits for a pod's end before it makes the next.
        pause_s = grace_s if pod.owner_kind == "StatefulSet" else 0
        for key, budget in self.objects["PodDisruptionBudget"].items():
            record = decode_budget(budget)
            if record.selector is not None and selects(record.selector, pod.labels):
                if record.allowed < 1:
                    return False
                self._change_budget(key, -1)
                self._agenda.after(pause_s + _STARTING_S, partial(self._change_budget, key, 1))
        self.evicted.append(pod)
        self.patch("Pod", name, {"metadata": {"deletionTimestamp": timestamp(self._agenda.now + grace_s)}})
        self._agenda.after(grace_s, lambda: self.delete("Pod", name))
        if pause_s:
            self._agenda.after(pause_s, partial(self._add_successor, pod, manifest))
        else:
            self.on_evicted(pod)
        return True

    def replace_pod(self, pod: Pod) -> None:
        self._add_successor(pod, self.objects["Pod"][pod.name])

    def _add_successor(self, pod: Pod, manifest: Object) -> None:
        metadata = {"name": f"{pod.owner_name}-r{next(self._versions)}", "deletionTimestamp": None}
        self.add(_merged(manifest, {"metadata": metadata, "spec": {"nodeName": None}}))

    def _change_budget(self, name: str, step: int) -> None:
        if manifest := self.objects["PodDisruptionBudget"].get(name):
            allowed = decode_budget(manifest).allowed + step
            self.patch("PodDisruptionBudget", name, {"status": {"disruptionsAllowed": allowed}})
