"""What a round finds."""

from dataclasses import dataclass, field

from jobtide.pipeline.records.nodes.node import Load

_ORDINARY_REASONS = (
    *("NoPolicy", "NotExamined", "MinNodes", "ControlPlane", "ScaleDownDisabled", "AlreadyLeaving"),
    *("Utilized", "RunningJob", "Booked", "NeededSoon", "Destination", "NoPlace"),
)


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
