"""Every NoSchedule and NoExecute taint needs a toleration."""

from functools import partial

from jobtide.pipeline.records.nodes.pod import Pod
from jobtide.strategies.nodes.host import Host, tolerates
from jobtide.strategies.nodes.model import Model
from jobtide.strategies.nodes.predicates.base import Check, Predicate


def _prepare(model: Model, pod: Pod) -> Check | None:
    is_tolerated = partial(tolerates, pod.needs.tolerations)

    def check(host: Host) -> bool:
        taints = host.node.taints
        return not taints or all(map(is_tolerated, taints))

    return check


TAINT_TOLERATION = Predicate("TaintToleration", _prepare, lasting=True, fixed=True)
