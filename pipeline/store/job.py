"""One Job, and where it stands in its life.

`Life` is the table that every rule looks a Job up in. Its row follows from the Job's record and the states
of all its pods' containers, and says whether the Job is counted on to take work, whether it may hold some,
and whether a person should hear of it.
"""

from dataclasses import dataclass, field
from enum import Enum, StrEnum, auto

from jobtide.pipeline.records.workload import Assignment, JobRecord, PodRecord


class Phase(StrEnum):
    """The coarser steps that the status and the metrics count."""

    PODLESS = "podless"
    UNSCHEDULED = "unscheduled"
    STARTING = "starting"
    RUNNING = "running"
    ENDING = "ending"
    COMPLETE = "complete"
    FAILED = "failed"


class Takes(Enum):
    """Whether a Job that has no work yet is counted on for a waiting message."""

    LATER = auto()  # however long that takes
    ONCE_STARTED = auto()  # for `claimTimeout`
    IN_INIT = auto()  # an init container may be taking one now
    NOW = auto()
    AFTER_A_CRASH = auto()  # so only for the moment in which its Job may turn out to have failed
    NEVER = auto()


class Life(StrEnum):
    phase: Phase
    takes: Takes
    holds_work: bool  # it may; `JobState.may_hold_work` adds the containers beside a crashed one
    is_fault: bool
    is_up: bool  # one of its containers can take a message now

    def __new__(cls, name: str, *row: object) -> "Life":
        member = str.__new__(cls, name)
        member._value_ = name
        return member

    def __init__(self, name: str, phase: Phase, takes: Takes, holds_work: bool, is_fault: bool) -> None:
        self.phase, self.takes, self.holds_work, self.is_fault = phase, takes, holds_work, is_fault
        self.is_up = takes in (Takes.NOW, Takes.IN_INIT)

    # Being created, suspended, or refused its pod.
    PODLESS = "podless", Phase.PODLESS, Takes.LATER, False, False
    # Another controller runs it (`managedBy`), and its status shows no pod yet.
    ELSEWHERE = "elsewhere", Phase.PODLESS, Takes.LATER, True, False
    UNSCHEDULED = "unscheduled", Phase.UNSCHEDULED, Takes.LATER, False, False
    # On a node, and no container has run.
    STARTING = "starting", Phase.STARTING, Takes.ONCE_STARTED, False, False
    UNSTARTABLE = "unstartable", Phase.STARTING, Takes.ONCE_STARTED, False, True
    # Some container has run, and the others have yet to start, or can't.
    INITIALIZING = "initializing", Phase.STARTING, Takes.IN_INIT, True, False
    BLOCKED = "blocked", Phase.STARTING, Takes.IN_INIT, True, True
    RUNNING = "running", Phase.RUNNING, Takes.NOW, True, False
    # After an eviction or a first failure, its next pod or its container's restart is due.
    BETWEEN_PODS = "between pods", Phase.PODLESS, Takes.ONCE_STARTED, False, False
    RESTARTING = "restarting", Phase.STARTING, Takes.ONCE_STARTED, False, False
    # Pod after pod fails; or a container does, or is dead beside others that live.
    FAILING = "failing", Phase.PODLESS, Takes.AFTER_A_CRASH, False, True
    CRASHED = "crashed", Phase.STARTING, Takes.AFTER_A_CRASH, False, True
    # Its pod has succeeded, or it is doomed or being deleted, but it still counts towards the maximum.
    ENDING = "ending", Phase.ENDING, Takes.NEVER, True, False
    COMPLETE = "complete", Phase.COMPLETE, Takes.NEVER, False, False
    FAILED = "failed", Phase.FAILED, Takes.NEVER, False, False


class Payload(StrEnum):
    """What is known of a dispatched Job's payload. `strategies.jobs.dispatch.release` has the steps."""

    FILLING = "filling"
    CHECKING = "checking"
    VACANT = "vacant"
    SEALED = "sealed"
    SETTLED = "settled"
    PASSED_ON = "passed on"
    RELEASED = "released"


# Python 3.11 takes several times as long to find a member on its class, and a turn needs a dozen.
PODLESS, UNSCHEDULED, STARTING, RUNNING, ENDING, COMPLETE, FAILED = Phase
LATER, ONCE_STARTED, IN_INIT, NOW, AFTER_A_CRASH, NEVER = Takes
PENDING = (PODLESS, UNSCHEDULED, STARTING)
FINISHED = (COMPLETE, FAILED)
_PODLESS, _UNSCHEDULED, _STARTING, _RUNNING = Life.PODLESS, Life.UNSCHEDULED, Life.STARTING, Life.RUNNING
_ENDING, _COMPLETE, _FAILED = Life.ENDING, Life.COMPLETE, Life.FAILED
# Of a Job's several pods, the one that is furthest along stands for it.
_PROGRESS = {life: rank for rank, life in enumerate(Life)} | {Life.RUNNING: len(Life)}


