"""Placeholders: room that is spoken for, though no pod has it yet.

Bookings come first, then pending pods, Jobs that have no pod yet, and the pods of nodes that somebody
else is removing. Each keeps its identity from round to round and goes back to the node that it had,
so that the other nodes can build up unneeded time.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace

from jobtide.pipeline.records.nodes.facts import Booking
from jobtide.pipeline.records.nodes.node import Drain
from jobtide.pipeline.records.nodes.pod import Pod
from jobtide.pipeline.records.problem import Problem
from jobtide.strategies.nodes.blockers import unmodelled, utilization
from jobtide.strategies.nodes.model import Model, Situation, Work, wants_room
from jobtide.strategies.nodes.placement import Placer
from jobtide.strategies.nodes.predicates import STATIC_ORDER
from jobtide.strategies.nodes.topology import Host

BOOKING_S = 600.0
BOOKED = "Booked"
_NEEDED = "NeededSoon"
_STARTUP_TAINTS = (
    "startup-taint.cluster-autoscaler.kubernetes.io/",
    "ignore-taint.cluster-autoscaler.kubernetes.io/",
    "node.cloudprovider.kubernetes.io/uninitialized",
    "karpenter.sh/unregistered",
)

_Series = Iterable[tuple[Pod, Problem]]  # pods that are alike, so that if one fits nowhere, none does


@dataclass(slots=True)
class Held:
    claims: dict[str, Problem] = field(default_factory=dict)  # by a placeholder's UID: why its node stays
    recalled: dict[str, Problem] = field(default_factory=dict)  # needed, though closed or still starting
    unreadable: Problem | None = None  # a booking of unknown size, which any node may be needed for


def hold_room(situation: Situation, model: Model) -> Work[Held]:
    held = Held()
    series = yield from _gather(situation, model, held)
    if not series:
        return held
    ranks = {}
    for name, host in model.hosts.items():
        # After a restart our own marks are all that is left of the hints.
        fullness = utilization(host, host.pods.values())[0]
        ranks[name] = (host.node.marks.booked is None, name in situation.unneeded_since, -fullness)
        yield 5 + len(host.pods)
    destinations = sorted(model.hosts.values(), key=lambda host: ranks[host.name])
    placer = Placer(model, destinations)
    for alike in series:
        for pod, claim in alike:
            place = _place(situation, model, placer, pod)
            if place is None and (place := _recall(situation, model, placer, pod)):
                held.recalled[place.name] = claim
                placer = Placer(model, destinations)
            yield placer.take_work()
            if place is None:
                if claim.reason == BOOKED:
                    _keep_starting_nodes(model, held, claim)
                    yield len(model.hosts) // 4
                break
            model.domain_counts.index.add(pod)
            model.add(pod, place)
            held.claims[pod.uid] = claim
    return held


def _keep_starting_nodes(model: Model, held: Held, claim: Problem) -> None:
    """A booking that fits nowhere yet may be waiting for any of them."""
    for name, host in model.hosts.items():
        starting = any(taint.key.startswith(_STARTUP_TAINTS) for taint in host.node.taints)
        drain = host.node.marks.drain
        if (starting or not host.node.ready) and not (drain and drain.is_over):
            held.recalled.setdefault(name, Problem(BOOKED, claim.message.replace("holds", "may need")))


def _place(situation: Situation, model: Model, placer: Placer, pod: Pod) -> Host | None:
    hinted = model.hosts.get(pod.nominated or situation.hints.get(pod.uid, ""))
    if hinted and not hinted.closed and placer.fits(pod, hinted, STATIC_ORDER):
        return hinted
    found = placer.find(pod, STATIC_ORDER)
    return found if isinstance(found, Host) else None


def _recall(situation: Situation, model: Model, placer: Placer, pod: Pod) -> Host | None:
    """A node that we have closed, and that would take the pod if we reopened it."""
    for name, drain in sorted(situation.drains.items(), key=lambda item: item[1].is_over):
        host = model.hosts[name]
        if host.closed and host.node.ready and not host.node.leaving and _is_ours(situation, drain):
            model.set_state(host, closed=False, cordoned=not drain.cordoned)
            if placer.fits(pod, host, STATIC_ORDER):
                return host
            model.close(host)
    return None


def _is_ours(situation: Situation, drain: Drain) -> bool:
    policy = situation.cluster.policies.get(drain.policy)
    if not (policy and drain.is_on_offer):
        return not drain.is_over
    return not situation.before(drain.since + policy.collect_s)


def _gather(situation: Situation, model: Model, held: Held) -> Work[list[_Series]]:
    cluster = situation.cluster
    bookings = {
        key: booking
        for key, booking in sorted(cluster.facts.bookings.items())
        if situation.before(booking.provisioned_at + BOOKING_S)
    }
    consumers: dict[str, list[Pod]] = defaultdict(list)
    for pods in cluster.bound.values() if bookings else ():
        for pod in pods.values():
            if pod.booking:
                consumers[pod.booking].append(pod)
        yield 1 + len(pods) // 4
    series: list[_Series] = []
    templates = cluster.facts.pod_templates
    for key, booking in bookings.items():
        if missing := [each.template for each in booking.pod_sets if each.template not in templates]:
            message = f"booking {key} is of unknown size, since its PodTemplate {missing[0]} is missing"
            held.unreadable = Problem("BookingUnreadable", message)
        else:
            series += _booked(situation, key, booking, consumers[key], held)

    homeless: dict[tuple[str, ...], list[tuple[Pod, Problem]]] = defaultdict(list)
    for pod in cluster.unbound.values():
        # A booking's placeholders stand for its pods until they are bound.
        if wants_room(cluster, pod) and pod.booking not in bookings:
            homeless[_likeness(pod)].append(
                (pod, Problem(_NEEDED, f"pending pod {pod.title} needs its room"))
            )
        yield 3
    for host in model.hosts.values():
        for pod in list(host.pods.values()) if host.node.is_leaving(situation.now) else ():
            if pod.owner_kind and not pod.resident and wants_room(cluster, pod):
                claim = Problem(_NEEDED, f"pod {pod.title} needs its room when {host.name} goes")
                homeless[_likeness(pod)].append((replace(pod, uid=f"replacement/{pod.uid}"), claim))
                model.remove(pod)
                yield 12
    return [*series, *homeless.values(), *(_decided(situation, key) for key in situation.podless_jobs)]


def _likeness(pod: Pod) -> tuple[str, ...]:
    return (pod.uid,) if pod.storage else (pod.namespace, pod.needs.key, *sorted(pod.labels.values()))


def _booked(
    situation: Situation, key: str, booking: Booking, consumers: list[Pod], held: Held
) -> Iterator[_Series]:
    templates = [situation.cluster.facts.pod_templates[each.template] for each in booking.pod_sets]
    left = [each.count for each in booking.pod_sets]
    for pod in consumers:
        # A pod doesn't say which set it is of, but its size usually does.
        sets = [index for index, count in enumerate(left) if count]
        same = [index for index in sets if templates[index].needs.requests == pod.needs.requests]
        if sets:
            left[(same or sets)[0]] -= 1
    claim = Problem(BOOKED, f"booking {key} holds room on it")
    schedulers = [name for policy in situation.cluster.policies.values() for name in policy.schedulers]
    for index, template in enumerate(templates):
        if left[index] and (what := unmodelled(template, schedulers)):
            message = f"booking {key} uses {what}, so the simulator can't tell which nodes it needs"
            held.unreadable = Problem("BookingUnreadable", message)
        yield _copies(template, f"booking/{key}/{index}", left[index], claim)


def _decided(situation: Situation, key: str) -> _Series:
    template = situation.cluster.facts.job_templates[key]
    for name, pods in situation.podless_jobs[key].items():
        title = f"{template.pod.namespace}/{name}"
        claim = Problem(_NEEDED, f"Job {title}, whose pod is on its way, needs its room")
        yield from _copies(template.pod, f"job/{title}", pods, claim)


def _copies(template: Pod, identity: str, count: int, claim: Problem) -> _Series:
    return ((replace(template, uid=f"{identity}/{number}"), claim) for number in range(count))
