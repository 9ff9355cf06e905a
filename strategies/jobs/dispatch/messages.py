"""Seeing each message that was taken through: to a Job, its line, back to its queue, or the dead letters."""

from typing import Literal

from jobtide.pipeline.commands import DispatchMessage, Guard, ParkMessage, SettleMessage
from jobtide.pipeline.events.process import CommandEnded
from jobtide.pipeline.events.queues import ParkedMessage
from jobtide.pipeline.records.problem import Problem
from jobtide.pipeline.records.workload import Assignment
from jobtide.pipeline.specs.dispatch import PAYLOAD_BYTES_MAX
from jobtide.pipeline.stage import Turn
from jobtide.pipeline.store.dispatching import Dispatching, Held, Line
from jobtide.pipeline.store.durations import Backlog
from jobtide.pipeline.store.job import COMPLETE, ENDING, JobState, Payload
from jobtide.pipeline.store.scaled_job import Sent
from jobtide.strategies.jobs.dispatch import intake, jobs
from jobtide.strategies.jobs.naming import name_prefix

PATIENCE_S = 60.0  # for a Job to go, whose place a message needs
STRIKES_MAX = 3
_RETRY_S = 1.0
_DEAD_LETTER_RETRY_S = 5.0
_OVERTAKEN = ("Gone", "Paused")
_MAY_HOLD = (Payload.FILLING, Payload.CHECKING, Payload.VACANT, Payload.SEALED)


def place(turn: Turn, dispatch: Dispatching) -> None:
    new: list[tuple[Held, JobState]] = []
    ahead: dict[str, Held] = {}  # by order, the first that is in hand
    for held in dispatch.held.values():
        if not held.published_at:
            came = turn.state.parts[Backlog].remove(1)
            held.published_at = held.message.published_at or (came[0][0] if came else turn.now)
        first = ahead.setdefault(held.message.order, held) if held.message.order else held
        if held.busy or not turn.reached(held.retry_at):
            continue
        if first.fate == "requeue" and held.fate == "job":
            held.fate = "requeue"  # or it would overtake
        if held.fate == "job" and (first is held or held.job) and (job := _place(turn, dispatch, held)):
            new.append((held, job))
        if held.fate != "job":
            _send_settle(turn, held, held.fate)
    if new:
        jobs.announce(turn, [job for _, job in new], "Dispatch")
        for held, job in new:
            _send_dispatch(turn, held, job)


def _place(turn: Turn, dispatch: Dispatching, held: Held) -> JobState | None:
    """Returns the Job, if it has just been given one."""
    message, line = held.message, dispatch.lines.get(held.message.order)
    if message.too_large:
        _reject(turn, held, "PayloadTooLarge", f"a payload is limited to {PAYLOAD_BYTES_MAX} bytes")
    elif job := turn.state.jobs.get(held.job):
        _send_dispatch(turn, held, job)
    elif job := _earlier_job(turn, dispatch, held):
        if job.phase is COMPLETE and not jobs.may_have_given_up(job):
            _skip(turn, dispatch, held, job.name)
        elif job.payload is not Payload.FILLING and job.name not in dispatch.busy:
            _send_dispatch(turn, held, job)
    elif line and (line.unchecked or line.closing):
        if line.closing:  # its release mustn't wait for a recovery that waits for this message
            dispatch.recovering_until = 0.0
    elif line and message.key in line.parked:
        _skip(turn, dispatch, held, "")
    elif line and (line.parking or not (turn.halted or turn.rules.strategy != "dispatch")):
        _park(turn, held, line)
    elif turn.halted or turn.rules.strategy != "dispatch":
        held.fate = "requeue"
    elif jobs.room(turn, dispatch):
        prefix = name_prefix(turn.record)
        name = f"{prefix}{jobs.digest(f'{turn.store.run} {turn.command_id()}')}" if message.order else ""
        assignment = Assignment(message.key, held.published_at, order=message.order, line=name)
        return jobs.assign(turn, dispatch, assignment, prefix + message.key, held.refused_by)
    else:
        # A message without an id can't find the Job that a crash left for it, so that one has to go.
        dispatch.recovering_until = 0.0
        room_is_coming = dispatch.vacant or dispatch.idle or dispatch.busy or turn.state.count(ENDING)
        if not room_is_coming or turn.reached(held.since + PATIENCE_S):
            held.fate = "requeue"
    return None


def _earlier_job(turn: Turn, dispatch: Dispatching, held: Held) -> JobState | None:
    """One that has done this message, or may have it. After a dead letter, the same message is a new one."""
    for name in reversed(dispatch.by_key.get(held.message.key, {})):
        job = turn.state.jobs.get(name)
        if job is None or job.message is None or name in held.refused_by:
            continue
        if job.phase is COMPLETE:
            if job.message.void_if != "Complete" and job.payload is not Payload.FILLING:
                return job
        elif job.payload in _MAY_HOLD:
            return job
    return None


