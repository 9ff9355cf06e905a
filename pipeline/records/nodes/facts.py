"""The whole cluster, with what a round looks up in it: Machines, owners, budgets, volumes and bookings."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field, fields

from jobtide.pipeline.records.nodes.node import Node
from jobtide.pipeline.records.nodes.pod import Pod
from jobtide.pipeline.records.nodes.policy import Policy
from jobtide.pipeline.records.nodes.selectors import Selector
from jobtide.pipeline.records.problem import Problem

GROUP_KINDS = ("MachineSet", "MachineDeployment", "MachinePool")
HEEDS_MARKS = "jobtide.dev/removes-marked-machines"
PASSING = ("PoolChanging", "SiblingDeleting")  # objections that are worth waiting out
# The labels that tie a volume to a place, each with its current spelling.
ZONE_LABELS = {
    "topology.kubernetes.io/zone": "topology.kubernetes.io/zone",
    "topology.kubernetes.io/region": "topology.kubernetes.io/region",
    "failure-domain.beta.kubernetes.io/zone": "topology.kubernetes.io/zone",
    "failure-domain.beta.kubernetes.io/region": "topology.kubernetes.io/region",
}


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
    """Cluster API's Machines, and whether lowering a pool by one would remove the Machine that is meant."""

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


@dataclass(frozen=True, slots=True)
class Owner:
    uid: str
    pinned_to: str = ""  # its template's `nodeName`


@dataclass(frozen=True, slots=True)
class Budget:
    namespace: str
    selector: Selector | None
    allowed: int
    frees_unready: bool = False  # a pod that isn't ready may go, and spends nothing


@dataclass(frozen=True, slots=True)
class Claim:
    volume: str = ""  # empty until it is bound
    storage_class: str | None = None  # None for the default
    selected_node: str = ""
    usable: bool = True  # neither lost nor being deleted
    single_pod: bool = False  # ReadWriteOncePod


@dataclass(frozen=True, slots=True)
class Volume:
    node_terms: tuple[Selector, ...] | None = None
    zones: Selector = ()  # its zone and region labels
    driver: str = ""
    handle: str = ""


@dataclass(frozen=True, slots=True)
class Attachment:
    node: str
    volume: str  # a PersistentVolume's name, or the handle of a disk that is named in a pod


@dataclass(frozen=True, slots=True)
class StorageClass:
    driver: str  # empty where it provisions nothing
    waits_for_pod: bool = False
    node_terms: tuple[Selector, ...] | None = None
    default_since: float | None = None


@dataclass(frozen=True, slots=True)
class PodSet:
    template: str  # namespace/name
    count: int


@dataclass(frozen=True, slots=True)
class Booking:
    """A ProvisioningRequest that is Provisioned, and has neither failed nor expired."""

    pod_sets: tuple[PodSet, ...]
    provisioned_at: float


@dataclass(frozen=True, slots=True)
class JobTemplate:
    pod: Pod
    pods: int


@dataclass(slots=True)
class Facts:
    """Tables by name, or by namespace/name. An owner's or a group's key starts with its kind and a slash."""

    owners: dict[str, Owner] = field(default_factory=dict)
    budgets: dict[str, Budget] = field(default_factory=dict)
    namespaces: dict[str, dict[str, str]] = field(default_factory=dict)  # their labels
    claims: dict[str, Claim] = field(default_factory=dict)
    volumes: dict[str, Volume] = field(default_factory=dict)
    storage_classes: dict[str, StorageClass] = field(default_factory=dict)
    volume_limits: dict[str, dict[str, int]] = field(default_factory=dict)  # by node, then by driver
    bookings: dict[str, Booking] = field(default_factory=dict)
    pod_templates: dict[str, Pod] = field(default_factory=dict)
    job_templates: dict[str, JobTemplate] = field(default_factory=dict)  # by ScaledJob
    attachments: dict[str, Attachment] = field(default_factory=dict)
    machines: dict[str, Machine] = field(default_factory=dict)
    machine_groups: dict[str, MachineGroup] = field(default_factory=dict)
    static_pools: dict[str, int] = field(default_factory=dict)  # Karpenter's, with their replicas


@dataclass(slots=True)
class Cluster:
    policies: dict[str, Policy] = field(default_factory=dict)
    nodes: dict[str, Node] = field(default_factory=dict)
    # By node, then UID. A node's dict is replaced, never changed, so that a view needn't copy every pod.
    bound: dict[str, dict[str, Pod]] = field(default_factory=dict)
    unbound: dict[str, Pod] = field(default_factory=dict)
    facts: Facts = field(default_factory=Facts)

    def view(self) -> "Cluster":
        """A copy that later events leave as it is."""
        facts = Facts(*(dict(getattr(self.facts, table.name)) for table in fields(Facts)))
        return Cluster(dict(self.policies), dict(self.nodes), dict(self.bound), dict(self.unbound), facts)

    def put_pod(self, pod: Pod) -> None:
        if pod.node:
            self.unbound.pop(pod.uid, None)
            self.bound[pod.node] = {**self.bound.get(pod.node, {}), pod.uid: pod}
        else:
            self.unbound[pod.uid] = pod

    def drop_pod(self, uid: str, node: str) -> None:
        self.unbound.pop(uid, None)
        rest = dict(self.bound.pop(node, ()))
        rest.pop(uid, None)
        if rest:
            self.bound[node] = rest
