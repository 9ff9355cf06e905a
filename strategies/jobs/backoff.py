"""Pausing between Jobs that fail, without stopping the others.

A failed Job keeps its place until the round of back-off ends: one slot under the maximum, and one Job's
worth of messages. So a poison message waits while those beyond it get their Jobs, and a broken image soon
holds every place there is. A Job that found no work keeps only its place in the minimum.
"""

from jobtide.pipeline.records.problem import Problem
from jobtide.pipeline.stage import Turn
from jobtide.pipeline.store.job import RUNNING
from jobtide.pipeline.store.scaled_job import Backoff, Round
from jobtide.strategies.conditions import timestamp

FIRST_DELAY_S = 1.0
LONGEST_DELAY_S = 300.0
_FORGET_S = 2 * LONGEST_DELAY_S  # a round that follows the last by more than this starts over
_FAILURE_LAG_S = 2.0  # between a dying worker's message coming back and its pod being seen to fail


def note_failure(turn: Turn, lived_s: float = 0.0) -> None:
    backoff = turn.state.backoff
    _join(backoff.failures, turn.now, turn.now)
    backoff.failed_at, backoff.retrying = turn.now, 0
    backoff.retry_s = 2 * lived_s + FIRST_DELAY_S + _FAILURE_LAG_S


def note_idle_exit(turn: Turn, started_at: float) -> None:
    """The time that it spent waiting for work counts as pause."""
    _join(turn.state.backoff.idle_exits, turn.now, started_at)
    if turn.rules.has_levels:  # whose Jobs need no message to show that the template works
        turn.state.backoff.failures = Round()


def note_success(turn: Turn) -> None:
    backoff = turn.state.backoff
    if backoff.failures.number or backoff.idle_exits.number:
        turn.state.backoff = Backoff()


def describe_failures(failures: Round) -> Problem:
    return Problem("BackingOff", f"Jobs keep failing; the next try is at {timestamp(failures.until)}")


def _join(round: Round, now: float, since: float) -> None:
    if now >= round.until:
        number = round.number if now < round.until + _FORGET_S else 0
        round.until = since + min(FIRST_DELAY_S * 2 ** min(number, 16), LONGEST_DELAY_S)
        round.number, round.places = number + 1, 0
    round.places += 1


def back_off(turn: Turn) -> None:
    backoff = turn.state.backoff
    if not (backoff.failures.number or backoff.idle_exits.number):
        return
    state, rules, plan = turn.state, turn.rules, turn.plan
    failures, idle_exits = backoff.failures, backoff.idle_exits
    if rules.strategy != "exact":
        turn.rest(back_off)
        return
    if state.template_since == turn.now:
        state.backoff = Backoff()  # the edit may be the cure
        return
    if idle_exits.places and turn.reached(idle_exits.until):
        idle_exits.places = 0
    if failures.places and (turn.reached(failures.until) or _messages_are_gone(turn)):
        backoff.retrying, backoff.released_at, failures.places = failures.places, turn.now, 0
    if plan is None:
        return
    kept = failures.places + _maybe_failing(turn, plan.needed)
    free = (rules.jobs_max - state.unfinished) * (rules.fit_pods_max or 1)
    for_work = min(plan.needed, free) - kept
    for_minimum = plan.inputs["belowMinimum"] - idle_exits.places
    if not turn.reached(failures.until):
        for_minimum = 0
    if min(plan.count, free) > max(for_work, for_minimum, 0):
        plan.inputs["backingOff"] = kept
        message = "Jobs have failed, or ended without taking a message; their successors wait a while"
        plan.limit(max(for_work, for_minimum), "BackingOff", message)


def _messages_are_gone(turn: Turn) -> bool:
    """They were acked before the failure, so the next to come is a new one."""
    return turn.state.waiting == 0 and turn.reached(turn.state.backoff.failed_at + _FAILURE_LAG_S)


def _maybe_failing(turn: Turn, needed: int) -> int:
    """While retries are at work, a message that turns up may be one that they have just dropped."""
    backoff = turn.state.backoff
    working = min(backoff.retrying, turn.state.count_workers(RUNNING) - len(turn.state.ledger.open))
    if not needed or working <= 0 or turn.now > backoff.released_at + backoff.retry_s:
        backoff.unmet_since = None
        return 0
    if backoff.unmet_since is None:
        backoff.unmet_since = turn.now
    return 0 if turn.reached(backoff.unmet_since + _FAILURE_LAG_S) else working
