"""When to take messages, and how many.

A message that is taken and given back counts towards a quorum queue's delivery limit. So none is taken
without room for its Job, and after a refusal only one at a time, once a dry run of its Job has passed.
"""

from pipeline.commands import TakeMessages
from pipeline.events.process import CommandEnded
from pipeline.records.problem import Problem
from pipeline.stage import Plan, Turn
from pipeline.store.dispatching import Dispatching
from pipeline.store.scaled_job import Sent
from strategies.jobs.limits import note_refusal
from strategies.jobs.measure import readings_are_fresh
from strategies.jobs.naming import name_prefix

HELD_MAX = 32
UNRELEASED_MAX = 1000  # Jobs whose dead letter has failed; past this, no more are made
_RECOVERY_S = 60.0
_WARY_S = 300.0
_DRAINED_PAUSE_S = 1.0


def recover(turn: Turn, books: Dispatching) -> None:
    """Messages may have got their Job and no ack. Until they are back, finished Jobs must keep the names."""
    books.recovering_until = turn.now + _RECOVERY_S


def is_recovering(turn: Turn, books: Dispatching) -> bool:
    if turn.rules.strategy != "dispatch":
        return False
    return bool(books.held and books.recovering_until) or not turn.reached(books.recovering_until)


def grow_wary(turn: Turn, books: Dispatching, problem: Problem) -> None:
    note_refusal(turn, problem)
    # Finished Jobs may be what fills the quota, so they can't be kept any longer.
    books.wary_until, books.recovering_until = turn.now + _WARY_S, 0.0


def propose(turn: Turn, books: Dispatching) -> None:
    state, ready = turn.state, turn.waiting
    if turn.rules.strategy != "dispatch" or ready is None or books.taking or not readings_are_fresh(turn):
        return
    # On Kafka the depth includes these, so a reading says nothing until they are committed.
    if any(held.fate != "dead-letter" and not held.blocked_by for held in books.held.values()):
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


def take(turn: Turn, plan: Plan) -> None:
    """Carries out the plan, once it has been through the limits."""
    books, record = turn.state.dispatch, turn.record
    assert books
    is_wary = turn.now < books.wary_until
    count = min(plan.count + plan.inputs.get("vacant", 0), 1 if is_wary else HELD_MAX - len(books.held))
    if count <= 0:
        return
    expected: tuple[str, ...] = ()
    if turn.now < books.recovering_until:
        prefix = name_prefix(record)
        expected = tuple(name.removeprefix(prefix) for name, job in turn.state.jobs.items() if job.custody)
    books.taking, books.got = True, 0
    probe = is_wary or books.probed != turn.rules.template
    command = TakeMessages(turn.command_id(), record.uid, record.namespace, count, probe, expected)
    turn.send(command, Sent("take"))
    books.probed = turn.rules.template


def settle(turn: Turn, books: Dispatching, outcome: CommandEnded) -> None:
    state, books.taking = turn.state, False
    state.measuring.fresh_after = turn.now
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
