"""Seeing each message that was taken through: to a Job, back to its queue, or to the dead letters."""

from typing import Literal

from jobtide.pipeline.commands import DispatchMessage, SettleMessage
from jobtide.pipeline.events.process import CommandEnded
from jobtide.pipeline.records.problem import Problem
from jobtide.pipeline.specs.dispatch import PAYLOAD_BYTES_MAX
from jobtide.pipeline.stage import Turn
from jobtide.pipeline.store.dispatching import Dispatching, Held
from jobtide.pipeline.store.job import COMPLETE, ENDING, Custody, JobState
from jobtide.pipeline.store.scaled_job import Sent
from jobtide.strategies.jobs.dispatch import custody, intake
from jobtide.strategies.jobs.naming import name_prefix

PATIENCE_S = 60.0  # for a Job to go, whose name or place a message needs
STRIKES_MAX = 3
_RETRY_S = 1.0
_OVERTAKEN = ("Gone", "Paused")


def place(turn: Turn, books: Dispatching) -> None:
    if not books.held:
        return
    prefix, state = name_prefix(turn.record), turn.state
    busy = {held.message.key for held in books.held.values() if held.busy}
    new: dict[str, Held] = {}
    for held in books.held.values():
        name = prefix + held.message.key
        if held.message.key in busy or name in new or not turn.reached(held.retry_at):
            continue
        if held.fate == "job":
            job = state.jobs.get(name)
            if held.message.too_large:
                _reject(turn, held, "PayloadTooLarge", f"a payload is limited to {PAYLOAD_BYTES_MAX} bytes")
            elif job and job.phase is COMPLETE:
                _send_settle(turn, held, "ack")
            elif job and not _is_leaving(job, held):
                _send_dispatch(turn, held, job)
            elif turn.halted or turn.rules.strategy != "dispatch":
                held.fate = "requeue"
            elif job:
                _wait_for_name(turn, books, held, job)
            elif state.unfinished + len(new) < turn.rules.jobs_max:
                new[name] = held
            else:
                _wait_for_room(turn, books, held)
        if held.fate != "job":
            _send_settle(turn, held, held.fate)
        if held.busy:
            busy.add(held.message.key)
    if new:
        _create(turn, new)


def _is_leaving(job: JobState, held: Held) -> bool:
    """Its payload may be among the dead letters already, and this the same message sent again."""
    return job.custody in (Custody.RELEASING, Custody.RELEASED) or (
        job.record is not None and job.record.uid == held.blocked_by
    )


def _wait_for_name(turn: Turn, books: Dispatching, held: Held, job: JobState) -> None:
    assert job.record
    held.blocked_by, books.recovering_until = job.record.uid, 0.0
    if turn.reached(held.since + PATIENCE_S):
        _reject(turn, held, "NameTaken", f"its earlier Job, {job.name}, doesn't go away")


def _wait_for_room(turn: Turn, books: Dispatching, held: Held) -> None:
    """A message without an id can't find the Job that a crash left for it, so that one has to go."""
    books.recovering_until = 0.0
    room_is_coming = books.vacant or books.chores or turn.state.count(ENDING)
    if not room_is_coming or turn.reached(held.since + PATIENCE_S):
        held.fate = "requeue"


def _reject(turn: Turn, held: Held, reason: str, message: str) -> None:
    held.fate, held.reason = "dead-letter", reason
    turn.decide("message.rejected", reason, message, inputs={"bytes": held.message.size_bytes})


def _create(turn: Turn, new: dict[str, Held]) -> None:
    state, record = turn.state, turn.record
    inputs = {"taken": len(new), "unfinished": state.unfinished, "max": turn.rules.jobs_max}
    message = f"one for each message taken; {state.unfinished} unfinished"
    decision = turn.decide("jobs.create", "Dispatch", message, jobs=list(new), inputs=inputs)
    for name, held in new.items():
        job = JobState(name, turn.now, turn.rules.template, decision, custody=Custody.FILLING)
        turn.store.add_job(record.uid, record.namespace, job)
        _send_dispatch(turn, held, job)


def _send_dispatch(turn: Turn, held: Held, job: JobState) -> None:
    record, ticket = turn.record, held.message.ticket
    held.busy, held.blocked_by = True, ""
    # A Job that the watch has shown isn't made again: if it has gone, its place has gone with it.
    command = DispatchMessage(
        turn.command_id(), record.uid, record.namespace, ticket, job.name, not job.record
    )
    turn.send(command, Sent("dispatch", job.name, job.decision, ticket))


def _send_settle(turn: Turn, held: Held, how: Literal["ack", "requeue", "dead-letter"]) -> None:
    record, ticket = turn.record, held.message.ticket
    held.busy = True
    command = SettleMessage(turn.command_id(), record.uid, record.namespace, ticket, how, held.reason)
    turn.send(command, Sent("settle", ticket=ticket))


def settle(turn: Turn, books: Dispatching, sent: Sent, outcome: CommandEnded) -> None:
    held = books.held[sent.ticket]
    held.busy = False
    if sent.kind == "dispatch":
        is_over = _settle_dispatch(turn, books, held, sent, outcome)
    else:
        is_over = outcome.result != "unknown"
        if held.fate == "dead-letter":
            books.problem = None if is_over else Problem(outcome.reason, outcome.message)
        held.retry_at = turn.now + custody.RETRY_S
    if is_over:
        del books.held[sent.ticket]
        turn.state.fresh_after = turn.now
        if outcome.reason == "NotAcked":
            intake.recover(turn, books)


def _settle_dispatch(turn: Turn, books: Dispatching, held: Held, sent: Sent, outcome: CommandEnded) -> bool:
    state = turn.state
    creation, job = state.creation, state.jobs.get(sent.job)
    if outcome.result == "unknown":
        creation.refusal, held.retry_at = Problem("CreateFailing", outcome.message), turn.now + _RETRY_S
        return False
    if outcome.result == "done":
        books.strikes = creation.refusals = 0
        if creation.refusal and creation.refusal.reason == "CreateFailing":
            creation.refusal = None
        if job:
            creation.created += job.custody is Custody.FILLING
            job.custody = Custody.SEALED
            books.vacant.pop(job.name, None)
            custody.observe(turn, books, job)
        return True

    if job and job.custody is Custody.FILLING:
        job.custody = None
        if job.record or outcome.reason in ("PayloadRefused", "Leaving"):
            custody.observe(turn, books, job)
        else:
            turn.store.remove_job(turn.record.uid, turn.record.namespace, job)
    if outcome.reason == "Leaving":
        held.blocked_by = job.record.uid if job and job.record else ""
        held.retry_at = turn.now + _RETRY_S
        return False
    if sent.decision:
        turn.decide(
            "command.failed", outcome.reason, outcome.message, decision=sent.decision, jobs=[sent.job]
        )
    held.fate = "requeue"
    if outcome.reason == "NameTaken":
        _reject(turn, held, outcome.reason, outcome.message)
    elif outcome.reason not in _OVERTAKEN:
        _strike(turn, books, held, Problem(outcome.reason, outcome.message))
    return False


def _strike(turn: Turn, books: Dispatching, held: Held, problem: Problem) -> None:
    """What is refused after each dry run has passed would go round until the broker dropped it."""
    if turn.now >= turn.state.creation.refused_until:
        books.strikes += 1
    intake.grow_wary(turn, books, problem)
    if books.strikes > STRIKES_MAX:
        books.strikes = 0
        _reject(turn, held, problem.reason, problem.message)
