"""What a round looks up about nodes and pods: owners, budgets, volumes and bookings."""

from dataclasses import dataclass, field

from jobtide.pipeline.records.nodes.machines import Machine, MachineGroup
from jobtide.pipeline.records.nodes.pod import Pod
from jobtide.pipeline.records.nodes.selectors import Selector

# The labels that tie a volume to a place, each with its current spelling.
ZONE_LABELS = {
    "topology.kubernetes.io/zone": "topology.kubernetes.io/zone",
    "topology.kubernetes.io/region": "topology.kubernetes.io/region",
    "failure-domain.beta.kubernetes.io/zone": "topology.kubernetes.io/zone",
    "failure-domain.beta.kubernetes.io/region": "topology.kubernetes.io/region",
}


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
