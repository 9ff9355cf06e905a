"""With the pod added, the node's domain is at most `maxSkew` ahead of the emptiest."""

from jobtide.pipeline.records.nodes.pod import Pod
from jobtide.strategies.nodes.host import Host
from jobtide.strategies.nodes.model import Model
from jobtide.strategies.nodes.predicates.base import Check, Predicate
from jobtide.strategies.nodes.topology import Group, Scope


def _prepare(model: Model, pod: Pod) -> Check | None:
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


def _advise(pod: Pod) -> str:
    keys = ", ".join(each.term.topology_key for each in pod.needs.spread if not each.honors_taints)
    return keys and f"its spread over {keys} counts cordoned nodes too, unless it has nodeTaintsPolicy: Honor"


POD_TOPOLOGY_SPREAD = Predicate("PodTopologySpread", _prepare, advise=_advise)
