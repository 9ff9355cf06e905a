"""The node has room for each resource that the pod requests, and for one more pod."""

from jobtide.pipeline.records.nodes.pod import Pod
from jobtide.strategies.nodes.host import Host
from jobtide.strategies.nodes.model import Model
from jobtide.strategies.nodes.predicates.base import Check, Predicate


def _prepare(model: Model, pod: Pod) -> Check | None:
    requests = pod.needs.requests

    def check(host: Host) -> bool:
        free = host.free
        for resource, amount in requests:  # noqa: SIM110 (the hottest loop, and all() takes twice as long)
            if amount > free.get(resource, 0):
                return False
        return True

    return check


NODE_RESOURCES_FIT = Predicate("NodeResourcesFit", _prepare, lasting=True)
