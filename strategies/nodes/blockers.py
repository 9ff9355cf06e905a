"""What a drain would have to do about each pod of a node, or the pod that rules a drain out."""

from collections.abc import Container, Iterable
from dataclasses import dataclass, field

from jobtide.pipeline.records.nodes.facts import Owner
from jobtide.pipeline.records.nodes.node import Load
from jobtide.pipeline.records.nodes.pod import Pod
from jobtide.pipeline.records.nodes.policy import Policy
from jobtide.pipeline.records.problem import Problem
from jobtide.strategies.nodes.budgets import Budgets, Charge
from jobtide.strategies.nodes.host import CORDON, tolerates
from jobtide.strategies.nodes.model import Situation
from jobtide.strategies.nodes.volumes import Volumes

_REPLACING_KINDS = ("ReplicaSet", "ReplicationController", "StatefulSet", "Job")
_SYSTEM_POD_S = 3600.0
_PERMIT = "cluster-autoscaler.kubernetes.io/safe-to-evict"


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
            young = before(pod.created_at + _SYSTEM_POD_S)
            return (
                Problem("SystemPod", "is under an hour old and has no PodDisruptionBudget") if young else None
            )
        if protection.local_volume:
            volume = protection.local_volume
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
