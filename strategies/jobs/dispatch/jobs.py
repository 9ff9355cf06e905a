"""Which Job has which message, and giving a message a Job: a warm one, or else a new one.

A message's first Job is named by its key, and each later one by a hash of the name before. So a create that
is repeated, even by another process, finds its Job there.
"""

import base64
import hashlib
from collections.abc import Collection, Sequence
from dataclasses import replace

from jobtide.pipeline.commands import Target
from jobtide.pipeline.events.process import CommandEnded
from jobtide.pipeline.records.problem import Problem
from jobtide.pipeline.records.workload import Assignment, JobRecord
from jobtide.pipeline.stage import Turn
from jobtide.pipeline.store.dispatching import Dispatching, Line, Names
from jobtide.pipeline.store.job import COMPLETE, FINISHED, RUNNING, JobState, Life, Payload
from jobtide.strategies.jobs.dispatch import breaker
from jobtide.strategies.jobs.naming import name_prefix

IDLE = Assignment(warm=True)
_CAN_BE_GIVEN = (Life.UNSCHEDULED, Life.STARTING, Life.INITIALIZING, Life.RUNNING)
_REASONS = {
    "Dispatch": "one for each message taken",
    "Retry": "for a message whose last Job didn't do its work",
    "NextInOrder": "for the next message of a key whose last one is over",
}


def digest(text: str) -> str:
    """As long as a message's key, and like it never taken for a Job's number."""
    return "m" + base64.b32encode(hashlib.sha256(text.encode()).digest()).decode()[:14].lower()


def observe(turn: Turn, dispatch: Dispatching, job: JobState) -> None:
    """File the Job by what is now known of it. Anybody may have edited its marks."""
    record, name = job.record, job.name
    if record is None or not (record.dispatched_by or job.message):
        return
    said = _said_by(record)
    if job.message is None or not job.message.key:
        job.message = said
    elif said.void_if and not job.message.void_if:
        job.message = replace(job.message, void_if=said.void_if)
    if job.payload is Payload.VACANT and job.phase is COMPLETE:
        job.message = replace(job.message, void_if="Complete")
    message, exists = job.message, turn.state.jobs.get(name) is job
    if message.warm or name in dispatch.idle:
        _file_warm(turn, dispatch, job, exists and message == IDLE and job.phase not in FINISHED)
    if not message.key:
        job.message = message if message.warm else None
        return
    if not exists:
        _unlink(dispatch.by_key, message.key, name)
    elif name not in dispatch.by_key.get(message.key, ()):
        dispatch.by_key.setdefault(message.key, {})[name] = None
    if exists and job.payload is Payload.FILLING:
        return
    if not exists or not record.holds_payload or job.payload is Payload.RELEASED:
        # The watch may have yet to show that a warm Job has been given its message.
        if said.key or not exists:
            _let_go(dispatch, job, message, record.uid)
        return
    dispatch.holders[record.uid] = None
    if job.payload is None:
        job.payload = (
            Payload.CHECKING if message.line or job.started_at is None or message.warm else Payload.SEALED
        )
        if line := _link(dispatch, job, message):
            line.unchecked[name] = None
    if (
        job.payload is not Payload.SEALED
        or record.ended
        or record.deleting
        or (job.template != turn.rules.template and job.phase is not RUNNING)
    ):
        dispatch.due[name] = None


def _said_by(record: JobRecord) -> Assignment:
    """A Job of release 0.2.0 has its key only in its name, which also does for one whose mark is spoilt."""
    if not record.dispatched_by:
        return Assignment()
    if record.message and (record.message.key or not record.holds_payload):
        return record.message
    return Assignment(record.name.rpartition("-")[2])


def _file_warm(turn: Turn, dispatch: Dispatching, job: JobState, is_idle: bool) -> None:
    pods = job.live_pods if is_idle and job.life in _CAN_BE_GIVEN and not job.dismissed else []
    pods = pods if job.template == turn.rules.template else []
    is_ready = any("Ready" in pod.conditions for pod in pods)
    for names, belongs in (
        (dispatch.idle, is_idle),
        (dispatch.ready, is_ready),
        (dispatch.warming, bool(pods) and not is_ready),
    ):
        if belongs:
            names.setdefault(job.name)
        else:
            names.pop(job.name, None)


def _link(dispatch: Dispatching, job: JobState, message: Assignment) -> Line | None:
    if message.follows:
        dispatch.successors.setdefault(message.follows, {})[job.name] = None
    if not message.line:
        return None
    line = dispatch.lines.setdefault(message.order, Line(message.line))
    if line.name != message.line:  # both were begun at once, by two processes; each is seen to its end
        job.message = message = replace(message, order=message.line)
        line = dispatch.lines.setdefault(message.order, Line(message.line))
    line.jobs[job.name], line.last_place = None, max(line.last_place, message.place)
    return line


def _unlink(index: dict[str, Names], key: str, name: str) -> None:
    if key in index:
        index[key].pop(name, None)
        if not index[key]:
            del index[key]


def detach(dispatch: Dispatching, job: JobState) -> None:
    """From the Job before it and from its line, neither of which waits for it any more."""
    assert job.message
    _unlink(dispatch.successors, job.message.follows, job.name)
    if (line := line_of(dispatch, job)) and job.name in line.jobs:
        del line.jobs[job.name]
        line.unchecked.pop(job.name, None)
        dispatch.due |= line.jobs
        if not line.jobs:
            del dispatch.lines[job.message.order]
    job.message = replace(job.message, follows="", line="")


