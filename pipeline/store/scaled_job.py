"""Everything that is known of one ScaledJob."""

from collections import OrderedDict
from dataclasses import dataclass, field
from typing import Any, Literal

from jobtide.pipeline.decisions import Decision
from jobtide.pipeline.records.problem import Problem
from jobtide.pipeline.records.scaled_job import ScaledJobRecord
from jobtide.pipeline.store.dispatching import Dispatching
from jobtide.pipeline.store.history import History
from jobtide.pipeline.store.job import ENDING, FINISHED, PENDING, PODLESS, RUNNING, JobChange, JobState, Phase
from jobtide.pipeline.store.ledger import Ledger
from jobtide.pipeline.store.trigger import TriggerState

_NEVER, _ALWAYS = -1.0, 1e300  # JSON has no infinity


@dataclass(slots=True)
class Sent:
    """A command that awaits its outcome."""

    kind: Literal[
        "create",
        "delete",
        "explain",
        "deadline",
        "status",
        "measure",
        "take",
        "dispatch",
        "settle",
        "check",
        "release",
    ]
    job: str = ""
    decision: str = ""
    ticket: int = 0


@dataclass(slots=True)
class Creation:
    sequence: int = 0  # the last Job number given out
    unsettled: dict[str, int] = field(default_factory=dict)  # Jobs that may not exist, with their numbers
    resend: dict[str, float] = field(default_factory=dict)  # Jobs that the watch has yet to show
    resend_at: float | None = None  # the earliest of those times
    refusal: Problem | None = None
    refusals: int = 0
    refused_until: float = 0.0
    held: str = ""  # the reason last announced
    created: int = 0  # by this process
    # Of the latest plan, for `strategies.jobs.activity`.
    needed: int = 0
    limit: Problem | None = None
    inputs: dict[str, Any] = field(default_factory=dict)


@dataclass(slots=True)
class Round:
    number: int = 0  # since a Job last claimed and succeeded
    until: float = 0.0
    places: int = 0  # that the Jobs of this round keep


@dataclass(slots=True)
class Backoff:
    failures: Round = field(default_factory=Round)
    idle_exits: Round = field(default_factory=Round)
    failed_at: float = 0.0
    retrying: int = 0  # places that were given back at `released_at`
    released_at: float = 0.0
    retry_s: float = 0.0  # a retry that lasts longer isn't failing as the last Job did
    unmet_since: float | None = None


@dataclass(slots=True)
class Sweep:
    """The search for Jobs to delete."""

    due_at: float = 0.0
    stirred: bool = True  # something has happened since a sweep last found nothing
    deletes: int = 0  # in flight
    surplus_since: float | None = None
    idle_outdated: int = 0


@dataclass(slots=True)
class Reporting:
    written: dict[str, Any] | None = None
    writing: dict[str, Any] | None = None
    due_at: float | None = None
    earliest: float = 0.0
    pod_refusal: Problem | None = None  # why Jobs get no pods
    explain_at: float | None = None
    explaining: bool = False  # an `ExplainJob` is under way


@dataclass(slots=True)
class Measuring:
    fresh_after: float = 0.0  # readings asked for before this are too old to decide on
    asked_after: float = 0.0
    closely: bool = False
    poll_at: float = 0.0  # for KEDA's formulas


@dataclass(slots=True)
class Polling:
    """What KEDA's formulas need between their polls. Amounts are in Jobs."""

    generation: int = 0
    demand: int = 0  # as last read
    owed: int = 0  # the part of it that no Job has been made for
    made: int = 0  # creates that have been set against it
    freed: int = 0  # Jobs that have ended since
    conditions: tuple[str, ...] = ()
    met: dict[str, None] = field(default_factory=dict)  # the unfinished Jobs that have them all


@dataclass(slots=True)
class Gathering:
    """The wait for a burst's end, before a Job that isn't full is made for it."""

    pods: int = 0
    since: float = 0.0
    until: float = 0.0


