"""A pod whose template names a node can run only there."""

from jobtide.pipeline.records.nodes.pod import Pod
from jobtide.strategies.nodes.model import Model
from jobtide.strategies.nodes.predicates.base import Check, Predicate


def _prepare(model: Model, pod: Pod) -> Check | None:
    name = pod.pinned_to
    return (lambda host: host.name == name) if name else None


def _advise(pod: Pod) -> str:
    return f"its template has nodeName: {pod.pinned_to}"


NODE_NAME = Predicate("NodeName", _prepare, lasting=True, fixed=True, advise=_advise)