def life_of_pod(pod: PodRecord) -> Life | None:
    """None once it has ended, or is being deleted."""
    if pod.deleting or pod.phase in ("Succeeded", "Failed"):
        return None
    if pod.crashed:
        return Life.CRASHED if pod.stuck or pod.restarts else Life.RESTARTING
    if pod.phase != "Pending":
        return _RUNNING
    if pod.has_run:
        return Life.BLOCKED if pod.stuck else Life.INITIALIZING
    if pod.stuck:
        return Life.UNSTARTABLE
    return _STARTING if pod.node else _UNSCHEDULED


@dataclass(slots=True)
class JobState:
    name: str
    known_since: float
    template: str
    decision: str = ""  # the id of the decision that made it, if this process did
    record: JobRecord | None = None  # None until the watch shows it
    pods: dict[str, PodRecord] = field(default_factory=dict)
    life: Life = Life.PODLESS
    phase: Phase = PODLESS  # that of its life
    phase_since: float = 0.0
    started_at: float | None = None  # of the latest attempt
    lost_attempt_at: float = 0.0  # a claim from before this was an earlier worker's
    succeeded: bool = False  # one of its pods has
    failures: int = 0  # of its pods, less those that were disrupted
    disrupted: bool = False  # its latest pod was evicted, preempted or deleted
    claim_reported: bool = False  # the worker itself has said that it has its work
    claimed_in_init: bool = False  # so its work is in the pod, and outlasts the worker's restarts
    written_off: bool = False  # it has no work, but isn't counted on until it gets further
    blamed: bool = False  # its failure has been counted
    dismissed: bool = False  # we have asked for its deletion
    deleted: bool = False  # and the API server has agreed
    last_exit: tuple[int, str] | None = None  # the code and reason of its latest crash
    message: Assignment | None = None  # under dispatch; as in its record, which may be behind
    assigned_at: float = 0.0  # if this process gave it its message
    was_ready: bool = False  # its pod, under dispatch with `targetWait`
    awaits_start: bool = False  # which ends its message's wait
    payload: Payload | None = None
    rests_until: float = 0.0  # after a command about its payload has failed
    deadline_for: tuple[str, ...] = ()  # as in its record, which may be behind
    # Under `parallelismMode: fit`, one for each pod that must succeed, named <Job>/<index>.
    workers: tuple["JobState", ...] = ()

    @property
    def is_over(self) -> bool:
        """It will get no more pods."""
        record = self.record
        return self.deleted or bool(record and (record.ended or record.deleting or record.failure))

    @property
    def live_pods(self) -> list[PodRecord]:
        return [pod for pod in self.pods.values() if pod.phase not in ("Succeeded", "Failed")]

    @property
    def is_ready(self) -> bool:
        return any("Ready" in pod.conditions for pod in self.pods.values())

    @property
    def may_hold_work(self) -> bool:
        return self.life.holds_work or any(
            pod.init_ran or pod.others_run or (pod.deleting and pod.node and not pod.stuck)
            for pod in self.live_pods
        )

    def observed_life(self) -> Life:
        if self.life is _COMPLETE or self.life is _FAILED:
            return self.life  # a late event can't bring it back
        record = self.record
        if record:
            if record.ended:
                return _COMPLETE if record.ended == "Complete" else _FAILED
            if record.deleting or record.failure:
                return _ENDING
        if self.deleted:
            return _ENDING
        life = None
        for pod in self.pods.values():
            if (own := life_of_pod(pod)) and (life is None or _PROGRESS[own] > _PROGRESS[life]):
                life = own
        if life:
            return life
        if self.succeeded:
            return _ENDING
        if record and record.managed_elsewhere:
            return _RUNNING if record.active_pods else _ENDING if record.succeeded_pods else Life.ELSEWHERE
        if record and record.suspended:
            return _PODLESS
        if self.failures > 1 and not self.disrupted:
            return Life.FAILING
        return Life.BETWEEN_PODS if self.pods or self.started_at is not None else _PODLESS

    def move_to(self, life: Life, now: float, restarted: bool) -> None:
        if life.phase is not self.phase:
            self.phase, self.phase_since = life.phase, now
        if life.is_up and (restarted or not self.life.is_up):
            self.started_at = now
        self.life = life


@dataclass(slots=True)
class JobChange:
    """Something about a Job changed in this step."""

    job: JobState
    before: Life
    restarted: bool = False  # its worker began anew, though it was never seen to stop
    claimed: bool = False  # its worker has said that it has its work
    new: bool = False  # this process neither made it nor knew of it