@dataclass(slots=True)
class Deadline:
    seconds: int
    decision: str
    sending: bool = False
    refused: bool = False


@dataclass(slots=True)
class Deadlines:
    unset: dict[str, Deadline] = field(default_factory=dict)  # by Job
    retry_at: float | None = None


@dataclass(slots=True)
class LevelPeriod:
    """The `pollingInterval` in which a level last started Jobs."""

    until: float = 0.0
    created_before: int = 0


@dataclass(slots=True)
class Shadow:
    """The Jobs that jobtide would have made, beside KEDA's."""

    by_jobtide: int = 0
    by_keda: int = 0
    unmatched: OrderedDict[str, None] = field(default_factory=OrderedDict)  # KEDA has yet to make these
    matched: int = 0
    lead_s: float = 0.0  # from jobtide's decision to KEDA's Job, over all that are matched


@dataclass(slots=True)
class ScaledJobState:
    record: ScaledJobRecord | None = None  # None while only its Jobs are known
    template_since: float = 0.0
    triggers: dict[str, TriggerState] = field(default_factory=dict)
    jobs: dict[str, JobState] = field(default_factory=dict)
    by_phase: dict[Phase, dict[str, None]] = field(default_factory=lambda: {phase: {} for phase in Phase})
    seats: dict[Phase, int] = field(default_factory=lambda: dict.fromkeys(Phase, 0))
    unfinished: int = 0
    unfinished_by_template: dict[str, int] = field(default_factory=dict)
    sent: dict[int, Sent] = field(default_factory=dict)
    wake_at: float | None = None
    notes: dict[str, Any] = field(default_factory=dict)
    decided: dict[str, Decision] = field(default_factory=dict)  # the latest of each type

    ledger: Ledger = field(default_factory=Ledger)
    creation: Creation = field(default_factory=Creation)
    backoff: Backoff = field(default_factory=Backoff)
    sweep: Sweep = field(default_factory=Sweep)
    reporting: Reporting = field(default_factory=Reporting)
    measuring: Measuring = field(default_factory=Measuring)
    polling: Polling = field(default_factory=Polling)
    gathering: Gathering = field(default_factory=Gathering)
    deadlines: Deadlines = field(default_factory=Deadlines)
    level_period: LevelPeriod = field(default_factory=LevelPeriod)
    dispatch: Dispatching | None = None  # once it dispatches, or has a Job that was dispatched
    shadow: Shadow = field(default_factory=Shadow)
    handover_at: float | None = None  # from KEDA

    # These follow from the rest, and are kept up to date so that no turn has to work them out.
    pending: int = 0
    staying: int = 0  # Jobs that are pending or running
    pending_dispatched: dict[str, None] = field(default_factory=dict)
    history: dict[Phase, History] = field(default_factory=dict)
    waiting: int | None = None  # messages in the queues that can be read; None if none can
    demand: int | None = None  # the room that they would fill; None on an unknown or reported depth
    active_demands: list[int] = field(default_factory=list)  # the same, of each queue above its activation
    read_at: float = 0.0  # each queue that can be asked for a live reading has one this new, or has failed
    stale: bool = False  # some reading is

    def __post_init__(self) -> None:
        """An earlier release's snapshot has none of those."""
        self._count_staying()
        self.history = {phase: History() for phase in FINISHED}
        for job in self.jobs.values():
            self._file(job)
        self.sum_up_readings()

    def sum_up_readings(self) -> None:
        """To be called when the record or a trigger's reading or problem has changed."""
        waiting: int | None = None
        demand, known, active, read_at, stale = 0, True, [], _ALWAYS, False
        for record in self.record.rules.triggers if self.record else ():
            trigger = self.triggers[record.key]
            reading = trigger.reading
            if reading is None:
                known = False
                if not (record.reported or trigger.problem):
                    read_at = _NEVER
                continue
            if not reading.level:
                waiting = reading.ready + (waiting or 0)
            demand += reading.ready * record.weight
            if reading.ready > record.activation:
                active.append(reading.ready * record.weight)
            if record.reported:
                known = False
            elif reading.stale:
                stale = True
            elif reading.asked_at < read_at:
                read_at = reading.asked_at
        self.waiting, self.demand, self.active_demands = waiting, demand if known else None, active
        self.read_at, self.stale = read_at, stale

    @property
    def problem(self) -> Problem | None:
        """Why it isn't Ready."""
        failing = next((each.problem for each in self.triggers.values() if each.problem), None)
        invalid = self.record.problem if self.record else None
        undelivered = self.dispatch.problem if self.dispatch else None
        return invalid or failing or self.creation.refusal or undelivered or self.reporting.pod_refusal

    def settle_create(self, name: str) -> None:
        """The Job is known to exist."""
        creation = self.creation
        if creation.unsettled.pop(name, None) is not None:
            creation.created += 1
            creation.refusal, creation.refusals = None, 0

    def count(self, phase: Phase) -> int:
        return len(self.by_phase[phase])

    def worker(self, name: str) -> JobState:
        """What the ledger keeps room for under this name: a Job, or one of its seats."""
        job, _, seat = name.partition("/")
        return self.jobs[job].seats[int(seat)] if seat else self.jobs[job]

    def count_workers(self, phase: Phase) -> int:
        return self.seats[phase] if self.ledger.by_seat else len(self.by_phase[phase])

    @property
    def staying_workers(self) -> int:
        """Those that are pending or running."""
        if self.ledger.by_seat:
            return sum(self.seats[phase] for phase in (*PENDING, RUNNING))
        return self.staying

    def add_seats(self, job: JobState, count: int) -> None:
        job.seats = tuple(JobState(f"{job.name}/{i}", job.known_since, job.template) for i in range(count))
        self.seats[PODLESS] += len(job.seats)

    def remove_seats(self, job: JobState) -> None:
        for seat in job.seats:
            self.seats[seat.phase] -= 1
            self.ledger.forget(seat.name)
        job.seats = ()

    def add_job(self, job: JobState) -> None:
        self.jobs[job.name] = job
        self.by_phase[job.phase][job.name] = None
        if job.phase not in FINISHED:
            self._count_unfinished(job.template, 1)
            self._count_staying()
        if job.record:
            self._file(job)

    def remove_job(self, job: JobState) -> None:
        del self.jobs[job.name]
        del self.by_phase[job.phase][job.name]
        if job.phase in FINISHED:
            self.history[job.phase].remove(job.name)
        else:
            self._count_unfinished(job.template, -1)
            self._count_staying()
            self.pending_dispatched.pop(job.name, None)
        self.ledger.forget(job.name)
        if job.seats:
            self.remove_seats(job)
        self.creation.unsettled.pop(job.name, None)
        self.creation.resend.pop(job.name, None)
        self.shadow.unmatched.pop(job.name, None)

    def refresh_job(self, job: JobState, now: float, restarted: bool = False) -> JobChange:
        """Bring the counters in line with the Job's record and pods."""
        before, phase = job.phase, job.observed_phase()
        template = job.record.template if job.record else job.template
        if phase is not before or template != job.template:
            del self.by_phase[before][job.name]
            self.by_phase[phase][job.name] = None
            if before not in FINISHED and (phase in FINISHED or template != job.template):
                self._count_unfinished(job.template, -1)
                if phase not in FINISHED:
                    self._count_unfinished(template, 1)
            job.phase, job.template = phase, template
            self._count_staying()
        if self.dispatch or phase in FINISHED:
            self._file(job)
        if phase is RUNNING and (restarted or before is not RUNNING):
            job.started_at = now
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

    def _count_unfinished(self, template: str, step: int) -> None:
        self.unfinished += step
        if count := self.unfinished_by_template.pop(template, 0) + step:
            self.unfinished_by_template[template] = count

    def _count_staying(self) -> None:
        self.staying = self.unfinished - len(self.by_phase[ENDING])
        self.pending = self.staying - len(self.by_phase[RUNNING])
