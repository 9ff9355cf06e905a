"""A ScaleDownPolicy, as the stages use it, and what a round finds under it."""

from dataclasses import dataclass, field, replace
from typing import Literal

from jobtide.pipeline.records.nodes.node import Capacity, Load, Node, Removal
from jobtide.pipeline.records.nodes.pod import Pod
from jobtide.pipeline.records.nodes.selectors import Selector, selects
from jobtide.pipeline.records.problem import Condition, Problem

RunningJobs = Literal["Wait", "Evict"]
_ORDINARY_REASONS = (
    *("NoPolicy", "NotExamined", "MinNodes", "ControlPlane", "ScaleDownDisabled", "AlreadyLeaving"),
    *("Utilized", "RunningJob", "Booked", "NeededSoon", "Destination", "NoPlace"),
)


@dataclass(frozen=True, slots=True)
class Policy:
    name: str
    uid: str = ""
    generation: int = 1
    selector: Selector | None = None  # None where it can't be read
    problem: Problem | None = None  # with one, only the fields above mean anything
    nodes_min: int = 0
    utilization_max: float = 0.0
    unneeded_s: float = 0.0
    delay_after_add_s: float = 0.0
    settle_s: float = 0.0
    removals_max: int = 1
    drains_max: int = 1
    removal: Removal = "HandOff"
    running_jobs: RunningJobs = "Wait"
    predicate_orders: tuple[tuple[str, int], ...] = ()  # by today's plugin names
    warning: Problem | None = None
    collect_s: float = 600.0
    expendable_below: int = -10
    schedulers: tuple[str, ...] = ()
    controllers: tuple[str, ...] = ()  # as `Pod.owner_kind`
    # From its status, as last saved.
    conditions: tuple[Condition, ...] = ()
    given_back: Capacity = field(default_factory=Capacity)
    failures: tuple[tuple[str, str], ...] = ()  # nodes whose drain has lately failed, each with a sentence

    @property
    def without_status(self) -> "Policy":
        return replace(self, conditions=(), given_back=Capacity(), failures=())

    def selects(self, node: Node) -> bool:
        return self.selector is not None and selects(self.selector, node.labels)

    def is_expendable(self, pod: Pod) -> bool:
        return pod.priority < self.expendable_below


@dataclass(frozen=True, slots=True)
class Move:
    namespace: str
    name: str
    uid: str
    to: str  # where it fits, though the real scheduler may choose another node; empty if it is expendable


@dataclass(frozen=True, slots=True)
class Verdict:
    policy: str
    reason: str
    message: str
    load: Load | None = None  # None for a node that is needed
    moves: tuple[Move, ...] = ()  # the pods to evict, those under a budget first
    jobs: tuple[str, ...] = ()  # the pods to wait for
    awaits: str = ""  # what has yet to leave a node that has no pod to move

    @property
    def removable(self) -> bool:
        return self.load in ("empty", "pods")

    @property
    def is_blocked(self) -> bool:
        """It stays for a reason that somebody could remove."""
        return self.load is None and self.reason not in _ORDINARY_REASONS

    @property
    def evictions(self) -> list[str]:
        return [f"{move.namespace}/{move.name}" for move in self.moves]


@dataclass(slots=True)
class Pool:
    """The nodes that one policy selects."""

    nodes: int = 0
    added_at: float = 0.0  # when the newest came
    overlap: str = ""  # a sentence, if another policy selects one of them too


@dataclass(slots=True)
class Findings:
    verdicts: dict[str, Verdict] = field(default_factory=dict)  # by node
    unneeded: list[str] = field(default_factory=list)  # not yet being drained, in the order to take them
    pools: dict[str, Pool] = field(default_factory=dict)  # by policy
    hints: dict[str, str] = field(default_factory=dict)  # by placeholder UID: its node; empty if none fits
    booked: dict[str, None] = field(default_factory=dict)  # nodes
    review_at: float | None = None  # when time alone may change a verdict
