"""Looking after each Job that holds a payload, until its finalizer is off.

    FILLING ──────────────> SEALED ─────> RELEASING ──> RELEASED
    CHECKING ─┬───────────────^             ^
              └─> VACANT ─────┴─────────────┘

A Job that another process made is checked, since a crash may have come between the Job and its Secret. The
message of a vacant Job was never acked. It comes again and fills it; if it doesn't, the Job is deleted.
"""

from jobtide.pipeline.commands import CheckPayload, Guard, Parting, ReleaseJob
from jobtide.pipeline.events.process import CommandEnded
from jobtide.pipeline.records.problem import Problem
from jobtide.pipeline.stage import Turn
from jobtide.pipeline.store.dispatching import Dispatching
from jobtide.pipeline.store.job import PENDING, Custody, JobState
from jobtide.pipeline.store.scaled_job import Sent
from jobtide.strategies.jobs.dispatch.intake import is_recovering
from jobtide.strategies.jobs.naming import name_prefix

CHORES_MAX = 32
RETRY_S = 5.0
_EXPLANATIONS: dict[Parting, str] = {
    "Failed": "it has failed; its payload goes to the dead letters first",
    "Deleted": "it is being deleted before it has succeeded; its payload goes to the dead letters first",
    "PayloadMissing": "its payload was never written, so its message is still in the queue",
}


def observe(turn: Turn, books: Dispatching, job: JobState) -> None:
    state, record, name = turn.state, job.record, job.name
    if record is None or not record.dispatched_by:
        return
    if not record.holds_payload or state.jobs.get(name) is not job:
        for names in (books.unchecked, books.vacant, books.due, books.retries, books.parked):
            names.pop(name, None)
        return
    if job.custody is None:
        job.custody = Custody.CHECKING if job.phase in PENDING else Custody.SEALED
        if job.custody is Custody.CHECKING:
            books.unchecked[name] = None
    if (record.ended or record.deleting) and name not in books.retries:
        books.vacant.pop(name, None)
        books.due[name] = None


def do_chores(turn: Turn, books: Dispatching) -> None:
    parked_for = "halt" if turn.halted else "recovery" if is_recovering(turn, books) else ""
    if parked_for != books.parked_for:
        books.due |= books.parked
        books.parked, books.parked_for = {}, parked_for
    while books.retries and turn.reached(books.retries[name := next(iter(books.retries))]):
        del books.retries[name]
        books.due[name] = None
    while books.chores < CHORES_MAX and (books.unchecked or books.due):
        name, _ = (books.unchecked or books.due).popitem()
        if job := turn.state.jobs.get(name):
            _attend(turn, books, job)
    if books.problem and not (books.retries or books.chores or books.held):
        books.problem = None


def _attend(turn: Turn, books: Dispatching, job: JobState) -> None:
    record = job.record
    if record is None or not record.holds_payload or job.custody in (Custody.RELEASING, Custody.RELEASED):
        return
    guard, owner, parting = Guard(job.name, record.uid, ""), turn.record.uid, _parting(job)
    if parting is None:
        if job.custody is Custody.CHECKING:
            books.chores += 1
            turn.send(
                CheckPayload(turn.command_id(), owner, record.namespace, guard), Sent("check", job.name)
            )
    elif _must_stay(books, job, parting):
        books.parked[job.name] = None
    elif _is_being_filled(turn, books, job):
        books.retries[job.name] = turn.now + RETRY_S
        turn.reached(turn.now + RETRY_S)
    else:
        if parting != "Complete" and not job.dismissed:
            turn.state.dismiss(job)
            job.decision = turn.decide(
                "jobs.delete", parting, _EXPLANATIONS[parting], jobs=[job.name], inputs={}
            )
        job.custody = Custody.RELEASING
        books.chores += 1
        command = ReleaseJob(turn.command_id(), owner, record.namespace, guard, parting)
        turn.send(command, Sent("release", job.name, job.decision))


def _parting(job: JobState) -> Parting | None:
    assert job.record
    if job.record.ended:
        return job.record.ended
    if job.record.deleting:
        return "Deleted"
    return "PayloadMissing" if job.custody is Custody.VACANT else None


def _must_stay(books: Dispatching, job: JobState, parting: Parting) -> bool:
    assert job.record
    if books.parked_for == "halt":
        return parting != "Complete" and not job.record.deleting  # a pause deletes nothing
    return books.parked_for == "recovery" and parting != "Deleted"


def _is_being_filled(turn: Turn, books: Dispatching, job: JobState) -> bool:
    key = job.name.removeprefix(name_prefix(turn.record)) if books.held else ""
    return any(
        held.message.key == key and held.fate == "job" and not held.blocked_by for held in books.held.values()
    )


def settle(turn: Turn, books: Dispatching, sent: Sent, outcome: CommandEnded) -> None:
    books.chores -= 1
    job = turn.state.jobs.get(sent.job)
    if job is None or job.custody is not (Custody.CHECKING if sent.kind == "check" else Custody.RELEASING):
        return
    if outcome.result == "done" and outcome.reason == "PayloadMissing":
        job.custody = Custody.VACANT
        books.vacant[job.name] = books.due[job.name] = None
    elif outcome.result == "done":
        job.custody = Custody.SEALED if sent.kind == "check" else Custody.RELEASED
    elif outcome.reason == "Changed":  # it has its payload after all
        job.custody = Custody.SEALED
        turn.state.dismiss(job, False)
        books.vacant.pop(job.name, None)
        turn.decide(
            "command.failed", outcome.reason, outcome.message, decision=sent.decision, jobs=[job.name]
        )
        observe(turn, books, job)
    else:
        job.custody = Custody.CHECKING
        books.problem = Problem(outcome.reason, outcome.message)
        books.retries[job.name] = turn.now + RETRY_S
