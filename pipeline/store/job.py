"""One Job, and where it stands in its life."""

from dataclasses import dataclass, field
from enum import StrEnum

from jobtide.pipeline.records.workload import JobRecord, PodRecord


class Phase(StrEnum):
    PODLESS = "podless"  # being created, suspended, or between two pods
    UNSCHEDULED = "unscheduled"
    STARTING = "starting"  # on a node: pulling its image, or waiting to restart
    RUNNING = "running"
    ENDING = "ending"  # its pod has succeeded, or it is doomed or being deleted, but it still counts
    COMPLETE = "complete"
    FAILED = "failed"


class Custody(StrEnum):
    """What is known of a dispatched Job's payload. `strategies.jobs.dispatch.custody` has the steps."""

    FILLING = "filling"
    CHECKING = "checking"
    VACANT = "vacant"
    SEALED = "sealed"
    RELEASING = "releasing"
    RELEASED = "released"


# Python 3.11 takes several times as long to find a member on its class, and a turn needs a dozen.
PODLESS, UNSCHEDULED, STARTING, RUNNING, ENDING, COMPLETE, FAILED = Phase
PENDING = (PODLESS, UNSCHEDULED, STARTING)
FINISHED = (COMPLETE, FAILED)


@dataclass(slots=True)
class JobState:
    name: str
    known_since: float
    template: str
    decision: str = ""  # the id of the decision that made it, if this process did
    record: JobRecord | None = None  # None until the watch shows it
    pods: dict[str, PodRecord] = field(default_factory=dict)
    phase: Phase = PODLESS
    started_at: float | None = None  # of the latest attempt
    lost_attempt_at: float = 0.0  # a claim from before this was an earlier worker's
    succeeded: bool = False  # one of its pods has
    disrupted: bool = False  # its latest pod was evicted, preempted or deleted
    claim_reported: bool = False  # the worker itself has said that it has its work
    benched: bool = False  # pending, but not counted on
    blamed: bool = False  # its failure has been counted
    dismissed: bool = False  # we have asked for its deletion
    deleted: bool = False  # and the API server has agreed
    custody: Custody | None = None
    deadline_for: tuple[str, ...] = ()  # as in its record, which may be behind
    seats: tuple["JobState", ...] = ()  # see `strategies.jobs.seats`; each is named <Job>/<index>

    @property
    def is_over(self) -> bool:
        """It will get no more pods."""
        record = self.record
        return self.deleted or bool(record and (record.ended or record.deleting or record.failure))

    def observed_phase(self) -> Phase:
        if self.phase is COMPLETE or self.phase is FAILED:
            return self.phase  # a late event can't bring it back
        if record := self.record:
            if record.ended:
                return COMPLETE if record.ended == "Complete" else FAILED
            if record.deleting or record.failure:
                return ENDING
        if self.deleted:
            return ENDING
        phase = ENDING if self.succeeded else PODLESS
        for pod in self.pods.values():
            if pod.deleting or pod.phase in ("Succeeded", "Failed"):
                continue
            if pod.phase != "Pending" and not pod.crashed:
                return RUNNING
            if phase is not STARTING:
                phase = STARTING if pod.node else UNSCHEDULED
        return phase


@dataclass(slots=True)
class JobChange:
    """Something about a Job changed in this step."""

    job: JobState
    before: Phase
    restarted: bool = False  # its worker began anew, though it was never seen to stop
    claimed: bool = False  # its worker has said that it has its work
    new: bool = False  # this process neither made it nor knew of it
