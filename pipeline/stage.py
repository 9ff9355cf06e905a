"""What a stage is given, and what it can do. A stage is a function of a turn: a ScaledJob's, or scale-down's.

It reads no clock, random source or environment, and keeps its state in the store.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, get_args

from jobtide.pipeline.commands import Command
from jobtide.pipeline.decisions import Decision, Mode
from jobtide.pipeline.events.process import CommandEnded
from jobtide.pipeline.node_commands import NodeCommand
from jobtide.pipeline.records.problem import Problem
from jobtide.pipeline.records.scaled_job import ScaledJobRecord
from jobtide.pipeline.specs.groups import KEDA_GROUP
from jobtide.pipeline.store.scaled_job import Cause, ScaledJobState, Sent, Touch
from jobtide.pipeline.store.store import Store


@dataclass(slots=True)
class Output:
    """The result of one step."""

    commands: list[Command] = field(default_factory=list)
    decisions: list[Decision] = field(default_factory=list)


@dataclass(slots=True)
class Plan:
    """How many Jobs to create in this turn. One stage proposes, and those after it may limit."""

    needed: int  # for messages that no Job is on its way for
    count: int  # to create
    reason: str
    inputs: dict[str, Any]  # the numbers behind it
    held: Problem | None = None  # the tightest limit
    pods: int = 0  # under `parallelismMode: fit`, to be shared out among the Jobs
    spare: int = 0  # under dispatch, unfinished Jobs that can be given a message

    def limit(self, most: int, reason: str, message: str) -> None:
        """Create at most `most` Jobs now. The reason is announced if that leaves work waiting."""
        most = max(most, 0)
        if most < self.count:
            self.count, self.held = most, Problem(reason, message)


@dataclass(slots=True)
class Result:
    """What came of a Job's attempt, as counting has found in this turn, for the steps after it.

    started    it can take a message from now on
    took       a take was booked on it, `seconds` after that
    reported   its worker has said that it has its work
    succeeded  it has done its work
    idle       it has succeeded, `seconds` after its start, without finding any
    fruitless  it has succeeded while messages waited, and the queue never moved
    missed     likewise, but other members of its group had the partitions with lag
    crashed    its container or its pod has failed after `seconds`
    failed     it has failed for good, after `seconds`
    unused     it has left messages waiting for `claimTimeout`
    """

    kind: Literal[
        "started", "took", "reported", "succeeded", "idle", "fruitless", "missed", "crashed", "failed",
        "unused",
    ]  # fmt: skip
    job: str
    seconds: float = 0.0


class _Turn:
    __slots__ = ("_mode", "_output", "now", "store")

    store: Store
    now: float
    _mode: Mode
    _output: Output

    def command_id(self) -> int:
        self.store.commands += 1
        return self.store.commands

    def _announce(self, mode: Mode, type: str, subject: str, data: dict[str, Any]) -> Decision:
        store = self.store
        store.decisions += 1
        id = f"{store.run}-{store.decisions}"
        decision = Decision(id, store.decisions, self.now, mode, type, subject, data)
        self._output.decisions.append(decision)
        return decision


class Turn(_Turn):
    """One ScaledJob's pass through its stages, after an event touched it or its timer came."""

    __slots__ = ("changes", "is_short", "outcome", "plan", "record", "results", "rules", "state", "wake")

    def __init__(
        self,
        store: Store,
        state: ScaledJobState,
        record: ScaledJobRecord,
        touch: Touch,
        mode: Mode,
        output: Output,
    ) -> None:
        self.store, self.now, self._mode, self._output = store, store.now, mode, output
        self.state = state
        self.record = record
        self.rules = record.rules
        _, self.changes, self.outcome = touch
        self.is_short = False
        self.results: list[Result] = []
        self.plan: Plan | None = None  # None while there is nothing new to decide on
        self.wake: float | None = None

    @property
    def namespace(self) -> str:
        return self.record.namespace

    @property
    def name(self) -> str:
        return self.record.name

    @property
    def waiting(self) -> int | None:
        """Messages that wait; None while that is unknown."""
        return self.state.waiting

    @property
    def unfinished(self) -> int:
        return self.state.unfinished

    @property
    def pending(self) -> int:
        """Unfinished Jobs whose pod has not started."""
        return self.state.pending

    @property
    def started(self) -> int:
        """A running total of the Jobs that have been decided on, less those that were refused."""
        return self.state.creation.created + len(self.state.creation.unsettled)

    @property
    def notes(self) -> dict[str, Any]:
        """Where custom stages keep plain JSON for this ScaledJob, until the process ends."""
        return self.state.notes

    @property
    def halted(self) -> bool:
        """No Job is to be created or deleted."""
        return self.record.paused or self.record.problem is not None or self.store.stopping

    def reached(self, time: float) -> bool:
        """Whether `time` has come. If not, the stages run again when it does.

        Ask in every turn for as long as it matters: only the earliest time of a turn is remembered.
        """
        if time <= self.now:
            return True
        if self.wake is None or time < self.wake:
            self.wake = time
        return False

    def send(self, command: Command, sent: Sent) -> None:
        self.state.sent[command.id] = sent
        self._output.commands.append(command)

    def decide(self, type: str, reason: str, message: str, **data: Any) -> str:
        """Announce a decision about this ScaledJob, and return its id."""
        record = self.record
        about = {"namespace": record.namespace, "scaledJob": record.name}
        if record.keda:
            about["group"] = KEDA_GROUP
        mode: Mode = "shadow" if record.keda == "shadow" and self._mode != "replay" else self._mode
        data = {**about, "reason": reason, "message": message, **data}
        decision = self._announce(mode, type, f"{record.namespace}/{record.name}", data)
        self.state.decided[type] = decision
        return decision.id

    def tell_refusal(self, sent: Sent, outcome: CommandEnded) -> None:
        self.decide(
            "command.failed", outcome.reason, outcome.message, decision=sent.decision, jobs=[sent.job]
        )


