"""The end of a drain: what would refuse a node's removal, and what must have left it first."""

from collections import Counter, defaultdict

from jobtide.pipeline.records.nodes.machines import PASSING, Fleet
from jobtide.pipeline.records.nodes.node import Node
from jobtide.pipeline.records.nodes.pod import Pod
from jobtide.pipeline.records.problem import Problem
from jobtide.strategies.nodes.candidates import Candidate
from jobtide.strategies.nodes.cordons import STUCK_S
from jobtide.strategies.nodes.model import Situation


class Removals:
    def __init__(self, situation: Situation) -> None:
        self._situation, facts = situation, situation.cluster.facts
        self._fleet = Fleet(facts.machines, facts.machine_groups)
        self._lowered: Counter[str] = Counter()  # by Cluster API pool: the nodes chosen so far
        self._unconfirmed = {  # a node, by policy
            drain.policy: name
            for name, drain in situation.drains.items()
            if drain.phase == "asking" and not situation.before(drain.since + STUCK_S["asking"])
        }

    def objection(self, candidate: Candidate) -> Problem | None:
        fleet, policy, has_begun = (
            self._fleet,
            candidate.policy,
            candidate.host.name in self._situation.evicting,
        )
        if candidate.occupants.to_evict and not has_begun and (other := self._unconfirmed.get(policy.name)):
            return Problem("Unconfirmed", f"no pod is evicted until the webhook confirms node {other}")
        # By the last phase the pool may have been lowered for this very node, so the removal itself judges.
        if policy.removal != "ClusterAPI" or (candidate.drain and candidate.drain.phase == "removing"):
            return None
        machine = fleet.machine_of(candidate.host.node)
        if machine and fleet.is_going(machine):
            return Problem("AlreadyLeaving", f"somebody else is removing it: Machine {machine} is going")
        problem = fleet.objection(machine, self._lowered[fleet.pool_of(machine)] if machine else 0)
        return None if problem and has_begun and problem.reason in PASSING else problem

    def count(self, chosen: Candidate) -> None:
        if (machine := self._fleet.machine_of(chosen.host.node)) and not self._fleet.is_going(machine):
            self._lowered[self._fleet.pool_of(machine)] += 1


class Leftovers:
    def __init__(self, situation: Situation) -> None:
        self._situation, self._facts = situation, situation.cluster.facts
        self._attached: dict[str, list[str]] = defaultdict(list)
        for attachment in self._facts.attachments.values():
            self._attached[attachment.node].append(attachment.volume)

    def first_on(self, node: Node) -> str:
        """As a clause; empty if there is none, or if the node's kubelet will never see to it."""
        if node.dead_at is not None and not self._situation.before(node.dead_at):
            return ""
        residents: list[Pod] = []
        for pod in self._situation.cluster.bound.get(node.name, {}).values():
            if pod.resident:
                residents.append(pod)
            elif not pod.idle:
                return f"pod {pod.title} to end"
        volumes = [*sorted(self._attached[node.name]), *node.attached]
        staying = {name for pod in residents for name in self._volumes_of(pod)} if volumes else set()
        return next((f"volume {name} to be detached" for name in volumes if name not in staying), "")

    def _volumes_of(self, pod: Pod) -> list[str]:
        """Their names and their handles."""
        storage, facts = pod.storage, self._facts
        if storage is None:
            return []
        claims = list(storage.claims)
        if storage.ephemeral:  # such a claim is named after its pod
            claims += [key for key in facts.claims if key.startswith(f"{pod.title}-")]
        names = [facts.claims[key].volume for key in claims if key in facts.claims]
        handles = [facts.volumes[name].handle for name in names if name in facts.volumes]
        return [*names, *handles, *(disk.id.partition("/")[2] for disk in storage.disks)]
