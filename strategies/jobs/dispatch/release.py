"""Looking after each Job that holds a payload, until its finalizer is off.

    FILLING ──────────> SEALED ─┬─> PASSED_ON ──> RELEASED     to the Job of its retry
    CHECKING ─┬───────────^     ├─> SETTLED ─> PASSED_ON       done or dead-lettered, and its line goes on
              └─> VACANT        └───────────────> RELEASED

A Job that another process made is checked, since a crash may have come between the Job and its Secret. The
message of a vacant Job is still where it was. It comes and fills it; if it doesn't, the Job is deleted.

A Job keeps its finalizer until its successor has the payload, and the successor keeps its own until then.
So a restart finds every waiting message from the Jobs alone, and runs none twice.
"""

from bisect import insort
from dataclasses import replace

from jobtide.pipeline.commands import (
    CheckPayload,
    Command,
    ForwardPayload,
    Guard,
    Parting,
    ReleaseJob,
    SetDeadline,
    parked_secret,
)
from jobtide.pipeline.events.process import CommandEnded
from jobtide.pipeline.records.problem import Problem
from jobtide.pipeline.records.workload import Assignment, JobRecord
from jobtide.pipeline.stage import Turn
from jobtide.pipeline.store.dispatching import Dispatching, Line, Step
from jobtide.pipeline.store.job import FINISHED, JobState, Life, Payload
from jobtide.pipeline.store.scaled_job import Sent
from jobtide.strategies.jobs.dispatch import breaker, jobs, retries
from jobtide.strategies.jobs.dispatch.intake import is_recovering
from jobtide.strategies.jobs.naming import name_prefix
from jobtide.strategies.jobs.report.health import is_unstartable

BUSY_MAX = 32
_RETRY_S = 5.0
_POD_WATCH_S = 1.0  # how far it may be behind the Job watch
_EXPLANATIONS: dict[Parting, str] = {
    "Deleted": "it is being deleted before it has succeeded; its payload goes to the dead letters first",
    "PayloadMissing": "its payload was never written, so its message is still where it was",
}


def attend_to_jobs(turn: Turn, dispatch: Dispatching) -> None:
    stalled_by = "halt" if turn.halted else "recovery" if is_recovering(turn, dispatch) else ""
    if stalled_by != dispatch.stalled_by:
        dispatch.due |= dispatch.stalled
        dispatch.stalled, dispatch.stalled_by = {}, stalled_by
    while dispatch.due_later and turn.reached(dispatch.due_later[0][0]):
        dispatch.due[dispatch.due_later.pop(0)[1]] = None
    while len(dispatch.busy) < BUSY_MAX:
        waited = dispatch.due_with_room and _may_start(turn, dispatch)
        if not (names := dispatch.due_with_room if waited else dispatch.due):
            break
        del names[name := next(iter(names))]
        job = turn.state.jobs.get(name)
        if job and job.record and job.message and job.record.uid in dispatch.holders:
            _attend(turn, dispatch, job, job.record, job.message)
    if dispatch.problem and not (dispatch.failing or dispatch.held):
        dispatch.problem = None


def _later(turn: Turn, dispatch: Dispatching, job: JobState, time: float) -> None:
    insort(dispatch.due_later, (time, job.name))
    turn.reached(time)


def _attend(turn: Turn, dispatch: Dispatching, job: JobState, record: JobRecord, message: Assignment) -> None:
    """One step further, or none while it waits for something that will make it due again."""
    line, parting = jobs.line_of(dispatch, job), _parting(job, record, message)
    if job.name in dispatch.busy or job.payload is Payload.FILLING or turn.now < job.rests_until:
        return
    is_in_doubt = jobs.may_have_given_up(job) if parting else job.payload is Payload.CHECKING
    if is_in_doubt or (line and job.name in line.unchecked):
        guard = Guard(job.name, record.uid, "")
        check = CheckPayload(
            turn.command_id(), record.scaled_job, record.namespace, guard, message.line, message.place
        )
        _send(turn, dispatch, job, "check", check)
    elif parting is None:
        _end_if_outdated(turn, dispatch, job, record)
    elif message.follows in dispatch.holders or (line and (line.unchecked or line.parking)):
        pass
    elif job.payload is Payload.PASSED_ON:
        _release(turn, dispatch, job, parting, None)
    elif successor := next(iter(dispatch.successors.get(record.uid, ())), None):
        _forward(turn, dispatch, job, turn.state.jobs[successor])
    elif line and job.payload is Payload.VACANT and len(line.jobs) > 1:
        jobs.detach(dispatch, job)  # another has taken its place
        dispatch.due[job.name] = None
    elif turn.record.problem and (line or parting == "Failed"):
        dispatch.stalled[job.name] = None  # nobody knows what the spec will ask for
    elif parting == "Failed" and job.live_pods and turn.now < job.phase_since + _POD_WATCH_S:
        _later(turn, dispatch, job, job.phase_since + _POD_WATCH_S)
    elif job.payload in (Payload.CHECKING, Payload.SEALED) and (
        retry := retries.plan(turn, job, record, message)
    ):
        if job.name not in dispatch.retrying:
            dispatch.retrying[job.name] = None
            turn.decide("message.retry", retry.reason, retry.words, jobs=[job.name], inputs=retry.inputs)
        if turn.now < retry.at:
            _later(turn, dispatch, job, retry.at)
        else:
            _start_successor(turn, dispatch, job, retry.message, "Retry")
    elif job.payload is Payload.SETTLED and line and line.parked and turn.rules.strategy == "dispatch":
        first = next(iter(line.parked.values()))
        following = Assignment(
            first.key, first.published_at, order=message.order, line=line.name, place=first.place
        )
        _start_successor(turn, dispatch, job, following, "NextInOrder")
    else:
        _release(turn, dispatch, job, parting, line)


