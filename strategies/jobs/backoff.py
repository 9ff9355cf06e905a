"""Pausing between Jobs that fail, without stopping the others.

A failed Job keeps its place until the round of back-off ends: one slot under the maximum, and one Job's
worth of messages. So a poison message waits while those beyond it get their Jobs, and a broken image soon
holds every place there is.
"""

from pipeline.stage import Turn
from pipeline.store.job import Phase
from pipeline.store.scaled_job import Backoff

FIRST_DELAY_S = 1.0
LONGEST_DELAY_S = 300.0
_FAILURE_LAG_S = 2.0  # a dying worker's message is back before its pod is seen to fail


def note_failure(turn: Turn) -> None:
    _join_round(turn, turn.now)
    turn.state.backoff.failed += 1


def note_idle_exit(turn: Turn, started_at: float) -> None:
    """The time that it spent waiting for work counts as pause."""
    _join_round(turn, started_at)
    turn.state.backoff.idle += 1


def note_success(turn: Turn) -> None:
    if turn.state.backoff.rounds:
        turn.state.backoff = Backoff()


def _join_round(turn: Turn, since: float) -> None:
    backoff = turn.state.backoff
    if turn.now >= backoff.until:
        delay_s = min(FIRST_DELAY_S * 2 ** min(backoff.rounds, 16), LONGEST_DELAY_S)
        turn.state.backoff = Backoff(rounds=backoff.rounds + 1, until=since + delay_s)


def back_off(turn: Turn) -> None:
    state, rules, plan = turn.state, turn.rules, turn.plan
    backoff = state.backoff
    if not backoff.rounds or rules.strategy != "exact":
        return
    if state.template_since == turn.now:
        state.backoff = Backoff()  # the edit may be the cure
        return
    if (backoff.failed or backoff.idle) and turn.reached(backoff.until):
        backoff.retrying, backoff.failed, backoff.idle = backoff.failed, 0, 0
    if plan is None:
        return
    kept = backoff.failed + _maybe_failing(turn, plan.needed)
    if kept or backoff.idle:
        for_work = min(plan.needed, rules.jobs_max - state.unfinished) - kept
        for_minimum = plan.inputs["belowMinimum"] - backoff.failed - backoff.idle
        plan.inputs["backingOff"] = kept
        if min(plan.count, rules.jobs_max - state.unfinished) > max(for_work, for_minimum, 0):
            message = "Jobs have failed, or ended without taking a message; their successors wait a while"
            plan.limit(max(for_work, for_minimum), "BackingOff", message)


def _maybe_failing(turn: Turn, needed: int) -> int:
    """While retries are at work, a message that turns up may be one that they have just dropped."""
    backoff = turn.state.backoff
    working = min(backoff.retrying, turn.state.count(Phase.RUNNING) - len(turn.state.ledger.open))
    if not needed or working <= 0:
        backoff.unmet_since = None
        return 0
    if backoff.unmet_since is None:
        backoff.unmet_since = turn.now
    return 0 if turn.reached(backoff.unmet_since + _FAILURE_LAG_S) else working
