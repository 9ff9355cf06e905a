"""A node, with the marks that jobtide has left on it."""

from collections.abc import Iterable
from dataclasses import astuple, dataclass
from typing import Literal

# An empty node that is in one of these phases for longer is stuck, and gives its slot to another.
STUCK_S = {"removing": 600.0, "asking": 60.0}
Removal = Literal["HandOff", "DeleteNode", "ClusterAPI", "Webhook"]
DrainPhase = Literal["waiting", "settling", "evicting", "removing", "asking", "released"]
# What stands between a node and its removal: nothing, pods that have to leave, or Jobs that have to end.
Load = Literal["empty", "pods", "jobs"]

GPUS = ("nvidia.com/gpu", "amd.com/gpu", "gpu.intel.com/i915", "gpu.intel.com/xe", "habana.ai/gaudi")
NODE_POOL_LABEL = "karpenter.sh/nodepool"
KEEP_ANNOTATIONS = ("cluster-autoscaler.kubernetes.io/scale-down-disabled", "karpenter.sh/do-not-disrupt")


@dataclass(frozen=True, slots=True)
class Taint:
    key: str
    value: str
    effect: str


@dataclass(frozen=True, slots=True)
class Drain:
    """A drain's progress. It is written on the node, so that any process can finish or undo it."""

    policy: str
    phase: DrainPhase
    since: float  # of this phase
    load: Load
    removal: Removal
    cordoned: bool  # by us; false where the node was cordoned already

    @property
    def is_over(self) -> bool:
        """The machine's owner may have heard of it, and may be ending the machine."""
        return self.phase in ("asking", "released")

    @property
    def is_on_offer(self) -> bool:
        """It is over, but nobody has agreed to take the node."""
        return self.phase == "asking" or (self.phase, self.removal) == ("released", "HandOff")


@dataclass(frozen=True, slots=True)
class Marks:
    drain: Drain | None = None
    booked: tuple[str, ...] | None = None  # while it holds a booking: the `KEEP_ANNOTATIONS` that are ours

    @property
    def holds_cordon(self) -> bool:
        return self.drain is not None and self.drain.cordoned

    @property
    def need_tending(self) -> bool:
        return self.booked is not None or (self.drain is not None and self.drain.phase != "released")


@dataclass(frozen=True, slots=True)
class Node:
    name: str
    uid: str
    version: str
    labels: dict[str, str]
    allocatable: dict[str, int]
    taints: tuple[Taint, ...] = ()  # those that keep pods off
    unschedulable: bool = False
    cordon_tainted: bool = False  # the node controller has added the cordon's taint, which `taints` omits
    ready: bool = True
    created_at: float = 0.0
    leaving: str = ""  # how we know that somebody else is removing it
    leaving_until: float | None = None  # after which Cluster Autoscaler itself takes its taint for stale
    keep_annotations: tuple[str, ...] = ()  # other people's, whatever their value
    kept_by: str = ""  # one of those that says true
    marks: Marks = Marks()
    provider_id: str = ""
    machine: str = ""  # the namespace/name that Cluster API has noted on it
    attached: tuple[str, ...] = ()  # the handles of the volumes in its status
    dead_at: float | None = None  # from when its kubelet isn't expected to confirm anything

    def is_leaving(self, now: float) -> bool:
        return bool(self.leaving) and (self.leaving_until is None or now < self.leaving_until)


@dataclass(frozen=True, slots=True)
class Capacity:
    """What some nodes have for pods."""

    nodes: int = 0
    millicores: int = 0
    memory_bytes: int = 0
    gpus: int = 0

    @classmethod
    def of(cls, nodes: Iterable[Node]) -> "Capacity":
        amounts = [node.allocatable for node in nodes]
        cpu, memory, *gpus = (sum(each.get(name, 0) for each in amounts) for name in ("cpu", "memory", *GPUS))
        return cls(len(amounts), cpu, memory, sum(gpus))

    def plus(self, other: "Capacity", times: int = 1) -> "Capacity":
        return Capacity(*(max(a + times * b, 0) for a, b in zip(astuple(self), astuple(other), strict=True)))

    def as_json(self) -> dict[str, float]:
        cpu = self.millicores / 1000
        return {"nodes": self.nodes, "cpu": cpu, "memoryBytes": self.memory_bytes, "gpus": self.gpus}