def _let_go(dispatch: Dispatching, job: JobState, message: Assignment, uid: str) -> None:
    for names in (dispatch.vacant, dispatch.retrying, dispatch.failing, dispatch.due_with_room):
        names.pop(job.name, None)
    dispatch.holders.pop(uid, None)
    if uid in dispatch.successors:
        dispatch.due |= dispatch.successors[uid]
    if message.follows or message.line:
        detach(dispatch, job)


def may_have_given_up(job: JobState) -> bool:
    """A warm worker runs without a payload, so its success counts only once that is known to be there."""
    return job.payload is Payload.CHECKING and job.message is not None and job.message.warm


def line_of(dispatch: Dispatching, job: JobState) -> Line | None:
    return dispatch.lines.get(job.message.order) if job.message and job.message.line else None


def note_start(turn: Turn, dispatch: Dispatching, job: JobState) -> None:
    """Once a message's first Job both runs and has its payload."""
    message = job.message
    if not (job.awaits_start and message) or job.started_at is None or job.payload is not Payload.SEALED:
        return
    if not message.warm or job.is_over or job.is_ready:
        job.awaits_start = False
        dispatch.tally.to_start.add(turn.now - message.published_at)


def room(turn: Turn, dispatch: Dispatching) -> int:
    """How many messages can be given a Job now."""
    return max(turn.rules.jobs_max - turn.state.unfinished, 0) + len(dispatch.ready) + len(dispatch.warming)


def promised(turn: Turn, dispatch: Dispatching) -> int:
    """The room that a take in flight has been promised, which is none if it may wait for long."""
    return 0 if any(each.long_polls for each in turn.rules.triggers) else dispatch.taking or 0


def assign(
    turn: Turn, dispatch: Dispatching, message: Assignment, name: str, avoided: Collection[str] = ()
) -> JobState:
    """The warm Job that has been ready for longest, or a new one by this name or the next that is free."""
    state = turn.state
    if warm := next(iter(dispatch.ready or dispatch.warming), None):
        job = state.jobs[warm]
        _file_warm(turn, dispatch, job, is_idle=False)
    else:
        while name in state.jobs or name in dispatch.busy or name in avoided:
            name = name_prefix(turn.record) + digest(name)
        job = JobState(name, turn.now, turn.rules.template)
        turn.store.add_job(turn.record.uid, turn.namespace, job)
    job.message = message = replace(message, warm=bool(warm), void_if="")
    job.payload, job.assigned_at = Payload.FILLING, turn.now
    job.awaits_start = message.attempt == 1 and not message.reruns
    dispatch.tally.assigned += 1
    dispatch.by_key.setdefault(message.key, {})[job.name] = None
    _link(dispatch, job, message)
    breaker.note_start(dispatch.breaker, job)
    return job


def announce(turn: Turn, jobs: Sequence[JobState], reason: str) -> None:
    unfinished = turn.state.unfinished
    for type, is_warm in (("jobs.create", False), ("message.handover", True)):
        if these := [job for job in jobs if job.message and job.message.warm is is_warm]:
            before = unfinished - (0 if is_warm else len(these))
            inputs = {"taken": len(these), "unfinished": before, "max": turn.rules.jobs_max}
            words = f"{_REASONS[reason]}; {before} unfinished"
            decision = turn.decide(type, reason, words, jobs=[job.name for job in these], inputs=inputs)
            for job in these:
                job.decision = decision


def target(job: JobState) -> Target:
    """A Job that the watch has shown isn't made again: if it has gone, its place has gone with it."""
    assert job.message
    job.payload = Payload.FILLING
    pod = next((each.name for each in (*job.live_pods, *job.pods.values())), "") if job.message.warm else ""
    return Target(job.name, job.message, create=job.record is None, pod=pod)


def filled(turn: Turn, dispatch: Dispatching, job: JobState, outcome: CommandEnded) -> None:
    """The Job's payload has been written, or that has been refused."""
    state = turn.state
    assert job.message
    if outcome.result == "done":
        is_new = job.assigned_at and not job.message.warm and outcome.reason != "Duplicate"
        state.creation.created += bool(is_new)
        job.payload = Payload.SEALED
        dispatch.vacant.pop(job.name, None)
        if outcome.reason in ("Complete", "Failed"):
            job.message = replace(job.message, void_if=outcome.reason)
        if job.message.warm:
            is_told = outcome.reason != "PodNotTold"
            dispatch.warning = None if is_told else Problem(outcome.reason, outcome.message)
            turn.changes += (state.refresh_job(job, turn.now),)  # its `workDeadline` begins
        note_start(turn, dispatch, job)
    elif job.record and job.record.holds_payload and job.message.key == _said_by(job.record).key:
        job.payload = None  # to be checked
    else:
        was_warm = job.message.warm
        _unlink(dispatch.by_key, job.message.key, job.name)
        detach(dispatch, job)
        job.message, job.payload, job.assigned_at = None, None, 0.0
        may_hold = outcome.reason in ("PayloadRefused", "Leaving")
        if was_warm and may_hold:
            return  # it isn't offered again until the watch says more
        if not (job.record or may_hold):
            turn.store.remove_job(turn.record.uid, turn.namespace, job)
    observe(turn, dispatch, job)
