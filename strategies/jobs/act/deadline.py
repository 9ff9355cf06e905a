"""`workDeadline`: when a Job says that it has its work, move its `activeDeadlineSeconds` to that much later.

The same write notes on the Job whose claims it was for. So a restart neither forgets a deadline nor begins
it again, while a worker that is started anew gets the whole time once more.
"""

import math
from dataclasses import dataclass, field

from jobtide.pipeline.commands import SetDeadline
from jobtide.pipeline.records.workload import PodRecord
from jobtide.pipeline.specs.notation import INT32_MAX
from jobtide.pipeline.stage import Turn
from jobtide.pipeline.store.job import JobChange, JobState
from jobtide.pipeline.store.parts import part
from jobtide.pipeline.store.scaled_job import Sent

_RETRY_S = 2.0
_UNSEEN_POD = "job"  # stands for a worker that has reported before its pod was seen to run


@dataclass(slots=True)
class Deadline:
    seconds: int
    decision: str
    sending: bool = False
    refused: bool = False


@part
@dataclass(slots=True)
class Deadlines:
    unset: dict[str, Deadline] = field(default_factory=dict)  # by Job
    retry_at: float | None = None


def set_deadlines(turn: Turn) -> None:
    deadlines = turn.state.parts[Deadlines]
    if turn.state.edited and deadlines.unset:  # an outcome may have come while the spec had no deadline
        sending = {sent.job for sent in turn.state.sent.values() if sent.kind == "deadline"}
        for name, deadline in deadlines.unset.items():
            deadline.sending = name in sending
        deadlines.retry_at = turn.now
    if turn.outcome and turn.outcome[0].kind == "deadline":
        _settle(turn)
    for change in turn.changes:
        _note_claims(turn, change)
    if deadlines.retry_at is not None and turn.reached(deadlines.retry_at):
        deadlines.retry_at = None
        for name in list(deadlines.unset):
            _send(turn, name)


def _note_claims(turn: Turn, change: JobChange) -> None:
    job, condition = change.job, turn.rules.claimed_when
    if job.record is None or job.is_over or (job.message and not job.message.key):
        return
    running = [pod for pod in job.pods.values() if pod.phase == "Running" and not pod.deleting]
    if change.claimed or job.record.dispatched_by or (job.claim_reported and not condition):
        claimants = [_attempt(pod) for pod in running] or [_UNSEEN_POD] * change.claimed
    else:
        claimants = [_attempt(pod) for pod in running if condition in pod.conditions]
    known = dict.fromkeys(job.deadline_for or job.record.deadline_for)
    if all(each in known for each in claimants):
        return
    # A condition may flap, so a worker is remembered for as long as it runs.
    still_running = (attempt for pod in running if (attempt := _attempt(pod)) in known)
    job.deadline_for = tuple(dict.fromkeys((*still_running, *claimants)))
    _announce(turn, job)
    _send(turn, job.name)


def _attempt(pod: PodRecord) -> str:
    return f"{pod.name.rpartition('-')[2]}.{pod.restarts}"


def _announce(turn: Turn, job: JobState) -> None:
    assert job.record
    assert turn.rules.work_deadline_s
    work_s, started_at = turn.rules.work_deadline_s, job.record.started_at
    # What we have seen ourselves makes up for a clock that is behind the cluster's.
    elapsed_s = max(turn.now - (started_at or job.known_since), turn.now - (job.started_at or turn.now))
    seconds = min(math.ceil(elapsed_s + work_s), INT32_MAX)
    message = f"{job.name} has its work, and {work_s:g} s for it"
    inputs = {"workDeadlineSeconds": work_s, "activeDeadlineSeconds": seconds}
    decision = turn.decide("jobs.deadline", "Claimed", message, jobs=[job.name], inputs=inputs)
    unset = turn.state.parts[Deadlines].unset
    unset[job.name] = Deadline(seconds, decision, sending=job.name in unset and unset[job.name].sending)


def _send(turn: Turn, name: str) -> None:
    """One write at a time for a Job, or an earlier deadline could overtake a later one."""
    job, deadline = turn.state.jobs.get(name), turn.state.parts[Deadlines].unset[name]
    if job is None or job.record is None or job.is_over:
        del turn.state.parts[Deadlines].unset[name]
    elif not deadline.sending:
        deadline.sending = True
        uid, seconds = job.record.uid, deadline.seconds
        command = SetDeadline(
            turn.command_id(), turn.record.uid, turn.namespace, name, uid, seconds, job.deadline_for
        )
        turn.send(command, Sent("deadline", name, deadline.decision))


def _settle(turn: Turn) -> None:
    assert turn.outcome
    sent, outcome = turn.outcome
    deadlines = turn.state.parts[Deadlines]
    deadline = deadlines.unset.get(sent.job)
    if deadline is None:
        return
    deadline.sending = False
    if deadline.decision != sent.decision:
        _send(turn, sent.job)
    elif outcome.result == "done":
        del deadlines.unset[sent.job]
    else:
        deadlines.retry_at = deadlines.retry_at or turn.now + _RETRY_S
        if outcome.result == "refused" and not deadline.refused:
            deadline.refused = True
            turn.tell_refusal(sent, outcome)
