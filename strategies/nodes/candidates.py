"""The nodes that are worth a simulation, and the order to try them in."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from jobtide.pipeline.records.nodes.node import Drain
from jobtide.pipeline.records.nodes.pod import Pod
from jobtide.pipeline.records.nodes.policy import Policy
from jobtide.pipeline.records.problem import Problem
from jobtide.strategies.nodes.blockers import Blockers, Occupants
from jobtide.strategies.nodes.bookings import Held
from jobtide.strategies.nodes.eligibility import utilization, why_ineligible
from jobtide.strategies.nodes.host import Host
from jobtide.strategies.nodes.model import Situation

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
