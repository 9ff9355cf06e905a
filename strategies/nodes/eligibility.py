"""Whether a node may be considered at all, and how full it is."""

from collections.abc import Iterable

from jobtide.pipeline.records.nodes.pod import Pod
from jobtide.pipeline.records.problem import Problem
from jobtide.strategies.nodes.host import Host
from jobtide.strategies.nodes.model import Situation

_CONTROL_PLANE_LABELS = ("node-role.kubernetes.io/control-plane", "node-role.kubernetes.io/master")
_GPUS = ("nvidia.com/gpu", "amd.com/gpu", "gpu.intel.com/i915", "gpu.intel.com/xe", "habana.ai/gaudi")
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
    if situation.before(situation.resting.get(node.name, 0.0)):
        return Problem("RecentlyFailed", "its last drain was called off less than 5 minutes ago")
    return None


def utilization(host: Host, pods: Iterable[Pod]) -> tuple[float, str]:
    """The share that `pods` request of what DaemonSet and mirror pods leave, and of which resource.

    A node with GPUs is judged by them alone.
    """
    allocatable = host.node.allocatable
    used = dict.fromkeys([name for name in _GPUS if allocatable.get(name)] or _ORDINARY, 0)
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
