"""Required affinity and anti-affinity to other pods, and other pods' anti-affinity to this one."""

from jobtide.pipeline.records.nodes.pod import Pod
from jobtide.strategies.nodes.host import Host
from jobtide.strategies.nodes.model import Model
from jobtide.strategies.nodes.predicates.base import Check, Predicate
from jobtide.strategies.nodes.topology import Group, Scope


def _prepare(model: Model, pod: Pod) -> Check | None:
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


INTER_POD_AFFINITY = Predicate("InterPodAffinity", _prepare)