def _skip(turn: Turn, dispatch: Dispatching, held: Held, job: str) -> None:
    _note_duplicate(turn, dispatch, job)
    _send_settle(turn, held, "ack")


def _note_duplicate(turn: Turn, dispatch: Dispatching, job: str) -> None:
    dispatch.tally.duplicates += 1
    words = f"it has had its Job, {job}" if job else "it waits for its key already"
    turn.decide("message.duplicate", "SameMessage", words, jobs=[job] if job else [], inputs={})


def _reject(turn: Turn, held: Held, reason: str, message: str) -> None:
    held.fate, held.reason = "dead-letter", reason
    turn.decide("message.rejected", reason, message, inputs={"bytes": held.message.size_bytes})


def _park(turn: Turn, held: Held, line: Line) -> None:
    """Places are written one after another, since a restart finds them by counting up to the first gap."""
    owner = next((job.record for name in line.jobs if (job := turn.state.jobs[name]).record), None)
    if owner:
        held.busy = line.parking = True
        ticket, guard = held.message.ticket, Guard(owner.name, owner.uid, "")
        parked = ParkedMessage(line.last_place + 1, held.message.key, held.published_at)
        command = ParkMessage(
            turn.command_id(), turn.record.uid, turn.namespace, ticket, line.name, parked, guard
        )
        turn.send(command, Sent("park", ticket=ticket))


def _send_dispatch(turn: Turn, held: Held, job: JobState) -> None:
    held.busy, held.job, ticket = True, job.name, held.message.ticket
    command = DispatchMessage(turn.command_id(), turn.record.uid, turn.namespace, ticket, jobs.target(job))
    turn.send(command, Sent("dispatch", job.name, job.decision, ticket))


def _send_settle(turn: Turn, held: Held, how: Literal["ack", "requeue", "dead-letter"]) -> None:
    held.busy, ticket = True, held.message.ticket
    command = SettleMessage(turn.command_id(), turn.record.uid, turn.namespace, ticket, how, held.reason)
    turn.send(command, Sent("settle", ticket=ticket))


def settle(turn: Turn, dispatch: Dispatching, sent: Sent, outcome: CommandEnded) -> None:
    held, creation = dispatch.held[sent.ticket], turn.state.creation
    held.busy = False
    if sent.kind == "settle":
        is_over, held.retry_at = outcome.result != "unknown", turn.now + _DEAD_LETTER_RETRY_S
        if held.fate == "dead-letter":
            dispatch.problem = None if is_over else Problem(outcome.reason, outcome.message)
            dispatch.tally.dead_lettered += outcome.result == "done"
    elif outcome.result == "unknown":
        creation.refusal, held.retry_at = Problem("CreateFailing", outcome.message), turn.now + _RETRY_S
        return
    else:
        is_over = outcome.result == "done"
        if sent.kind == "park":
            _parked(dispatch, held, outcome)
        elif job := turn.state.jobs.get(sent.job):
            jobs.filled(turn, dispatch, job, outcome)
        held.job = ""
        if is_over:
            dispatch.strikes = creation.refusals = 0
            if creation.refusal and creation.refusal.reason == "CreateFailing":
                creation.refusal = None
        else:
            _refused(turn, dispatch, held, sent, outcome)
    if is_over:
        del dispatch.held[sent.ticket]
        turn.state.fresh_after = turn.now
        if outcome.reason == "NotAcked":
            intake.recover(turn, dispatch)
        elif outcome.reason == "Duplicate" and not sent.decision:
            _note_duplicate(turn, dispatch, sent.job)


def _parked(dispatch: Dispatching, held: Held, outcome: CommandEnded) -> None:
    if line := dispatch.lines.get(held.message.order):
        line.parking = False
        dispatch.due |= line.jobs
        if outcome.result == "done":
            line.last_place += 1
            key = held.message.key
            line.parked[key] = ParkedMessage(line.last_place, key, held.published_at)
        else:  # an earlier try, or the last process, may have written that place
            line.unchecked |= line.jobs


def _refused(turn: Turn, dispatch: Dispatching, held: Held, sent: Sent, outcome: CommandEnded) -> None:
    if outcome.reason in ("Leaving", "NameTaken", "Changed") and len(held.refused_by) < intake.HELD_MAX:
        held.refused_by.append(sent.job)
        return
    if sent.decision:
        turn.decide(
            "command.failed", outcome.reason, outcome.message, decision=sent.decision, jobs=[sent.job]
        )
    held.fate = "requeue"
    if outcome.reason in _OVERTAKEN:
        return
    # What is refused after each dry run has passed would go round until the broker dropped it.
    dispatch.strikes += turn.now >= turn.state.creation.refused_until
    intake.grow_wary(turn, dispatch, Problem(outcome.reason, outcome.message))
    if dispatch.strikes > STRIKES_MAX:
        dispatch.strikes = 0
        _reject(turn, held, outcome.reason, outcome.message)
