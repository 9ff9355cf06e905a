"""Everything that is known of one ScaledJob."""

from bisect import bisect_left, insort
from dataclasses import dataclass, field
from typing import Any, Literal

from jobtide.pipeline.decisions import Decision
from jobtide.pipeline.events.process import CommandEnded
from jobtide.pipeline.events.queues import Reading
from jobtide.pipeline.records.problem import Problem
from jobtide.pipeline.records.scaled_job import ScaledJobRecord, TriggerRecord
from jobtide.pipeline.store.dispatching import Dispatching
from jobtide.pipeline.store.job import (
    ENDING,
    FINISHED,
    PENDING,
    RUNNING,
    JobChange,
    JobState,
    Life,
    Phase,
)
from jobtide.pipeline.store.ledger import Ledger
from jobtide.pipeline.store.parts import Parts

_NEVER, _ALWAYS = -1.0, 1e300  # JSON has no infinity


@dataclass(slots=True)
class Sent:
    """A command that awaits its outcome."""

    kind: str
    job: str = ""
    decision: str = ""
    ticket: int = 0


Outcome = tuple[Sent, CommandEnded]
Cause = Literal[
    "reading",  # of a queue, or the failure of one
    "job",  # has changed
    "node",  # has been found for a Job's pod
    "pod",  # has changed in a way that no count depends on
    "outcome",  # of a status write, or of deleting a Job that no longer counts
    "any",  # for a whole turn: an edit, a timer, or another command's outcome
]
# What an event did to one ScaledJob, beyond what its state now shows. A tuple, since those are quickly made.
Touch = tuple[Cause, tuple[JobChange, ...], Outcome | None]
Touched = dict[str, Touch]  # by UID
TOUCHED: Touch = ("any", (), None)
READ: Touch = ("reading", (), None)


@dataclass(slots=True)
class TriggerState:
    record: TriggerRecord
    reading: Reading | None = None  # None before the first, and while it fails
    problem: Problem | None = None
    warning: Problem | None = None
    heard_at: float = 0.0  # when the latest reading or failure was asked for; older word is ignored
    counted: Reading | None = None  # the last reading that its counter has taken in
    recheck_at: float | None = None  # when its counter wants another, even if nothing changes
    parts: Parts = field(default_factory=Parts)


@dataclass(slots=True)
class Creation:
    sequence: int = 0  # the last Job number given out
    saved_sequence: int = 0  # the last that is in the status
    to_replace: int = 0  # idle Jobs of an earlier template, which go once their successors are there
    unsettled: dict[str, int] = field(default_factory=dict)  # Jobs that may not exist, with their numbers
    resend: dict[str, float] = field(default_factory=dict)  # Jobs that the watch has yet to show
    resend_at: float | None = None  # the earliest of those times
    refusal: Problem | None = None
    refusals: int = 0
    refused_until: float = 0.0
    held: str = ""  # the reason last announced
    created: int = 0  # by this process
    is_behind: bool = False  # the latest plan has Jobs that wait for earlier creates to settle
    # Of the latest plan, for the status.
    needed: int = 0
    limit: Problem | None = None
    inputs: dict[str, Any] = field(default_factory=dict)


@dataclass(slots=True)
class History:
    """The finished Jobs that a history limit may delete."""

    order: list[tuple[float, str]] = field(default_factory=list)  # when each ended, and its name; sorted
    ended_at: dict[str, float] = field(default_factory=dict)

    def file(self, job: JobState) -> None:
        record = job.record
        if record is None or record.deleting or record.holds_payload or job.dismissed:
            self.remove(job.name)
        elif self.ended_at.get(job.name) != record.ended_at:
            self.remove(job.name)
            self.ended_at[job.name] = record.ended_at
            insort(self.order, (record.ended_at, job.name))

    def remove(self, name: str) -> None:
        if name in self.ended_at:
            del self.order[bisect_left(self.order, (self.ended_at.pop(name), name))]


