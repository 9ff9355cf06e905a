"""The node's labels meet `nodeSelector` and the required node affinity."""

from jobtide.pipeline.records.nodes.pod import Pod
from jobtide.pipeline.records.nodes.selectors import any_selects
from jobtide.strategies.nodes.model import Model
from jobtide.strategies.nodes.predicates.base import Check, Predicate


def _prepare(model: Model, pod: Pod) -> Check | None:
    terms = pod.needs.node_terms
    return None if terms is None else lambda host: any_selects(terms, host.labels, host.name)


NODE_AFFINITY = Predicate("NodeAffinity", _prepare, lasting=True, fixed=True)
