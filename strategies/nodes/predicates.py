"""kube-scheduler's filters, and the order that they run in."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from jobtide.pipeline.records.nodes.facts import ZONE_LABELS
from jobtide.pipeline.records.nodes.pod import Pod
from jobtide.pipeline.records.nodes.policy import Policy
from jobtide.pipeline.records.nodes.selectors import Requirement, any_selects
from jobtide.strategies.nodes.model import Model
from jobtide.strategies.nodes.topology import CORDON, Group, Host, Scope, tolerates

Check = Callable[[Host], bool]
_ANY_ADDRESS = "0.0.0.0"


@dataclass(frozen=True, slots=True)
class Predicate:
    name: str  # the scheduler plugin's
    # Does what is the same for every node, once. None where every node would pass.
    prepare: Callable[[Model, Pod], Check | None]
    # It looks only at the node and at `placement.fit_of(pod)`, and more pods never turn its no into a yes.
    lasting: bool = False
    fixed: bool = False  # lasting, and its yes lasts too: other pods play no part
    advise: Callable[[Pod], str] = lambda pod: ""


def _nowhere(host: Host) -> bool:
    return False


def _node_name(model: Model, pod: Pod) -> Check | None:
    """A pod whose template names a node can run only there."""
    name = pod.pinned_to
    return (lambda host: host.name == name) if name else None


def _advise_on_node_name(pod: Pod) -> str:
    return f"its template has nodeName: {pod.pinned_to}"


def _node_resources_fit(model: Model, pod: Pod) -> Check | None:
    """The node has room for each resource that the pod requests, and for one more pod."""
    requests = pod.needs.requests

    def check(host: Host) -> bool:
        free = host.free
        for resource, amount in requests:  # noqa: SIM110 (the hottest loop, and all() takes twice as long)
            if amount > free.get(resource, 0):
                return False
        return True

    return check


def _node_ports(model: Model, pod: Pod) -> Check | None:
    """No other pod on the node has one of the pod's host ports."""
    wanted = pod.needs.ports
    if not wanted:
        return None

    def check(host: Host) -> bool:
        for used in host.ports:
            for port in wanted:
                is_same = port.number == used.number and port.protocol == used.protocol
                if is_same and (port.address == used.address or _ANY_ADDRESS in (port.address, used.address)):
                    return False
        return True

    return check


def _taint_toleration(model: Model, pod: Pod) -> Check | None:
    """Every NoSchedule and NoExecute taint needs a toleration."""
    is_tolerated = partial(tolerates, pod.needs.tolerations)

    def check(host: Host) -> bool:
        taints = host.node.taints
        return not taints or all(map(is_tolerated, taints))

    return check


def _node_affinity(model: Model, pod: Pod) -> Check | None:
    """The node's labels meet `nodeSelector` and the required node affinity."""
    terms = pod.needs.node_terms
    return None if terms is None else lambda host: any_selects(terms, host.labels, host.name)


def _node_unschedulable(model: Model, pod: Pod) -> Check | None:
    """A cordoned node takes only pods that tolerate the cordon."""
    return None if tolerates(pod.needs.tolerations, CORDON) else lambda host: not host.cordoned


def _inter_pod_affinity(model: Model, pod: Pod) -> Check | None:
    """Required affinity and anti-affinity to other pods, and other pods' anti-affinity to this one."""
    domain_counts, needs = model.domain_counts, pod.needs
    shunned = domain_counts.repelling(pod)
    if not (shunned or needs.affinity or needs.anti_affinity):
        return None
    shunned = shunned + [
        domain_counts.tally((Group.of(term, pod),), Scope(term.topology_key)) for term in needs.anti_affinity
    ]
    # One pod has to match all the affinity terms.
    groups = tuple(Group.of(term, pod) for term in needs.affinity)
    sought = [domain_counts.tally(groups, Scope(term.topology_key)) for term in needs.affinity]
    # Otherwise pods that seek their own kind could never start.
    is_first = not any(tally.counts for tally in sought) and domain_counts.belongs(pod, groups)

    def check(host: Host) -> bool:
        for tally in shunned:
            if tally.topology.domain_of.get(host.name) in tally.counts:
                return False
        for tally in sought:
            domain = tally.topology.domain_of.get(host.name)
            if domain is None or not (is_first or domain in tally.counts):
                return False
        return True

    return check


def _volume_zone(model: Model, pod: Pod) -> Check | None:
    """The node is in a zone and a region that the labels of the pod's volumes list."""
    if pod.storage is None:
        return None
    zones = [zone for volume in model.volumes.bound(pod.storage) for zone in volume.zones]
    if not zones:
        return None

    def check(host: Host) -> bool:
        labels = host.labels
        return labels.keys().isdisjoint(ZONE_LABELS) or all(
            labels.get(zone.key, labels.get(ZONE_LABELS[zone.key])) in zone.values for zone in zones
        )

    return check


