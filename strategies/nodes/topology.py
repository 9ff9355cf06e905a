"""The nodes, and how many pods of a kind each topology domain holds.

A count is made when a rule first asks for it, from the label index, and is kept up to date as pods
move. So checking a node against affinity or spread is a look-up.
"""

from collections.abc import Iterable, Mapping
from typing import Generic, NamedTuple, TypeVar

from jobtide.pipeline.records.nodes.node import Node, Taint
from jobtide.pipeline.records.nodes.pod import Pod, PodTerm, Port, Toleration
from jobtide.pipeline.records.nodes.selectors import Requirement, Selector, any_selects, compares, selects

CORDON = Taint("node.kubernetes.io/unschedulable", "", "NoSchedule")
Item = TypeVar("Item")


class Host:
    """A node in the simulation."""

    __slots__ = ("closed", "cordoned", "free", "labels", "name", "node", "pods", "ports")

    def __init__(self, node: Node) -> None:
        self.node = node
        self.name = node.name
        self.labels = node.labels
        self.cordoned = node.unschedulable
        self.closed = False  # on its way out: not even a pod that tolerates the cordon may count on it
        self.free = dict(node.allocatable)
        self.pods: dict[str, Pod] = {}
        self.ports: list[Port] = []


def tolerates(tolerations: tuple[Toleration, ...], taint: Taint) -> bool:
    for each in tolerations:
        if each.effect not in ("", taint.effect) or each.key not in ("", taint.key):
            continue
        if each.operator == "Exists" or (
            each.value == taint.value
            if each.operator == "Equal"
            else compares(taint.value, each.operator, each.value)
        ):
            return True
    return False


class PodIndex:
    """The UIDs of pods, by label. With `SelectorIndex`, neither pods nor selectors are found by a scan."""

    def __init__(self) -> None:
        self._all: list[str] = []
        self._by_label: dict[tuple[str, str], list[str]] = {}

    def add(self, pod: Pod) -> None:
        self._all.append(pod.uid)
        for label in pod.labels.items():
            self._by_label.setdefault(label, []).append(pod.uid)

    def anchor(self, selector: Selector) -> Requirement | None:
        """The requirement that fewest pods meet, of those that can be looked up."""
        return min((each for each in selector if each.operator == "In"), key=self._size, default=None)

    def meeting(self, anchor: Requirement | None) -> Iterable[str]:
        if anchor is None:
            return self._all
        return [uid for value in anchor.values for uid in self._by_label.get((anchor.key, value), ())]

    def _size(self, requirement: Requirement) -> int:
        return sum(len(self._by_label.get((requirement.key, value), ())) for value in requirement.values)


class SelectorIndex(Generic[Item]):
    """Things that have a selector, each filed under one of its requirements."""

    def __init__(self) -> None:
        self._anchored: dict[tuple[str, str], list[Item]] = {}
        self._loose: list[Item] = []

    def add(self, anchor: Requirement | None, item: Item) -> None:
        if anchor is None:
            self._loose.append(item)
            return
        for value in anchor.values:
            self._anchored.setdefault((anchor.key, value), []).append(item)

    def near(self, labels: Mapping[str, str]) -> list[Item]:
        """All that select these labels, and a few that don't."""
        found = self._loose
        if self._anchored:
            for label in labels.items():
                if label in self._anchored:
                    found = found + self._anchored[label]
        return found


class Group(NamedTuple):
    """The pods that a term means, once it is known whose term it is."""

    selector: Selector | None
    namespaces: tuple[str, ...]
    namespace_selector: Selector | None

    @classmethod
    def of(cls, term: PodTerm, pod: Pod) -> "Group":
        selector = term.selector
        if selector is not None and (term.same_labels or term.other_labels):
            selector += tuple(
                Requirement(key, operator, (pod.labels[key],))
                for operator, keys in (("In", term.same_labels), ("NotIn", term.other_labels))
                for key in keys
                if key in pod.labels
            )
        own = not term.namespaces and term.namespace_selector is None
        return cls(selector, (pod.namespace,) if own else term.namespaces, term.namespace_selector)


class Scope(NamedTuple):
    """A topology key, and which nodes count for it."""

    key: str
    other_keys: tuple[str, ...] = ()
    node_terms: tuple[Selector, ...] | None = None
    tolerations: tuple[Toleration, ...] | None = None  # None where taints don't matter

    def includes(self, host: Host) -> bool:
        if self.key not in host.labels or any(key not in host.labels for key in self.other_keys):
            return False
        if self.node_terms is not None and not any_selects(self.node_terms, host.labels, host.name):
            return False
        # Spread goes by the cordon's taint, which a node that we drain will have by then.
        tainted = host.cordoned and (host.closed or host.node.cordon_tainted)
        taints = (*host.node.taints, CORDON) if tainted else host.node.taints
        return self.tolerations is None or all(tolerates(self.tolerations, taint) for taint in taints)