def _parting(job: JobState, record: JobRecord, message: Assignment) -> Parting | None:
    if record.ended:
        return "Failed" if message.void_if == record.ended else record.ended
    if record.deleting:
        return "Deleted"
    return None if job.payload in (Payload.CHECKING, Payload.SEALED) else "PayloadMissing"


def _send(
    turn: Turn, dispatch: Dispatching, job: JobState, kind: str, command: Command, step: Step | None = None
) -> None:
    dispatch.busy[job.name] = step or Step()
    turn.send(command, Sent(kind, job.name, job.decision))


def _end_if_outdated(turn: Turn, dispatch: Dispatching, job: JobState, record: JobRecord) -> None:
    """A Job that can't work on a template since replaced is made to fail, and its message runs again."""
    is_broken = job.life.is_fault or (job.life is Life.STARTING and is_unstartable(turn.state, job))
    if (
        job.template == turn.rules.template
        or not is_broken
        or job.may_hold_work
        or job.deadline_for == retries.OUTDATED
    ):
        return
    if turn.halted or turn.rules.strategy != "dispatch":
        dispatch.stalled[job.name] = None
        return
    command = SetDeadline(
        turn.command_id(), record.scaled_job, record.namespace, job.name, record.uid, 1, retries.OUTDATED
    )
    _send(turn, dispatch, job, "outdate", command)


def _may_start(turn: Turn, dispatch: Dispatching, freed: int = 0) -> bool:
    if turn.halted or turn.rules.strategy != "dispatch":
        return False
    promised = jobs.promised(turn, dispatch)
    if dispatch.breaker.is_open and (promised or not breaker.may_probe(turn, dispatch.breaker)):
        return False
    return jobs.room(turn, dispatch) + freed > promised


def _start_successor(
    turn: Turn, dispatch: Dispatching, job: JobState, message: Assignment, reason: str
) -> None:
    assert job.record
    # A Job that is being deleted counts until it is released, which waits for this one.
    if not _may_start(turn, dispatch, freed=job.phase not in FINISHED):
        if job.phase in FINISHED:
            dispatch.due_with_room[job.name] = None
        else:
            _later(turn, dispatch, job, turn.now + _POD_WATCH_S)
        return
    name = job.name if reason == "Retry" else name_prefix(turn.record) + message.key
    successor = jobs.assign(turn, dispatch, replace(message, follows=job.record.uid), name)
    jobs.announce(turn, [successor], reason)
    _forward(turn, dispatch, job, successor)


def _forward(turn: Turn, dispatch: Dispatching, job: JobState, successor: JobState) -> None:
    record, ours, theirs = job.record, job.message, successor.message
    assert record
    assert ours
    assert theirs
    if successor.name in dispatch.busy:
        _later(turn, dispatch, job, turn.now + _POD_WATCH_S)
        return
    secret = (
        (record.payload or job.name)
        if theirs.place == ours.place
        else parked_secret(theirs.line, theirs.place)
    )
    command = ForwardPayload(
        turn.command_id(), record.scaled_job, record.namespace, secret, jobs.target(successor)
    )
    _send(turn, dispatch, job, "forward", command, Step(successor.name))


def _release(turn: Turn, dispatch: Dispatching, job: JobState, parting: Parting, line: Line | None) -> None:
    record = job.record
    assert record
    assert job.message
    goes_in_a_pause = parting == "Complete" or record.deleting
    if dispatch.stalled_by == "recovery" or (dispatch.stalled_by and not goes_in_a_pause):
        dispatch.stalled[job.name] = None
        return
    dispatch.retrying.pop(job.name, None)
    if parting in _EXPLANATIONS and not job.dismissed:
        turn.state.dismiss(job)
        job.decision = turn.decide("jobs.delete", parting, _EXPLANATIONS[parting], jobs=[job.name], inputs={})
    # While a dead letter fails, messages can still join the line.
    goes_on = turn.rules.strategy == "dispatch" and job.payload is not Payload.SETTLED
    keeps_job = bool(line and goes_on and (line.parked or parting != "Complete"))
    abandoned: tuple[str, ...] = ()
    if line and not keeps_job:
        line.closing = True
        abandoned = tuple(parked_secret(line.name, each.place) for each in line.parked.values())
    command = ReleaseJob(
        turn.command_id(),
        record.scaled_job,
        record.namespace,
        Guard(job.name, record.uid, ""),
        parting,
        record.payload or job.name,
        retries.evidence(turn, job) if parting != "Complete" else (),
        keeps_job,
        abandoned,
    )
    succeeded = parting == "Complete" and job.payload in (Payload.CHECKING, Payload.SEALED)
    step = Step(release=command, succeeded=succeeded, published_at=job.message.published_at)
    _send(turn, dispatch, job, "release", command, step)


