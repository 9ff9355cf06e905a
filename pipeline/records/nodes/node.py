"""A node, with the marks that jobtide has left on it."""

from dataclasses import dataclass
from typing import Literal

Removal = Literal["HandOff", "DeleteNode", "ClusterAPI"]
DrainPhase = Literal["waiting", "settling", "evicting", "removing", "released"]
# What stands between a node and its removal: nothing, pods that have to leave, or Jobs that have to end.
Load = Literal["empty", "pods", "jobs"]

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

    def is_leaving(self, now: float) -> bool:
        return bool(self.leaving) and (self.leaving_until is None or now < self.leaving_until)
