"""Nodes with disruption budgets, volumes, StatefulSets, and Machines or a webhook that remove them."""

from dataclasses import replace
from functools import partial

from jobtide.connectors.kubernetes.nodes.decode.facts import LOWERED_FOR, decode_budget, decode_machine_group
from jobtide.connectors.kubernetes.nodes.decode.pods import decode_cluster_pod
from jobtide.pipeline.events.nodes import NodeCommandEnded
from jobtide.pipeline.node_commands import (
    CallWebhook,
    DeleteNode,
    EvictPods,
    RehearseDrain,
    RemoveMachine,
    SpareMachine,
)
from jobtide.pipeline.records.nodes.selectors import selects
from jobtide.strategies.conditions import timestamp
from jobtide.tools.simulator import node_cluster
from jobtide.tools.simulator.objects import named

_STARTING_S = 5.0  # until a replacement counts for its budget
_MACHINE_END_S = 20.0


def attachment(volume, on):
    spec = {"attacher": "disks.example.com", "nodeName": on, "source": {"persistentVolumeName": volume}}
    return named("VolumeAttachment", volume, spec=spec)


class NodeCluster(node_cluster.NodeCluster):
    def __init__(self, agenda):
        super().__init__(agenda)
        self.evicted, self.machines_removed = [], []
        self.kept = set()  # nodes whose removal is refused, as by an admission webhook
        self.webhook_answers = True
        self.detach_s = 6.0
        self.on_bound, self.on_evicted = lambda pod: None, self.replace_pod

    def listing(self, kind):
        return {each["metadata"]["uid"]: each for each in self.objects[kind].values()}

    def delete(self, kind, name):
        existed = name in self.objects[kind]
        super().delete(kind, name)
        if existed and kind == "Node":
            self.delete("Machine", name)
        elif existed and kind == "Pod" and name in self.objects["VolumeAttachment"]:
            self._agenda.after(self.detach_s, partial(self.delete, "VolumeAttachment", name))

    def patch(self, kind, name, patch):
        before = self.pods.get(name) if kind == "Pod" else None
        super().patch(kind, name, patch)
        if before and not before.node and patch.get("spec", {}).get("nodeName"):
            self.on_bound(before)

    def execute(self, command):
        name, node = command.subject, self.objects["Node"].get(command.subject)
        done = NodeCommandEnded(0.0, name, command.id, "done")
        refused = partial(replace, done, result="refused")
        match command:
            case _ if node is None:
                pass
            case DeleteNode() if command.version != node["metadata"]["resourceVersion"]:
                pass
            case RehearseDrain() | DeleteNode() | RemoveMachine() | CallWebhook() if name in self.kept:
                return refused(reason="Forbidden", message="this node must stay")
            case CallWebhook() if not self.webhook_answers:
                return refused(reason="WebhookFailed", message="it answered 500")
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
        return super().execute(command)

    def _put(self, manifest):
        pod = decode_cluster_pod(manifest) if manifest["kind"] == "Pod" else None
        if pod and pod.node and pod.storage and pod.name not in self.objects["VolumeAttachment"]:
            self.add(attachment(pod.name, pod.node))
        super()._put(manifest)

    def _lower_pool(self, name):
        """A Machine has its node's name."""
        machine = self.objects["Machine"][name]["metadata"]
        pool = self.objects["MachineSet"][machine["ownerReferences"][0]["name"]]
        group = decode_machine_group("MachineSet", pool)
        if group.replicas > group.size_min:
            receipt = {"annotations": {LOWERED_FOR: ",".join([*group.lowered_for, machine["uid"]])}}
            lowering = {"metadata": receipt, "spec": {"replicas": group.replicas - 1}}
            self.patch("MachineSet", pool["metadata"]["name"], lowering)
        return group.replicas > group.size_min

    def _evict(self, name):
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

    def replace_pod(self, pod):
        self._add_successor(pod, self.objects["Pod"][pod.name])

    def _change_budget(self, name, step):
        if manifest := self.objects["PodDisruptionBudget"].get(name):
            allowed = decode_budget(manifest).allowed + step
            self.patch("PodDisruptionBudget", name, {"status": {"disruptionsAllowed": allowed}})