class NodeTurn(_Turn):
    """One pass through scale-down's stages, when its timer has come."""

    def __init__(self, store: Store, mode: Mode, output: Output) -> None:
        self.store, self.now, self._mode, self._output = store, store.now, mode, output
        self.state = store.scale_down
        self.cluster = store.scale_down.cluster

    def reached(self, time: float) -> bool:
        """Whether `time` has come. If not, the stages that act run again when it does."""
        if time <= self.now:
            return True
        if self.state.act_at is None or time < self.state.act_at:
            self.state.act_at = time
        return False

    def send(self, command: NodeCommand) -> None:
        self._output.commands.append(command)

    def decide(self, type: str, node: str, policy: str, reason: str, message: str, **data: Any) -> str:
        """Announce a decision about a node, and return its id."""
        data = {"node": node, "policy": policy, "reason": reason, "message": message, **data}
        return self._announce(self._mode, type, node, data).id


Stage = Callable[[Turn], None]
NodeStage = Callable[[NodeTurn], None]
StagePicker = Callable[[ScaledJobState], Sequence[Stage]]  # asked again after each edit


def wakes_on(*causes: Cause) -> Callable[[Stage], Stage]:
    """The stage runs in short turns of these causes, and in whole ones."""

    def declare(stage: Stage) -> Stage:
        vars(stage)["causes"] = causes
        return stage

    return declare


def short_turns(stages: Sequence[Stage]) -> dict[Cause, Sequence[Stage]]:
    """There are none beside a stage that doesn't say when it wakes, as that may do anything at any time."""
    if not all(hasattr(stage, "causes") for stage in stages):
        return {}
    causes = (cause for cause in get_args(Cause) if cause != "any")
    return {cause: [stage for stage in stages if cause in vars(stage)["causes"]] for cause in causes}
