"""What a stage is given, and what it can do."""

from dataclasses import dataclass, field
from typing import Any, Protocol

from jobtide.pipeline.commands import Command
from jobtide.pipeline.decisions import Decision, Mode
from jobtide.pipeline.records.problem import Problem
from jobtide.pipeline.records.scaled_job import ScaledJobRecord
from jobtide.pipeline.specs.keda import KEDA_GROUP
from jobtide.pipeline.store.scaled_job import ScaledJobState, Sent
from jobtide.pipeline.store.store import Store
from jobtide.pipeline.store.touch import Touch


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

    def limit(self, most: int, reason: str, message: str) -> None:
        """Create at most `most` Jobs now. The reason is announced if that leaves work waiting."""
        most = max(most, 0)
        if most < self.count:
            self.count, self.held = most, Problem(reason, message)


class Turn:
    """One ScaledJob's pass through the stages, after an event touched it or its timer came."""

    __slots__ = (
        "_mode", "_output", "changes", "now", "outcome", "plan", "record", "resting", "rules", "state",
        "store", "wake",
    )  # fmt: skip

    def __init__(
        self,
        store: Store,
        state: ScaledJobState,
        record: ScaledJobRecord,
        touch: Touch,
        mode: Mode,
        output: Output,
    ) -> None:
        self.store = store
        self.state = state
        self.record = record
        self.rules = record.rules
        self.now = store.now
        self.changes, self.outcome = touch
        self.plan: Plan | None = None  # None while there is nothing new to decide on
        self.wake: float | None = None
        self.resting: tuple[Stage, ...] = ()
        self._mode = mode
        self._output = output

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

    def rest(self, stage: "Stage") -> None:
        """The stage has nothing to do for this `record`, so it needn't be run until there is another."""
        self.resting += (stage,)

    def command_id(self) -> int:
        self.store.commands += 1
        return self.store.commands

    def send(self, command: Command, sent: Sent) -> None:
        self.state.sent[command.id] = sent
        self._output.commands.append(command)

    def decide(self, type: str, reason: str, message: str, **data: Any) -> str:
        """Announce a decision about this ScaledJob, and return its id."""
        store, record = self.store, self.record
        store.decisions += 1
        about = {"namespace": record.namespace, "scaledJob": record.name}
        if record.keda:
            about["group"] = KEDA_GROUP
        decision = Decision(
            id=f"{store.run}-{store.decisions}",
            sequence=store.decisions,
            time=self.now,
            mode="shadow" if record.keda == "shadow" and self._mode != "replay" else self._mode,
            type=type,
            subject=f"{record.namespace}/{record.name}",
            data={**about, "reason": reason, "message": message, **data},
        )
        self._output.decisions.append(decision)
        self.state.decided[type] = decision
        return decision.id


class Stage(Protocol):
    """A stage reads no clock, random source or environment, and keeps its state in the store."""

    def __call__(self, turn: Turn, /) -> None: ...


OUTLIVES = "outlives_scaled_job"


def outlives_scaled_job(stage: Stage) -> Stage:
    """Marks a stage that goes on running, on a stand-in record, for a deleted ScaledJob's dispatched Jobs."""
    setattr(stage, OUTLIVES, True)
    return stage
