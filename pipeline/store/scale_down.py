"""Scale-down's part of the store.

Rounds are numbered as they start. "Not before round n" is how everything here says that a verdict
has been overtaken: by a change to the node, by a change to the rules, or by a step of its drain.
"""

from dataclasses import dataclass, field
from typing import Any, Literal

from jobtide.pipeline.events.nodes import NodeCommandEnded
from jobtide.pipeline.records.nodes.facts import Cluster
from jobtide.pipeline.records.nodes.node import Capacity, Drain, Marks
from jobtide.pipeline.records.nodes.policy import Findings
from jobtide.pipeline.records.problem import Problem

NOT_WATCHING = "not watching the cluster yet"
LISTING = "still listing the cluster"

CommandKind = Literal["mark", "read", "rehearse", "evict", "delete", "remove", "spare", "call"]


@dataclass(slots=True)
class SentCommand:
    """The one command that is out for a node."""

    kind: CommandKind
    command: int
    version: str  # of the node, when it was sent
    decision: str = ""
    marks: Marks | None = None  # that it writes
    outcome: NodeCommandEnded | None = None


@dataclass(slots=True)
class Progress:
    """What this process remembers of a drain. A successor starts afresh, which only repeats a check."""

    cordoned_at: float
    resumed: bool = False  # pods may have been evicted uncounted: by a predecessor, or with no reply
    settled: bool = False
    rehearsed: bool = False
    pods_confirmed: bool = False  # a fresh read has just agreed with the watch
    evicting: list[str] = field(default_factory=list)  # the UIDs that the first eviction set out with
    evicted: int = 0
    advanced_at: float = 0.0  # the latest sign that its evictions get somewhere
    was_ending: bool = False  # at the last step, one of its pods was
    call_at: float = 0.0  # of the webhook, after a failure
    obstacle: str = ""  # why its removal has to be tried again
    announced: str = ""  # the id of its `node.remove` decision
    machine: Literal["", "removed", "spared"] = ""
    abandoned: Problem | None = None


@dataclass(slots=True)
class Tending:
    """A node that has our marks, is about to, or has just lost them."""

    sent: SentCommand | None = None
    progress: Progress | None = None
    retry_at: float = 0.0
    rests_until: float = 0.0  # after a drain that failed
    failure: str = ""  # why it did
    refusal: Problem | None = None


@dataclass(slots=True)
class PolicyReport:
    given_back: Capacity = field(default_factory=Capacity)
    written: dict[str, Any] | None = None
    writing: dict[str, Any] | None = None
    command: int = 0
    earliest: float = 0.0


@dataclass(slots=True)
class ScaleDown:
    cluster: Cluster = field(default_factory=Cluster)
    blind: str = NOT_WATCHING
    blind_since: float = 0.0

    rounds: int = 0  # started so far
    planning: bool = False  # a round is under way, and its half-done work is not in the store
    round_wanted: bool = False
    round_started_at: float = 0.0
    round_earliest: float = 0.0
    round_at: float | None = None  # of the next round, or the next slice of this one
    act_at: float | None = None

    findings: Findings = field(default_factory=Findings)
    found_in: int = 0  # the round that they come from
    trusted_from: int = 0
    stirred: dict[str, int] = field(default_factory=dict)  # by node: the first round to trust about it
    podless_jobs: dict[str, dict[str, int]] = field(default_factory=dict)  # as the latest round saw them
    unneeded_since: dict[str, float] = field(default_factory=dict)
    awaited_jobs: dict[str, dict[str, str]] = field(default_factory=dict)  # their nodes, by ScaledJob and Job
    tending: dict[str, Tending] = field(default_factory=dict)
    reports: dict[str, PolicyReport] = field(default_factory=dict)

    @property
    def wake_at(self) -> float | None:
        if self.round_at is None or self.act_at is None:
            return self.act_at if self.round_at is None else self.round_at
        return min(self.round_at, self.act_at)

    def want_round(self, now: float) -> None:
        self.round_wanted = True
        if not self.planning and not self.blind:
            self.round_at = max(now, self.round_earliest)

    def stir(self, node: str, now: float) -> None:
        self.stirred[node] = self.rounds + 1
        self.want_round(now)

    def distrust(self, now: float) -> None:
        self.trusted_from = self.rounds + 1
        self.want_round(now)

    def drain_of(self, name: str) -> Drain | None:
        """A cordon counts from when it is sent, and a reopening from when it is seen."""
        tending = self.tending.get(name)
        marks = tending.sent.marks if tending and tending.sent else None
        return (marks and marks.drain) or self.cluster.nodes[name].marks.drain
