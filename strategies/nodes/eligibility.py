"""Whether a node may be considered at all, and how full it is."""

from collections.abc import Iterable

from jobtide.pipeline.records.nodes.node import GPUS, NODE_POOL_LABEL
from jobtide.pipeline.records.nodes.pod import Pod
from jobtide.pipeline.records.problem import Problem
from jobtide.strategies.nodes.host import Host
from jobtide.strategies.nodes.model import Situation

_CONTROL_PLANE_LABELS = ("node-role.kubernetes.io/control-plane", "node-role.kubernetes.io/master")
_ORDINARY = ("cpu", "memory")


def why_ineligible(situation: Situation, host: Host) -> Problem | None:
    node = host.node
    if node.leaving and (node.leaving_until is None or situation.before(node.leaving_until)):
        return Problem("AlreadyLeaving", f"somebody else is removing it: {node.leaving}")
    if node.kept_by:
        return Problem("ScaleDownDisabled", f"it has the annotation {node.kept_by}")
    if any(label in node.labels for label in _CONTROL_PLANE_LABELS):
        return Problem("ControlPlane", "it is part of the control plane")
    for resource in _ORDINARY:
        if not node.allocatable.get(resource):
            return Problem("NoAllocatable", f"it reports no allocatable {resource}")
    if (pool := node.labels.get(NODE_POOL_LABEL)) in situation.cluster.facts.static_pools:
        return Problem("StaticPool", f"NodePool {pool} has spec.replicas, so Karpenter would replace it")
    if node.name in situation.resting:
        return Problem("RecentlyFailed", situation.resting[node.name])
    return None


def utilization(host: Host, pods: Iterable[Pod]) -> tuple[float, str]:
    """The share that `pods` request of what DaemonSet and mirror pods leave, and of which resource.

    A node with GPUs is judged by them alone.
    """
    allocatable = host.node.allocatable
    used = dict.fromkeys([name for name in GPUS if allocatable.get(name)] or _ORDINARY, 0)
    room = {resource: allocatable.get(resource, 0) for resource in used}
    for pod in pods:
        for resource, amount in pod.needs.requests:
            if resource not in used:
                continue
            if pod.resident:
                room[resource] -= amount
            else:
                used[resource] += amount
    shares = [(amount / max(room[resource], amount, 1), resource) for resource, amount in used.items()]
    return max(shares, key=lambda share: share[0])
