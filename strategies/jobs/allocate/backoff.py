"""Pausing between Jobs that fail, without stopping the others.

A failed Job keeps its place until the round of back-off ends: one slot under the maximum, and one Job's
worth of messages. So a broken image soon holds every place there is. A Job that found no work keeps only
its place in the minimum.

A poison message goes back to the head of its queue, where the next Job to start finds it. Each Job that is
started alone is then lost to it, while Jobs that start together lose only one. So once Jobs keep failing
among others that succeed, they are started in batches.

A Job that crash-loops has not failed yet, and pauses by itself. It is replaced once: until work succeeds,
there are at most two Jobs for each message.
"""

from dataclasses import dataclass, field

from jobtide.pipeline.records.problem import Problem
from jobtide.pipeline.stage import Plan, Turn, wakes_on
from jobtide.pipeline.store.job import PENDING, RUNNING
from jobtide.pipeline.store.parts import part
from jobtide.pipeline.store.scaled_job import ScaledJobState
from jobtide.strategies.conditions import timestamp
from jobtide.strategies.jobs.count.ledger import HOLD_S
from jobtide.strategies.jobs.warm.pool import is_kept_warm

FIRST_DELAY_S = 1.0
LONGEST_DELAY_S = 300.0
_FORGET_S = 2 * LONGEST_DELAY_S  # a round that follows the last by more than this starts over
_SUSPECTS_MAX = 3  # more failures than this in one round are put down to the Jobs, not to their messages
_BATCH = 16  # Jobs; a smaller batch waits for more, for `_BATCH_WAIT_S` after the last one or its failure
_BATCH_WAIT_S = 9.0
_STRIKES_FOR_POISON = 4
_PARDON = 8  # successes in a row that end the back-off; once Jobs start in batches, two batches' worth


@dataclass(slots=True)
class Round:
    number: int = 0
    until: float = 0.0
    places: int = 0  # that the Jobs of this round keep

    def join(self, now: float, since: float) -> None:
        if now >= self.until:
            number = self.number if now < self.until + _FORGET_S else 0
            self.until = since + min(FIRST_DELAY_S * 2 ** min(number, 16), LONGEST_DELAY_S)
            self.number, self.places = number + 1, 0
        self.places += 1

    def kept_places(self, turn: Turn) -> int:
        return self.places if self.places and not turn.reached(self.until) else 0


@part
@dataclass(slots=True)
class Backoff:
    failures: Round = field(default_factory=Round)
    idle_exits: Round = field(default_factory=Round)
    failed_at: float = 0.0
    retry_s: float = 0.0  # a retry that lasts longer isn't failing as the last Job did
    released: int = 0  # places that were given back at `released_at`
    released_at: float = 0.0
    unmet_since: float | None = None
    strikes: int = 0  # failures
    successes: int = 0  # since the last of them
    succeeded_at: float = 0.0  # since the first of these failures
    is_mixed: bool = False  # Jobs have failed both before and after that

    @property
    def suspects_poison(self) -> bool:
        return self.is_mixed and self.strikes >= _STRIKES_FOR_POISON


@part
@dataclass(slots=True)
class CrashLoops:
    tried_at: float = 0.0  # when a Job last crashed, or was made beside those that do
    unmet_since: float | None = None


def backoff_warning(state: ScaledJobState) -> Problem | None:
    backoff = state.parts.get(Backoff)
    if backoff is None or not backoff.failures.places:
        return None
    return Problem("BackingOff", f"Jobs keep failing; the next try is at {timestamp(backoff.failures.until)}")


def suspects_poison(state: ScaledJobState) -> bool:
    return Backoff in state.parts and state.parts[Backoff].suspects_poison


@wakes_on("reading", "job")
def follow_failures(turn: Turn) -> None:
    state = turn.state
    for result in turn.results:
        match result.kind:
            case "failed" | "fruitless":
                _note_failure(turn, state.parts[Backoff], result.seconds)
            case "crashed":
                state.parts[CrashLoops].tried_at = turn.now
            case "idle" if is_kept_warm(state, result):
                pass
            case "idle":  # The time that it spent waiting for work counts as pause.
                state.parts[Backoff].idle_exits.join(turn.now, turn.now - result.seconds)
                if turn.rules.has_levels:  # whose Jobs need no message to show that the template works
                    state.parts[Backoff].failures = Round()
            case "succeeded":
                if state.newly_faulty:
                    state.newly_faulty.clear()
                if Backoff in state.parts:
                    _note_success(turn, state.parts[Backoff])
    if state.edited and state.template_since == turn.now and state.creation.created:  # it may be the cure
        state.parts.pop(Backoff, None)
        state.newly_faulty.clear()


def _note_failure(turn: Turn, backoff: Backoff, lived_s: float) -> None:
    backoff.failures.join(turn.now, turn.now)
    backoff.failed_at, backoff.retry_s = turn.now, 2 * lived_s + FIRST_DELAY_S + HOLD_S
    backoff.strikes, backoff.successes = backoff.strikes + 1, 0
    if backoff.failures.places > _SUSPECTS_MAX and backoff.succeeded_at < backoff.released_at:
        backoff.succeeded_at = 0.0
    backoff.is_mixed = bool(backoff.succeeded_at)


def _note_success(turn: Turn, backoff: Backoff) -> None:
    state, failures = turn.state, backoff.failures
    backoff.successes += 1
    backoff.idle_exits = Round()
    retried_well = (
        not failures.places and turn.now > max(backoff.released_at, backoff.failed_at) + backoff.retry_s
    )
    is_pardoned = backoff.successes >= (2 * _BATCH if backoff.suspects_poison else _PARDON)
    if is_pardoned or retried_well or not (state.waiting or state.staying):
        del state.parts[Backoff]
        return
    if not backoff.succeeded_at:
        failures.until = min(failures.until, turn.now)  # whatever was wrong may have been mended
    backoff.succeeded_at = turn.now


