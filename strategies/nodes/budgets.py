"""PodDisruptionBudgets, as one round spends them."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence

from jobtide.pipeline.records.nodes.facts import Budget
from jobtide.pipeline.records.nodes.pod import Pod
from jobtide.pipeline.records.nodes.selectors import selects
from jobtide.pipeline.records.problem import Problem
from jobtide.strategies.nodes.labels import PodIndex, SelectorIndex

Charge = tuple[str, Pod]  # a budget's namespace/name, and a real pod that would be evicted under it


class Budgets:
    def __init__(self, budgets: Mapping[str, Budget], pods: PodIndex) -> None:
        self._budgets = budgets
        self._spent: Counter[str] = Counter()
        self._by_namespace: dict[str, SelectorIndex[str]] = defaultdict(SelectorIndex)
        for key, budget in budgets.items():
            if budget.selector is not None:
                self._by_namespace[budget.namespace].add(pods.anchor(budget.selector), key)

    def covering(self, pod: Pod) -> Sequence[str]:
        index = self._by_namespace.get(pod.namespace)
        if index is None:
            return ()
        return [
            key for key in index.near(pod.labels) if selects(self._budgets[key].selector or (), pod.labels)
        ]

    def is_spent_by(self, key: str, pod: Pod) -> bool:
        return pod.health == "ready" or (pod.health == "unready" and not self._budgets[key].frees_unready)

    def objection(self, charges: list[Charge]) -> Problem | None:
        lost: Counter[str] = Counter()  # to pods that nothing replaces, so that it never comes back
        for key, pod in charges:
            if self._left(key) - lost[key] < 1:
                when = "once others are evicted" if self._budgets[key].allowed > 0 else "now"
                message = f"PodDisruptionBudget {key} allows no eviction of pod {pod.title} {when}"
                return Problem("DisruptionBudget", message)
            lost[key] += not pod.owner_kind
        return None

    def spend(self, charges: list[Charge]) -> bool:
        """Returns whether that overdraws one, so that the drain will have to wait for replacements."""
        self._spent.update(key for key, _ in charges)
        return any(self._left(key) < 0 for key, _ in charges)

    def _left(self, key: str) -> int:
        return self._budgets[key].allowed - self._spent[key]