@dataclass(slots=True)
class ScaledJobState:
    record: ScaledJobRecord | None = None  # None while only its Jobs are known
    edited: bool = False  # since its last turn, the record has changed or it has begun to dispatch
    fault: Problem | None = None  # a stage has raised an exception
    template_since: float = 0.0
    triggers: dict[str, TriggerState] = field(default_factory=dict)
    jobs: dict[str, JobState] = field(default_factory=dict)
    sent: dict[int, Sent] = field(default_factory=dict)
    wake_at: float | None = None
    notes: dict[str, Any] = field(default_factory=dict)
    decided: dict[str, Decision] = field(default_factory=dict)  # the latest of each type
    fresh_after: float = 0.0  # readings asked for before this are too old to decide on
    stirred: bool = True  # a Job has changed since a search for those to delete last found nothing
    ledger: Ledger = field(default_factory=Ledger)
    creation: Creation = field(default_factory=Creation)
    dispatch: Dispatching | None = None  # once it dispatches, or has a Job that was dispatched
    parts: Parts = field(default_factory=Parts)

    # These follow from the rest, and are kept up to date so that no turn has to work them out.
    by_phase: dict[Phase, dict[str, None]] = field(default_factory=lambda: {phase: {} for phase in Phase})
    faulty: dict[str, None] = field(default_factory=dict)  # the workers whose life is a fault
    # Those of the present template, since it was cleared.
    newly_faulty: dict[str, None] = field(default_factory=dict)
    initializing: int = 0
    worker_lives: dict[Life, int] = field(default_factory=dict)  # of the Jobs' `workers`
    unfinished: int = 0
    unfinished_by_template: dict[str, int] = field(default_factory=dict)
    pending: int = 0
    staying: int = 0  # Jobs that are pending or running
    pending_dispatched: dict[str, None] = field(default_factory=dict)
    history: dict[Phase, History] = field(default_factory=lambda: {phase: History() for phase in FINISHED})
    readings: list[Reading] = field(default_factory=list)  # of the triggers that have one
    waiting: int | None = None  # messages in the queues that can be read; None if none can
    demand: int | None = 0  # the room that they would fill; None on an unknown or reported depth
    known_demand: int = 0  # the same, of the queues that have a reading
    active_demands: list[int] = field(default_factory=list)  # the same, of each queue above its activation
    # Each queue that can be asked for a live reading has one this new, or has failed.
    read_at: float = _ALWAYS
    stale: bool = False  # some reading is
    partitioned: bool = False  # likewise

    def sum_up_readings(self) -> None:
        """To be called when the record or a trigger's reading or problem has changed."""
        waiting: int | None = None
        demand, known, active, read_at = 0, True, [], _ALWAYS
        self.stale, self.partitioned, self.readings = False, False, []
        for trigger in self.triggers.values():
            record, reading = trigger.record, trigger.reading
            if reading is None:
                known = False
                if not (record.reported or trigger.problem):
                    read_at = _NEVER
                continue
            self.readings.append(reading)
            if not reading.level:
                waiting = reading.ready + (waiting or 0)
            if reading.partitions:
                self.partitioned = True
            demand += reading.ready * record.weight
            if reading.ready > record.activation:
                active.append(reading.ready * record.weight)
            if record.reported:
                known = False
            elif reading.stale:
                self.stale = True
            elif reading.asked_at < read_at:
                read_at = reading.asked_at
        self.waiting, self.demand, self.active_demands = waiting, demand if known else None, active
        self.read_at, self.known_demand = read_at, demand

    @property
    def all_are_read(self) -> bool:
        return len(self.readings) == len(self.triggers)

    def settle_create(self, name: str) -> None:
        """The Job is known to exist."""
        creation = self.creation
        if creation.unsettled.pop(name, None) is not None:
            creation.created += 1
            creation.refusal, creation.refusals = None, 0

    def count(self, phase: Phase) -> int:
        return len(self.by_phase[phase])

    def worker(self, name: str) -> JobState:
        """What the ledger keeps room for under this name: a Job, or one of its `workers`."""
        job, _, index = name.partition("/")
        return self.jobs[job].workers[int(index)] if index else self.jobs[job]

    def job_of(self, worker: str) -> JobState | None:
        return self.jobs.get(worker.partition("/")[0])

    def count_workers(self, *phases: Phase) -> int:
        if self.ledger.by_pod:
            return sum(count for life, count in self.worker_lives.items() if life.phase in phases)
        return sum([len(self.by_phase[phase]) for phase in phases])

    @property
    def busy_workers(self) -> int:
        """Those that have their work."""
        ledger = self.ledger
        if ledger.by_pod:
            started = sum(self.worker_lives.get(life, 0) for life in (Life.RUNNING, *_INITIALIZING))
        else:
            started = len(self.by_phase[RUNNING]) + self.initializing
        return started - len(ledger.open) - len(ledger.initializing)

    def add_workers(self, job: JobState, count: int) -> None:
        job.workers = tuple(JobState(f"{job.name}/{i}", job.known_since, job.template) for i in range(count))
        self._forget_fault(job)
        for worker in job.workers:
            self.count_worker(worker, 1)

    def remove_workers(self, job: JobState) -> None:
        for worker in job.workers:
            self.count_worker(worker, -1)
            self.ledger.forget(worker.name)
        job.workers = ()
        if job.life.is_fault and job.name in self.jobs:
            self._note_fault(job)

    def count_worker(self, worker: JobState, step: int) -> None:
        self.worker_lives[worker.life] = self.worker_lives.get(worker.life, 0) + step
        if worker.life.is_fault:
            (self._note_fault if step > 0 else self._forget_fault)(worker)

    def _note_fault(self, worker: JobState) -> None:
        self.faulty[worker.name] = None
        if self.record is None or worker.template == self.record.rules.template:
            self.newly_faulty[worker.name] = None

    def _forget_fault(self, worker: JobState) -> None:
        self.faulty.pop(worker.name, None)
        self.newly_faulty.pop(worker.name, None)

    def add_job(self, job: JobState) -> None:
        self.jobs[job.name] = job
        job.phase_since = job.phase_since or job.known_since
        self._enter(job)
        if job.record:
            self._file(job)

    def remove_job(self, job: JobState) -> None:
        del self.jobs[job.name]
        self._leave(job)
        if job.phase in FINISHED:
            self.history[job.phase].remove(job.name)
        else:
            self.pending_dispatched.pop(job.name, None)
        self.ledger.forget(job.name)
        if self.dispatch:
            for warm in (self.dispatch.idle, self.dispatch.ready, self.dispatch.warming):
                warm.pop(job.name, None)
        if job.workers:
            self.remove_workers(job)
        self.creation.unsettled.pop(job.name, None)
        self.creation.resend.pop(job.name, None)

    def refresh_job(self, job: JobState, now: float, restarted: bool = False) -> JobChange:
        """Bring the counts in line with the Job's record and pods."""
        before, life, self.stirred = job.life, job.observed_life(), True
        template = job.record.template if job.record else job.template
        if template == job.template and life is not before and life in _PLAIN and before in _PLAIN:
            del self.by_phase[job.phase][job.name]
            job.move_to(life, now, restarted)
            self.by_phase[job.phase][job.name] = None
            self.pending += (before is _RUNNING) - (life is _RUNNING)
        elif life is not before or template != job.template:
            self._leave(job)
            job.move_to(life, now, restarted)
            job.template = template
            self._enter(job)
        elif restarted:
            job.move_to(life, now, restarted)
        if self.dispatch or job.phase in FINISHED:
            self._file(job)
        return JobChange(job, before, restarted)

    def dismiss(self, job: JobState, dismissed: bool = True) -> None:
        job.dismissed = dismissed
        self._file(job)

    def _file(self, job: JobState) -> None:
        if job.phase in FINISHED:
            self.history[job.phase].file(job)
        if self.dispatch:
            if job.phase in PENDING and job.record and job.record.dispatched_by:
                self.pending_dispatched[job.name] = None
            else:
                self.pending_dispatched.pop(job.name, None)

    def _enter(self, job: JobState) -> None:
        self.by_phase[job.phase][job.name] = None
        if job.life.is_fault and not job.workers:
            self._note_fault(job)
        self._count(job, 1)

    def _leave(self, job: JobState) -> None:
        del self.by_phase[job.phase][job.name]
        if job.life.is_fault:
            self._forget_fault(job)
        self._count(job, -1)

    def _count(self, job: JobState, step: int) -> None:
        phase = job.phase
        if phase in FINISHED:
            return
        self.unfinished += step
        if count := self.unfinished_by_template.pop(job.template, 0) + step:
            self.unfinished_by_template[job.template] = count
        if phase is not ENDING:
            self.staying += step
            if phase is not RUNNING:
                self.pending += step
                if job.life in _INITIALIZING:
                    self.initializing += step


_RUNNING = Life.RUNNING
_PLAIN = (Life.PODLESS, Life.UNSCHEDULED, Life.STARTING, _RUNNING)  # most moves are among these
_INITIALIZING = (Life.INITIALIZING, Life.BLOCKED)
