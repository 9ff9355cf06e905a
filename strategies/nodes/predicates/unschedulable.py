"""A cordoned node takes only pods that tolerate the cordon."""

from jobtide.pipeline.records.nodes.pod import Pod
from jobtide.strategies.nodes.host import CORDON, Host, tolerates
from jobtide.strategies.nodes.model import Model
from jobtide.strategies.nodes.predicates.base import Check, Predicate


def _prepare(model: Model, pod: Pod) -> Check | None:
    return None if tolerates(pod.needs.tolerations, CORDON) else _is_schedulable


def _is_schedulable(host: Host) -> bool:
    return not host.cordoned


NODE_UNSCHEDULABLE = Predicate("NodeUnschedulable", _prepare, lasting=True, fixed=True)
