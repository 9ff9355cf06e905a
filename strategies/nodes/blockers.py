"""What rules a drain out: the node itself, a budget, or one of its pods."""

from collections import Counter, defaultdict
from collections.abc import Container, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from jobtide.pipeline.records.nodes.facts import Budget, Owner
from jobtide.pipeline.records.nodes.node import GPUS, NODE_POOL_LABEL, Load
from jobtide.pipeline.records.nodes.pod import Pod
from jobtide.pipeline.records.nodes.policy import Policy
from jobtide.pipeline.records.nodes.selectors import selects
from jobtide.pipeline.records.problem import Problem
from jobtide.strategies.nodes.model import Situation, Volumes
from jobtide.strategies.nodes.topology import CORDON, Host, PodIndex, SelectorIndex, tolerates

_CONTROL_PLANE_LABELS = ("node-role.kubernetes.io/control-plane", "node-role.kubernetes.io/master")
_ORDINARY = ("cpu", "memory")
Charge = tuple[str, Pod]  # a budget's namespace/name, and a real pod that would be evicted under it
_REPLACING_KINDS = ("ReplicaSet", "ReplicationController", "StatefulSet", "Job")
_SYSTEM_POD_S = 3600.0
_PERMIT = "cluster-autoscaler.kubernetes.io/safe-to-evict"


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


class Budgets:
    """PodDisruptionBudgets, as one round spends them."""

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


@dataclass(slots=True)
class Occupants:
    to_evict: list[Pod] = field(default_factory=list)
    to_await: list[Pod] = field(default_factory=list)  # Jobs' pods
    ending: list[Pod] = field(default_factory=list)
    charges: list[Charge] = field(default_factory=list)

    @property
    def load(self) -> Load:
        return "jobs" if self.to_await else "pods" if self.to_evict or self.ending else "empty"


def owner_of(situation: Situation, pod: Pod) -> Owner | None:
    owner = situation.cluster.facts.owners.get(f"{pod.owner_kind}/{pod.namespace}/{pod.owner_name}")
    # A dump that is written by hand may have no UIDs.
    return None if owner and owner.uid and pod.owner_uid and owner.uid != pod.owner_uid else owner


def unmodelled(pod: Pod, schedulers: Container[str]) -> str:
    """What the pod uses that the simulator can't judge."""
    name = pod.needs.scheduler
    return f"the scheduler {name}" if name and name not in schedulers else pod.needs.unmodelled


class Blockers:
    def __init__(self, situation: Situation, budgets: Budgets, volumes: Volumes) -> None:
        self._situation, self._budgets, self._volumes = situation, budgets, volumes

    def sort(self, pods: Iterable[Pod], policy: Policy) -> Occupants | Problem:
        occupants = Occupants()
        for pod in pods:
            if pod.gone_by is not None:
                if not pod.resident:
                    occupants.ending.append(pod)
            elif problem := self._admit(pod, policy, occupants):
                return Problem(problem.reason, f"pod {pod.title} {problem.message}")
        return occupants

    def _admit(self, pod: Pod, policy: Policy, occupants: Occupants) -> Problem | None:
        kind = pod.owner_kind
        if (kind in _REPLACING_KINDS or kind == "DaemonSet") and not owner_of(self._situation, pod):
            return Problem("OwnerMissing", f"belongs to {kind} {pod.owner_name}, which doesn't exist")
        if pod.resident:
            return None
        if kind == "Job" and (policy.running_jobs == "Wait" or pod.protection.until_completion):
            occupants.to_await.append(pod)
            return self._why_unmodelled(pod, policy)
        budgets = self._budgets.covering(pod)
        if len(budgets) > 1 and pod.health != "pending":
            names = " and ".join(sorted(budgets))
            return Problem("SeveralBudgets", f"is under {names}, and the Eviction API refuses such a pod")
        occupants.to_evict.append(pod)
        if budgets and self._budgets.is_spent_by(budgets[0], pod):
            occupants.charges.append((budgets[0], pod))
        if problem := self._why_protected(pod, policy, bool(budgets)) or self._why_unmodelled(pod, policy):
            return problem
        if kind and tolerates(pod.needs.tolerations, CORDON):
            return Problem("ToleratesCordon", "tolerates the cordon, so its replacement could come back")
        return None

    def _why_protected(self, pod: Pod, policy: Policy, has_budget: bool) -> Problem | None:
        protection, before = pod.protection, self._situation.before
        if protection.mark and (protection.mark_ends_at is None or before(protection.mark_ends_at)):
            return Problem("DoNotEvict", f"has the annotation {protection.mark}")
        if protection.safe_to_evict or policy.is_expendable(pod):
            return None
        if pod.owner_kind not in _REPLACING_KINDS and pod.owner_kind not in policy.controllers:
            controller = f"a {pod.owner_kind} as its" if pod.owner_kind else "no"
            return Problem("NotReplicated", f'has {controller} controller, and no {_PERMIT}: "true"')
        if pod.namespace == "kube-system" and not has_budget:
            if before(pod.created_at + _SYSTEM_POD_S):
                return Problem("SystemPod", "is under an hour old and has no PodDisruptionBudget")
        elif volume := protection.local_volume:
            return Problem(
                "LocalStorage", f"has the local volume {volume}, which {_PERMIT}-local-volumes doesn't list"
            )
        return None

    def _why_unmodelled(self, pod: Pod, policy: Policy) -> Problem | None:
        if policy.is_expendable(pod):
            return None
        what = unmodelled(pod, policy.schedulers)
        if pod.storage and any(each and not each.driver for _, each in self._volumes.unprovisioned(pod)):
            what = "a new volume from a StorageClass that provisions none"
        return Problem("NotModelled", f"uses {what}, which the simulator can't judge") if what else None
