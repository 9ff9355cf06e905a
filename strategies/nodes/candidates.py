"""The nodes that are worth a simulation, the order to try them in, and what their removal would meet."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from jobtide.pipeline.records.nodes.facts import PASSING, Fleet
from jobtide.pipeline.records.nodes.node import STUCK_S, Drain, Node
from jobtide.pipeline.records.nodes.pod import Pod
from jobtide.pipeline.records.nodes.policy import Policy
from jobtide.pipeline.records.problem import Problem
from jobtide.strategies.nodes.blockers import Blockers, Occupants, utilization, why_ineligible
from jobtide.strategies.nodes.bookings import Held
from jobtide.strategies.nodes.model import Situation
from jobtide.strategies.nodes.topology import Host

LOADS = ("empty", "pods", "jobs")  # from the easiest to be rid of
_PHASES = ("removing", "evicting", "settling", "waiting")  # from the furthest along
_ESTIMATED = ("cpu", "memory", "pods")


@dataclass(slots=True)
class Candidate:
    host: Host
    policy: Policy
    occupants: Occupants
    share: float
    resource: str
    drain: Drain | None


def present_pods(situation: Situation, host: Host, held: Held) -> list[Pod]:
    """The real ones, but for those that should long have ended."""
    return [
        pod
        for pod in host.pods.values()
        if pod.uid not in held.claims and (pod.gone_by is None or situation.before(pod.gone_by))
    ]


def examine(
    situation: Situation, host: Host, policy: Policy, held: Held, blockers: Blockers
) -> Candidate | Problem:
    if problem := why_ineligible(situation, host) or held.recalled.get(host.name) or held.unreadable:
        return problem
    pods = present_pods(situation, host, held)
    counted = [pod for pod in pods if pod.resident or not policy.is_expendable(pod)]
    share, resource = utilization(host, counted)
    threshold = policy.utilization_max
    if share > threshold:
        largest = max((pod for pod in counted if not pod.resident), key=lambda pod: utilization(host, [pod]))
        message = (
            f"{share:.0%} of its {resource} is requested, above {threshold:.0%}; most by pod {largest.title}"
        )
        return Problem("Utilized", message)
    occupants = blockers.sort(pods, policy)
    if isinstance(occupants, Problem):
        return occupants
    if not threshold and (pod := next((pod for pod in counted if not pod.resident), None)):
        return Problem("Utilized", f"it has pod {pod.title}, and a threshold of 0 lets only empty nodes go")
    if placeholders := [pod for pod in host.pods.values() if pod.uid in held.claims]:
        share, resource = utilization(host, counted + placeholders)
        if share > threshold or not threshold:
            return held.claims[placeholders[0].uid]
    return Candidate(host, policy, occupants, share, resource, situation.drains.get(host.name))


def rank(situation: Situation, candidate: Candidate) -> tuple[object, ...]:
    """Drains under way come first. Nodes that were unneeded before keep their place, and so their timers."""
    host, drain = candidate.host, candidate.drain
    return (
        _PHASES.index(drain.phase) if drain else len(_PHASES),
        LOADS.index(candidate.occupants.load),
        situation.unneeded_since.get(host.name, situation.now + 1),
        host.node.ready and not host.node.unschedulable,
        candidate.share,
        host.name,
    )


def likely_to_go(
    candidates: Sequence[Candidate], hosts: Mapping[str, Host], spare: Mapping[str, int]
) -> list[Host]:
    """The candidates that could go if pods were a liquid. Pods are kept off these, so that they move once."""
    usable = [host for host in hosts.values() if not host.closed and not host.cordoned]
    slack = [sum(max(host.free.get(resource, 0), 0) for host in usable) for resource in _ESTIMATED]
    left, going = dict(spare), []
    for candidate in candidates:
        host = candidate.host
        lost = [
            host.node.allocatable.get(resource, 0)
            - host.free.get(resource, 0) * (host.closed or host.cordoned)
            for resource in _ESTIMATED
        ]
        for pod in host.pods.values():
            if pod.resident:
                requests = dict(pod.needs.requests)
                lost = [amount - requests.get(name, 0) for amount, name in zip(lost, _ESTIMATED, strict=True)]
        after = [have - amount for have, amount in zip(slack, lost, strict=True)]
        if left[candidate.policy.name] > 0 and min(after) >= 0:
            slack = after
            left[candidate.policy.name] -= 1
            going.append(host)
    return going


class Removals:
    """What would refuse a node's removal at the end of its drain."""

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
        fleet, policy = self._fleet, candidate.policy
        has_begun = candidate.host.name in self._situation.evicting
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
    """What must have left a node before it is removed."""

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