@wakes_on("reading", "job")
def back_off(turn: Turn) -> None:
    state = turn.state
    if Backoff in state.parts:
        _keep_places(turn, state.parts[Backoff])
    if state.newly_faulty:
        _bound_replacements(turn, state.parts[CrashLoops])


def _keep_places(turn: Turn, backoff: Backoff) -> None:
    state, rules, plan = turn.state, turn.rules, turn.plan
    failures, idle_exits = backoff.failures, backoff.idle_exits
    free = (rules.jobs_max - state.unfinished) * (rules.fit_pods_max or 1)
    wanted = min(plan.needed, free) if plan else 0
    idle_exits.places = idle_exits.kept_places(turn)
    if failures.places and state.waiting == 0 and turn.reached(backoff.failed_at + HOLD_S):
        # They were acked before the failure, so the next to come is a new one.
        backoff.strikes, backoff.is_mixed = 0, False
        _release(turn, backoff, failures.places)
    elif failures.places and turn.reached(failures.until):
        _release(turn, backoff, max(failures.places, wanted if backoff.suspects_poison else 0))
    elif (failures.places or _is_on_trial(turn, backoff)) and _batch_is_due(turn, backoff, wanted):
        failures.until = turn.now
        _release(turn, backoff, wanted)
    if plan is None:
        return
    if not backoff.suspects_poison:
        kept = failures.places + _maybe_failing(turn, backoff, plan.needed)
    elif backoff.released_at < turn.now and (failures.places or _is_on_trial(turn, backoff)):
        kept = wanted
    else:
        kept = 0
    for_minimum = plan.inputs["belowMinimum"] - idle_exits.places if turn.reached(failures.until) else 0
    if min(plan.count, free) > (most := max(wanted - kept, for_minimum, 0)):
        plan.inputs["backingOff"] = kept
        message = "Jobs have failed, or ended without taking a message; their successors wait a while"
        plan.limit(most, "BackingOff", message)


def _release(turn: Turn, backoff: Backoff, count: int) -> None:
    backoff.released, backoff.released_at, backoff.failures.places = count, turn.now, 0


def _is_on_trial(turn: Turn, backoff: Backoff) -> bool:
    """The latest retries have not failed, and have yet to outlive the last Job that did."""
    return backoff.failed_at <= backoff.released_at and not turn.reached(
        backoff.released_at + backoff.retry_s
    )


def _batch_is_due(turn: Turn, backoff: Backoff, wanted: int) -> bool:
    """Whether to end the round early, for the sake of the healthy messages behind those that fail."""
    places, is_larger = backoff.failures.places, wanted > backoff.released
    if not backoff.suspects_poison:
        # The Jobs of later messages have failed one by one. Together, some of them may succeed.
        return (
            is_larger
            and wanted == places <= _SUSPECTS_MAX
            and turn.reached(backoff.failed_at + _BATCH_WAIT_S)
        )
    if wanted <= places or (places and not (is_larger or backoff.succeeded_at > backoff.released_at)):
        return False
    if places and backoff.released >= turn.rules.jobs_max and not turn.state.unfinished:
        return True  # the rest of a backlog has waited already
    since = max(backoff.failed_at, backoff.released_at)
    return wanted >= min(_BATCH, turn.rules.jobs_max) or turn.reached(since + _BATCH_WAIT_S)


def _maybe_failing(turn: Turn, backoff: Backoff, needed: int) -> int:
    """While retries are at work, a message that turns up may be one that they have just dropped."""
    is_retrying = needed and backoff.succeeded_at < backoff.failed_at and _is_on_trial(turn, backoff)
    working = min(backoff.released, turn.state.busy_workers) if is_retrying else 0
    if working <= 0:
        backoff.unmet_since = None
        return 0
    if backoff.unmet_since is None:
        backoff.unmet_since = turn.now
    return 0 if turn.reached(backoff.unmet_since + HOLD_S) else working


def _bound_replacements(turn: Turn, loops: CrashLoops) -> None:
    state, rules, plan = turn.state, turn.rules, turn.plan
    ledger = state.ledger
    busy = state.count_workers(RUNNING) - len(ledger.open)
    loops.tried_at = loops.tried_at or turn.now
    is_gone = not busy or (ledger.emptied_at <= loops.tried_at and not ledger.open)
    is_standing_by = rules.buffer and rules.jobs_min
    if state.waiting == 0 and is_gone and not is_standing_by and turn.reached(loops.tried_at + HOLD_S):
        state.newly_faulty.clear()  # their messages have gone, so the next to come is a new one
    elif plan and plan.count:
        _limit_to_twice(turn, plan, loops, busy)
    elif plan:
        loops.unmet_since = None


def _limit_to_twice(turn: Turn, plan: Plan, loops: CrashLoops, busy: int) -> None:
    state, rules = turn.state, turn.rules
    waiting = plan.needed + len(state.ledger.room)
    loops.unmet_since = loops.unmet_since or turn.now
    # A message that a dying worker has given back is in both counts for a moment.
    messages = waiting + busy if turn.reached(loops.unmet_since + HOLD_S) else max(waiting, busy)
    jobs = state.count_workers(*PENDING, RUNNING) - len(state.faulty) + len(state.newly_faulty)
    most = 2 * max(messages, rules.jobs_min, plan.inputs.get("level", 0)) - jobs
    if most <= 0 and turn.reached(loops.tried_at + rules.claim_timeout_s):
        most = 1  # a dead worker in a live pod never tries again
    if most > 0:
        loops.tried_at = turn.now
    plan.limit(most, "BackingOff", "Jobs crash or can't start, and there are two for each message already")