class Topology:
    def __init__(self, scope: Scope) -> None:
        self.scope = scope
        self.domain_of: dict[str, str] = {}  # by node
        self.sizes: dict[str, int] = {}  # nodes, by domain

    def update(self, host: Host) -> None:
        if host.name in self.domain_of:
            add_count(self.sizes, self.domain_of.pop(host.name), -1)
        if self.scope.includes(host):
            domain = self.domain_of[host.name] = host.labels[self.scope.key]
            add_count(self.sizes, domain, 1)


class Tally:
    __slots__ = ("counts", "groups", "living_only", "topology")

    def __init__(self, groups: tuple[Group, ...], topology: Topology, living_only: bool = False) -> None:
        self.groups = groups
        self.topology = topology
        self.living_only = living_only
        self.counts: dict[str, int] = {}  # by domain; never 0

    def add(self, host: Host, step: int) -> None:
        domain = self.topology.domain_of.get(host.name)
        if domain is not None:
            add_count(self.counts, domain, step)


def add_count(counts: dict[str, int], key: str, step: int) -> None:
    """A count of 0 is dropped."""
    if count := counts.pop(key, 0) + step:
        counts[key] = count


class DomainCounts:
    def __init__(
        self, hosts: Mapping[str, Host], where: Mapping[str, Host], namespaces: Mapping[str, dict[str, str]]
    ) -> None:
        self.index = PodIndex()
        self.work = 0  # pods and nodes looked at to make counts
        self._hosts, self._where, self._namespaces = hosts, where, namespaces
        self._topologies: dict[Scope, Topology] = {}
        self._minding_taints: list[Topology] = []
        self._tallies: dict[tuple[tuple[Group, ...], Scope, bool], Tally] = {}
        self._tally_index: SelectorIndex[Tally] = SelectorIndex()
        # These count the pods that have an anti-affinity term, not the pods that it means.
        self._repellers: dict[tuple[Group, str], Tally] = {}
        self._repeller_index: SelectorIndex[Tally] = SelectorIndex()

    def belongs(self, pod: Pod, groups: tuple[Group, ...]) -> bool:
        for selector, namespaces, namespace_selector in groups:
            if selector is None or not selects(selector, pod.labels):
                return False
            if pod.namespace not in namespaces and not (
                namespace_selector is not None and selects(namespace_selector, self._labels(pod.namespace))
            ):
                return False
        return True

    def tally(self, groups: tuple[Group, ...], scope: Scope, *, living_only: bool = False) -> Tally:
        """Of the pods that are in all the groups."""
        key = (groups, scope, living_only)
        tally = self._tallies.get(key)
        if tally is None:
            tally = self._tallies[key] = Tally(groups, self._topology(scope), living_only)
            if all(group.selector is not None for group in groups):
                anchor = self.index.anchor(tuple(each for group in groups for each in group.selector or ()))
                self._tally_index.add(anchor, tally)
                for uid in self.index.meeting(anchor):
                    self.work += 1
                    if (host := self._where.get(uid)) and self._counts(tally, host.pods[uid]):
                        tally.add(host, 1)
        return tally

    def repelling(self, pod: Pod) -> list[Tally]:
        """Where there are pods whose anti-affinity means this one."""
        near = self._repeller_index.near(pod.labels)
        return [each for each in near if each.counts and self.belongs(pod, each.groups)] if near else near

    def count(self, pod: Pod, host: Host, step: int) -> None:
        if self._tallies:
            for tally in self._tally_index.near(pod.labels):
                if self._counts(tally, pod):
                    tally.add(host, step)
        for term in pod.needs.anti_affinity:
            self._repeller(Group.of(term, pod), term.topology_key).add(host, step)

    def set_cordon(self, host: Host, cordoned: bool) -> None:
        host.cordoned = cordoned
        if not self._minding_taints:
            return
        for pod in host.pods.values():
            self.count(pod, host, -1)
        for topology in self._minding_taints:
            topology.update(host)
        for pod in host.pods.values():
            self.count(pod, host, 1)

    def _counts(self, tally: Tally, pod: Pod) -> bool:
        return not (tally.living_only and pod.gone_by is not None) and self.belongs(pod, tally.groups)

    def _labels(self, namespace: str) -> dict[str, str]:
        return self._namespaces.get(namespace) or {"kubernetes.io/metadata.name": namespace}

    def _repeller(self, group: Group, topology_key: str) -> Tally:
        tally = self._repellers.get((group, topology_key))
        if tally is None:
            tally = self._repellers[group, topology_key] = Tally(
                (group,), self._topology(Scope(topology_key))
            )
            if group.selector is not None:
                self._repeller_index.add(self.index.anchor(group.selector), tally)
        return tally

    def _topology(self, scope: Scope) -> Topology:
        topology = self._topologies.get(scope)
        if topology is None:
            topology = self._topologies[scope] = Topology(scope)
            self.work += len(self._hosts)
            for host in self._hosts.values():
                topology.update(host)
            if scope.tolerations is not None:
                self._minding_taints.append(topology)
        return topology
