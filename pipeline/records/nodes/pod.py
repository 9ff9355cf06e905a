"""Any pod of the cluster: what it asks of a node, and what protects it from eviction."""

from dataclasses import dataclass
from typing import Literal

from jobtide.pipeline.records.nodes.selectors import Selector


@dataclass(frozen=True, slots=True)
class Toleration:
    key: str = ""
    operator: str = "Equal"
    value: str = ""
    effect: str = ""


@dataclass(frozen=True, slots=True)
class Port:
    number: int
    protocol: str
    address: str


@dataclass(frozen=True, slots=True)
class PodTerm:
    """The pods that a rule is about, and the node label whose values are its domains."""

    topology_key: str
    selector: Selector | None  # None selects no pod
    namespaces: tuple[str, ...] = ()  # with no selector either: the namespace of the pod that has the rule
    namespace_selector: Selector | None = None
    same_labels: tuple[str, ...] = ()
    other_labels: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True)
class Spread:
    term: PodTerm
    skew_max: int
    domains_min: int = 1
    honors_affinity: bool = True
    honors_taints: bool = False


@dataclass(frozen=True, slots=True)
class Needs:
    """The hard scheduling rules of a pod's spec. Replicas have the same."""

    key: str  # equal for equal needs
    requests: tuple[tuple[str, int], ...]  # millicores, else whole units; all above 0; `pods` is one of them
    tolerations: tuple[Toleration, ...] = ()
    node_terms: tuple[Selector, ...] | None = None  # one must hold; None where any node will do
    ports: tuple[Port, ...] = ()
    affinity: tuple[PodTerm, ...] = ()
    anti_affinity: tuple[PodTerm, ...] = ()
    spread: tuple[Spread, ...] = ()
    unmodelled: str = ""  # something that the simulator can't judge
    scheduler: str = ""  # empty for one that is known to have the default filters


@dataclass(frozen=True, slots=True)
class Disk:
    """A network disk that is named in the pod itself."""

    id: str
    driver: str  # the CSI driver that attaches it, if one does
    shareable: bool


@dataclass(frozen=True, slots=True)
class Storage:
    claims: tuple[str, ...] = ()  # namespace/name
    ephemeral: tuple[str | None, ...] = ()  # the StorageClass of each; None for the default
    disks: tuple[Disk, ...] = ()


@dataclass(frozen=True, slots=True)
class Protection:
    """The marks that jobtide put on its own Jobs' pods are left out."""

    mark: str = ""  # a do-not-evict annotation
    mark_ends_at: float | None = None
    safe_to_evict: bool = False
    until_completion: bool = False
    local_volume: str = ""  # one whose data would be lost


@dataclass(slots=True)
class Pod:
    """Never changed, but not frozen either: that would take several times as long to make one."""

    namespace: str
    name: str
    uid: str
    labels: dict[str, str]
    needs: Needs
    node: str = ""
    owner_kind: str = ""  # of its controller; a kind that isn't built in has its group appended
    owner_name: str = ""
    owner_uid: str = ""
    resident: bool = False  # a DaemonSet's or a mirror pod: it goes with its node
    storage: Storage | None = None
    protection: Protection = Protection()
    created_at: float = 0.0  # read only in kube-system, where it matters
    gone_by: float | None = None  # set while it terminates: when to stop waiting for it
    booking: str = ""  # the namespace/name of the ProvisioningRequest that it consumes
    idle: bool = False  # finished, or gated: it wants no room
    pinned_to: str = ""  # a template's `nodeName`
    nominated: str = ""
    priority: int = 0
    health: Literal["ready", "unready", "pending"] = "ready"  # as the Eviction API tells them apart

    @property
    def title(self) -> str:
        return f"{self.namespace}/{self.name}"