def settle(turn: Turn, dispatch: Dispatching, sent: Sent, outcome: CommandEnded) -> None:
    step, job = dispatch.busy.pop(sent.job), turn.state.jobs.get(sent.job)
    is_done = outcome.result == "done"
    if sent.kind == "release" and is_done:
        _count_end(turn, dispatch, sent.job, step, outcome)
    elif sent.kind == "forward" and outcome.result != "unknown":
        _forwarded(turn, dispatch, job, turn.state.jobs.get(step.successor), outcome)
    if job is None:
        return
    had_failed = job.name in dispatch.failing
    dispatch.failing.pop(job.name, None)
    if sent.kind == "check" and is_done:
        _checked(dispatch, job, is_vacant=outcome.reason == "PayloadMissing")
    elif sent.kind == "outdate" and is_done:
        job.deadline_for = retries.OUTDATED
    elif step.release and is_done:
        job.payload = Payload.SETTLED if step.release.keeps_job else Payload.RELEASED
    elif sent.kind == "release" and outcome.reason == "Changed":  # it has its payload after all
        _checked(dispatch, job, is_vacant=False)
        job.payload = Payload.SEALED
        turn.state.dismiss(job, False)
        turn.decide(
            "command.failed", outcome.reason, outcome.message, decision=sent.decision, jobs=[job.name]
        )
    elif not is_done and outcome.reason not in ("Leaving", "PayloadMissing"):
        dispatch.failing[job.name], job.rests_until = None, turn.now + (_RETRY_S if had_failed else 1.0)
        if had_failed or outcome.result == "refused":  # one lost reply is nobody's business
            dispatch.problem = Problem(outcome.reason, outcome.message)
        _later(turn, dispatch, job, job.rests_until)
    jobs.observe(turn, dispatch, job)


def _checked(dispatch: Dispatching, job: JobState, *, is_vacant: bool) -> None:
    if job.payload is Payload.CHECKING:
        job.payload = Payload.VACANT if is_vacant else Payload.SEALED
    if job.payload is Payload.VACANT and is_vacant and job.message and not job.message.follows:
        dispatch.vacant[job.name] = None
    else:
        dispatch.vacant.pop(job.name, None)
    if line := jobs.line_of(dispatch, job):
        line.unchecked.pop(job.name, None)
        line.closing = False
        dispatch.due |= line.jobs


def _forwarded(
    turn: Turn, dispatch: Dispatching, job: JobState | None, successor: JobState | None, outcome: CommandEnded
) -> None:
    if successor is None or (message := successor.message) is None:
        return
    is_retry = job is not None and job.message is not None and job.message.place == message.place
    line, is_done = jobs.line_of(dispatch, successor), outcome.result == "done"
    if line and not is_retry and (is_done or outcome.reason == "PayloadMissing"):
        line.parked.pop(message.key, None)
    if job and is_done:
        job.payload = Payload.PASSED_ON
        dispatch.retrying.pop(job.name, None)
        dispatch.tally.retried += is_retry
    elif job and is_retry and outcome.reason == "PayloadMissing":
        job.payload = Payload.VACANT
    jobs.filled(turn, dispatch, successor, outcome)
    if successor.message and outcome.reason in ("Leaving", "PayloadMissing"):
        jobs.detach(dispatch, successor)


def _count_end(turn: Turn, dispatch: Dispatching, name: str, step: Step, outcome: CommandEnded) -> None:
    tally, release = dispatch.tally, step.release
    assert release
    tally.dead_lettered += len(release.abandoned)
    if step.succeeded:
        tally.succeeded += 1
        if step.published_at:
            tally.to_finish.add(turn.now - step.published_at)
    elif outcome.reason == "DeadLettered":
        tally.dead_lettered += 1
        facts = dict(release.evidence)
        why = "it has failed" if release.parting == "Failed" else "it was deleted"
        how = (
            f" with exit code {facts['exit-code']} ({facts['container-reason']})"
            if "exit-code" in facts
            else ""
        )
        words = f"{name} was attempt {facts['attempts']}, and {why}{how}"
        turn.decide("message.dead-letter", release.parting, words, jobs=[name], inputs=facts)
