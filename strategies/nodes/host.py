"""A node in the simulation."""

from jobtide.pipeline.records.nodes.node import Node, Taint
from jobtide.pipeline.records.nodes.pod import Pod, Port, Toleration
from jobtide.pipeline.records.nodes.selectors import compares

CORDON = Taint("node.kubernetes.io/unschedulable", "", "NoSchedule")


class Host:
    __slots__ = ("closed", "cordoned", "free", "labels", "name", "node", "pods", "ports")

    def __init__(self, node: Node) -> None:
        self.node = node
        self.name = node.name
        self.labels = node.labels
        self.cordoned = node.unschedulable
        self.closed = False  # on its way out: not even a pod that tolerates the cordon may count on it
        self.free = dict(node.allocatable)
        self.pods: dict[str, Pod] = {}
        self.ports: list[Port] = []


def tolerates(tolerations: tuple[Toleration, ...], taint: Taint) -> bool:
    for each in tolerations:
        if each.effect not in ("", taint.effect) or each.key not in ("", taint.key):
            continue
        if each.operator == "Exists" or (
            each.value == taint.value
            if each.operator == "Equal"
            else compares(taint.value, each.operator, each.value)
        ):
            return True
    return False
