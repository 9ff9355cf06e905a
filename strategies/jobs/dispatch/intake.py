"""When to take messages, and how many.

A message that is taken and given back counts towards a quorum queue's delivery limit. So none is taken
without room for its Job, and after a refusal only one at a time, once a dry run of its Job has passed.
"""

from jobtide.pipeline.commands import TakeMessages
from jobtide.pipeline.events.process import CommandEnded
from jobtide.pipeline.records.problem import Problem
from jobtide.pipeline.stage import Plan, Turn
from jobtide.pipeline.store.dispatching import Dispatching
from jobtide.pipeline.store.scaled_job import Sent
from jobtide.strategies.jobs.allocate.limits import note_plan, note_refusal
from jobtide.strategies.jobs.measure import readings_are_fresh
from jobtide.strategies.jobs.naming import name_prefix

HELD_MAX = 32
UNRELEASED_MAX = 1000  # Jobs whose dead letter has failed; past this, no more are made
_RECOVERY_S = 60.0
_WARY_S = 300.0
_RENEWAL_S = 3600.0  # Kafka forgets a commit after some days, and a quiet topic would then begin again
_DRAINED_PAUSE_S = 1.0


def recover(turn: Turn, books: Dispatching) -> None:
    """Messages may have got their Job and no ack. Until they are back, finished Jobs must keep the names."""
    books.recovering_until = books.renew_at = turn.now + _RECOVERY_S


def is_recovering(turn: Turn, books: Dispatching) -> bool:
    if turn.rules.strategy != "dispatch":
        return False
    if books.recovering_until and turn.reached(books.recovering_until) and not _is_busy(books):
        books.recovering_until = 0.0
    return bool(books.recovering_until)


def _is_busy(books: Dispatching) -> bool:
    return any(held.fate != "dead-letter" and not held.blocked_by for held in books.held.values())


def grow_wary(turn: Turn, books: Dispatching, problem: Problem) -> None:
    note_refusal(turn, problem)
    # Finished Jobs may be what fills the quota, so they can't be kept any longer.
    books.wary_until, books.recovering_until = turn.now + _WARY_S, 0.0


def propose(turn: Turn, books: Dispatching) -> None:
    state, ready = turn.state, turn.waiting
    # On Kafka the depth includes the messages in hand, so a reading says nothing until they are committed.
    if turn.rules.strategy != "dispatch" or books.taking or _is_busy(books) or turn.store.stopping:
        return
    if turn.rules.triggers[0].commits_expire and turn.reached(books.renew_at):
        books.renew_at = turn.now + _RENEWAL_S
        _send(turn, books, 0)
        return
    if ready is None or not readings_are_fresh(turn):
        return
    if not ready:
        books.wary_until = books.recovering_until = 0.0
    elif (
        books.drained and books.drained[0] == ready and not turn.reached(books.drained[1] + _DRAINED_PAUSE_S)
    ):
        return
    plan = turn.plan = Plan(ready, ready, "Dispatch", {"ready": ready})
    if books.problem and (len(books.retries) >= UNRELEASED_MAX or len(books.held) >= HELD_MAX):
        plan.limit(0, books.problem.reason, books.problem.message)
    # A Job that lacks its payload counts towards the maximum, and is yet room for its own message.
    plan.inputs["vacant"] = 0 if turn.halted or state.creation.refusal else min(len(books.vacant), ready)


def take_messages(turn: Turn) -> None:
    """Carries out the plan, once it has been through the limits."""
    books, plan = turn.state.dispatch, turn.plan
    assert books
    if plan is None or turn.store.stopping:
        return
    note_plan(turn, plan)
    is_wary = turn.now < books.wary_until
    count = min(plan.count + plan.inputs.get("vacant", 0), 1 if is_wary else HELD_MAX - len(books.held))
    if count <= 0:
        return
    expected: tuple[str, ...] = ()
    if turn.now < books.recovering_until:
        prefix = name_prefix(turn.record)
        expected = tuple(name.removeprefix(prefix) for name, job in turn.state.jobs.items() if job.custody)
    _send(turn, books, count, expected, probe=is_wary or books.probed != turn.rules.template)
    books.probed = turn.rules.template


def _send(
    turn: Turn, books: Dispatching, count: int, expected: tuple[str, ...] = (), *, probe: bool = False
) -> None:
    books.taking, books.got = True, 0
    command = TakeMessages(turn.command_id(), turn.record.uid, turn.namespace, count, probe, expected)
    turn.send(command, Sent("take"))


def settle(turn: Turn, books: Dispatching, outcome: CommandEnded) -> None:
    state, books.taking = turn.state, False
    state.fresh_after = turn.now
    if outcome.result == "refused":
        grow_wary(turn, books, Problem(outcome.reason, outcome.message))
    elif outcome.result == "unknown":
        note_refusal(turn, Problem(outcome.reason, outcome.message))
        books.probed = ""
    else:
        state.creation.refusal = None
        books.drained = None if books.got else (turn.waiting or 0, turn.now)
        # What comes again comes first.
        if not books.got or not all(held.message.again for held in books.held.values()):
            books.recovering_until = min(books.recovering_until, turn.now)
