"""Cluster API's Machines, and whether lowering a pool by one would remove the Machine that is meant."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass

from jobtide.pipeline.records.nodes.node import Node
from jobtide.pipeline.records.problem import Problem

GROUP_KINDS = ("MachineSet", "MachineDeployment", "MachinePool")
HEEDS_MARKS = "jobtide.dev/removes-marked-machines"
PASSING = ("PoolChanging", "SiblingDeleting")  # objections that are worth waiting out


@dataclass(frozen=True, slots=True)
class Machine:
    uid: str
    provider_id: str = ""
    owner: str = ""  # kind/namespace/name
    deleting: bool = False
    chosen: bool = False  # somebody else has marked it to go first


@dataclass(frozen=True, slots=True)
class MachineGroup:
    """A MachineSet, MachineDeployment or MachinePool. The outermost one is a Machine's pool."""

    owner: str = ""
    replicas: int = 1
    size_min: int = 0
    changing: bool = False
    managed_by: str | None = None  # the autoscaler that owns its replicas
    heeds_marks: bool = True  # it removes the marked Machine when it shrinks
    lowered_for: tuple[str, ...] = ()  # the UIDs of Machines


class Fleet:
    def __init__(self, machines: Mapping[str, Machine], groups: Mapping[str, MachineGroup]) -> None:
        self._machines, self._groups = machines, groups
        self._by_provider_id: dict[str, list[str]] = defaultdict(list)
        self._first_to_go: dict[str, list[str]] = defaultdict(list)  # by owner
        for key, machine in machines.items():
            self._by_provider_id[machine.provider_id].append(key)
            if (machine.deleting or machine.chosen) and not self._is_lowered_for(key):
                self._first_to_go[machine.owner].append(key)

    def machine_of(self, node: Node) -> str | None:
        """Its key. Where both have a provider's ID, that alone decides: a name may be another cluster's."""
        named = self._machines.get(node.machine)
        if named and not (named.provider_id and node.provider_id):
            return node.machine
        matches = self._by_provider_id.get(node.provider_id, []) if node.provider_id else []
        return matches[0] if len(matches) == 1 else None

    def pool_of(self, key: str) -> str:
        """Empty for a Machine that has no owner."""
        owner = self._machines[key].owner
        group = self._groups.get(owner)
        return group.owner if group and group.owner.startswith(GROUP_KINDS) else owner

    def is_going(self, key: str) -> bool:
        return self._machines[key].deleting or self._is_lowered_for(key)

    def _is_lowered_for(self, key: str) -> bool:
        pool = self._groups.get(self.pool_of(key))
        return pool is not None and self._machines[key].uid in pool.lowered_for

    def objection(self, key: str | None, others: int = 0) -> Problem | None:
        """To removing this Machine, after so many others of its pool."""
        if key is None:
            return Problem("NoMachine", "no Cluster API Machine has this node")
        if not (pool_key := self.pool_of(key)):
            return None
        pool, title = self._groups.get(pool_key), pool_key.replace("/", " ", 1)
        if pool is None:
            return Problem("NoPool", f"its Machine belongs to {title}, which jobtide can't scale")
        if pool.managed_by is not None:
            owner = pool.managed_by or "another autoscaler"
            return Problem("ManagedElsewhere", f"the replicas of {title} are managed by {owner}")
        if not pool.heeds_marks:
            fix = f'if it removes the marked one, annotate the pool with {HEEDS_MARKS}: "true"'
            return Problem("MachinePool", f"the provider of {title} may remove any Machine; {fix}")
        if pool.replicas - others <= pool.size_min:
            when = " once other nodes have gone" if pool.replicas > pool.size_min else ""
            return Problem("PoolAtMinimum", f"{title} is at its minimum size{when}")
        if pool.changing:
            return Problem("PoolChanging", f"{title} is rolling out or growing")
        for sibling in self._first_to_go.get(self._machines[key].owner, ()):
            if sibling != key:
                return Problem("SiblingDeleting", f"Machine {sibling} would go in its place")
        return None