def _pod_topology_spread(model: Model, pod: Pod) -> Check | None:
    """With the pod added, the node's domain is at most `maxSkew` ahead of the emptiest."""
    needs = pod.needs
    if not needs.spread:
        return None
    keys = tuple(each.term.topology_key for each in needs.spread)
    limits: list[tuple[str, dict[str, int], int]] = []
    for constraint in needs.spread:
        group, key = Group.of(constraint.term, pod), constraint.term.topology_key
        scope = Scope(
            key,
            keys,
            needs.node_terms if constraint.honors_affinity else None,
            needs.tolerations if constraint.honors_taints else None,
        )
        # Here, unlike anywhere else, an empty selector counts no pod.
        counted = group._replace(selector=group.selector or None)
        tally = model.domain_counts.tally((counted,), scope, living_only=True)
        all_hold_some = len(tally.counts) == len(tally.topology.sizes) >= constraint.domains_min
        least = min(tally.counts.values(), default=0) if all_hold_some else 0
        limits.append(
            (key, tally.counts, least + constraint.skew_max - model.domain_counts.belongs(pod, (group,)))
        )

    def check(host: Host) -> bool:
        for key, counts, most in limits:
            domain = host.labels.get(key)
            if domain is None or counts.get(domain, 0) > most:
                return False
        return True

    return check


def _advise_on_spread(pod: Pod) -> str:
    keys = ", ".join(each.term.topology_key for each in pod.needs.spread if not each.honors_taints)
    return keys and f"its spread over {keys} counts cordoned nodes too, unless it has nodeTaintsPolicy: Honor"


def _volume_binding(model: Model, pod: Pod) -> Check | None:
    """The node can reach the pod's volumes, and new ones can be made for it."""
    if pod.storage is None:
        return None
    volumes = model.volumes
    places = [volume.node_terms for volume in volumes.bound(pod.storage)]
    for key in pod.storage.claims:
        claim = volumes.facts.claims.get(key)
        if claim is None or not claim.usable or (claim.volume and claim.volume not in volumes.facts.volumes):
            return _nowhere
        if not claim.volume:
            storage_class = volumes.storage_class(claim.storage_class)
            if storage_class is None or not storage_class.waits_for_pod:
                return _nowhere
            if claim.selected_node:
                places.append(((Requirement("", "NameIn", (claim.selected_node,)),),))
    for _, storage_class in volumes.unprovisioned(pod):
        if storage_class is None:
            return _nowhere
        places.append(storage_class.node_terms)
    limits = [terms for terms in places if terms is not None]
    if not limits:
        return None
    return lambda host: all(any_selects(terms, host.labels, host.name) for terms in limits)


def _advise_on_volume_binding(pod: Pod) -> str:
    claims = ", ".join(pod.storage.claims) if pod.storage else ""
    return claims and f"it uses the claim {claims}"


def _node_volume_limits(model: Model, pod: Pod) -> Check | None:
    """The node's CSI drivers can attach the pod's volumes beside those that it has."""
    volumes = model.volumes
    if pod.storage is None or not volumes.facts.volume_limits:
        return None
    wanted: dict[str, dict[str, None]] = {}
    for driver, name in volumes.attachments(pod):
        wanted.setdefault(driver, {})[name] = None

    def check(host: Host) -> bool:
        limits = volumes.facts.volume_limits.get(host.name, {})
        for driver, names in wanted.items():
            if driver in limits:
                there = volumes.attached.get((host.name, driver), {})
                new = sum(name not in there for name in names)
                if new and len(there) + new > limits[driver]:
                    return False
        return True

    return check


def _volume_restrictions(model: Model, pod: Pod) -> Check | None:
    """No other pod has the pod's ReadWriteOncePod claims, and none on the node its inline disks."""
    if pod.storage is None:
        return None
    for key in pod.storage.claims:
        claim = model.volumes.facts.claims.get(key)
        if claim and claim.single_pod and model.volumes.users[key]:
            return _nowhere
    disks = pod.storage.disks
    if not disks:
        return None

    def check(host: Host) -> bool:
        return not any(
            disk.id == used.id and not (disk.shareable and used.shareable)
            for other in host.pods.values()
            if other.storage
            for used in other.storage.disks
            for disk in disks
        )

    return check


# By time spent for each node rejected, as bench/predicates.py measures it. The lasting ones lead,
# since a node that one of them rejects is never looked at again for pods of that fit.
STATIC_ORDER = (
    Predicate("NodeName", _node_name, lasting=True, fixed=True, advise=_advise_on_node_name),
    Predicate("NodeResourcesFit", _node_resources_fit, lasting=True),
    Predicate("NodePorts", _node_ports, lasting=True),
    Predicate("TaintToleration", _taint_toleration, lasting=True, fixed=True),
    Predicate("NodeAffinity", _node_affinity, lasting=True, fixed=True),
    Predicate("NodeUnschedulable", _node_unschedulable, lasting=True, fixed=True),
    Predicate("InterPodAffinity", _inter_pod_affinity),
    Predicate("VolumeZone", _volume_zone),
    Predicate("PodTopologySpread", _pod_topology_spread, advise=_advise_on_spread),
    Predicate("VolumeBinding", _volume_binding, advise=_advise_on_volume_binding),
    Predicate("NodeVolumeLimits", _node_volume_limits),
    Predicate("VolumeRestrictions", _volume_restrictions),
)


def order_for(policy: Policy) -> tuple[Predicate, ...]:
    """Those that the policy gives an order come first. Ties, and the rest, keep the static order."""
    orders = dict(policy.predicate_orders)
    return tuple(sorted(STATIC_ORDER, key=lambda each: (each.name not in orders, orders.get(each.name, 0))))
