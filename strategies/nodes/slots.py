"""How many nodes of a policy may be on their way out at once."""

from collections import Counter

from jobtide.pipeline.records.nodes.node import Load
from jobtide.pipeline.records.nodes.policy import Policy
from jobtide.pipeline.store.scale_down import ScaleDown


class Slots:
    """A node that waits for Jobs takes none, and neither does one that is now somebody else's to remove."""

    def __init__(self, state: ScaleDown, now: float) -> None:
        self._removals: Counter[str] = Counter()
        self._drains: Counter[str] = Counter()
        for name in state.tending:
            drain, node = state.drain_of(name), state.cluster.nodes[name]
            if drain and drain.phase not in ("waiting", "released") and not node.is_leaving(now):
                self._count(drain.policy, drain.load)

    def take(self, policy: Policy, load: Load) -> bool:
        if load == "jobs":
            return True
        if self._removals[policy.name] >= policy.removals_max:
            return False
        if load == "pods" and self._drains[policy.name] >= policy.drains_max:
            return False
        self._count(policy.name, load)
        return True

    def _count(self, policy: str, load: Load) -> None:
        self._removals[policy] += 1
        self._drains[policy] += load == "pods"
