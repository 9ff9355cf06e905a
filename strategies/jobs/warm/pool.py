"""The size of the warm pool, from how long Jobs take to start and how their messages come."""

import math
from dataclasses import dataclass, field
from statistics import median

from jobtide.pipeline.records.problem import Problem
from jobtide.pipeline.stage import Result, Turn, wakes_on
from jobtide.pipeline.store.dispatching import Dispatching
from jobtide.pipeline.store.durations import Backlog, Durations
from jobtide.pipeline.store.job import JobState
from jobtide.pipeline.store.parts import part
from jobtide.pipeline.store.scaled_job import ScaledJobState
from jobtide.strategies.jobs.measure import is_read_since, readings_are_fresh
from jobtide.strategies.jobs.warm.forecast import Forecast

_AIM = 0.7  # of `targetWait`; the rest is for jobtide's and the broker's own delays, and for errors
_SAMPLES = 30
_TICKS_IN_WINDOW, _TICK_MIN_S, _TICK_MAX_S = 30, 0.5, 5.0
_RESTORED_S = 60.0  # for which the last process's size holds, besides two starts
_AT_ONCE_S = 1.0
_IN_HAND = 100  # more than dispatch ever holds, or a late reading counts twice


@part
@dataclass(slots=True)
class Pool:
    size: int = 0  # Jobs to keep without work, beyond those that waiting messages need
    start_s: float = 0.0
    leaving: int = 0  # of those, in place of workers that will give up before a message comes
    forecast: Forecast = field(default_factory=Forecast)
    restored: tuple[int, float] | None = None  # the last process's size, and until when it holds

    # Recent samples: from a Job's creation to its pod's start, from then to its first possible take,
    # and to its giving up.
    launches_s: list[float] = field(default_factory=list)
    boots_s: list[float] = field(default_factory=list)
    patiences_s: list[float] = field(default_factory=list)

    strategy: str = ""  # under which these are counted
    since: float = 0.0  # nobody has timed the start of an earlier Job
    claims: dict[str, int] = field(default_factory=dict)  # in all, by the kind of evidence
    came: int = 0  # Jobs' worth of messages, in all
    counted: int = 0  # by the forecast
    last_taker: str = ""
    waiting_since: float | None = None  # as of the last turn
    tick_at: float = 0.0
    waits: Durations = field(default_factory=Durations)
    idle_s: float = 0.0  # that pods have spent running without work
    idle: tuple[float, int] = (0.0, 0)  # since when, and how many


def warm_size(state: ScaledJobState) -> int:
    pool = state.parts.get(Pool)
    return pool.size if pool else 0


def standby_size(turn: Turn) -> int:
    """Jobs that stand by on top of the work, for a buffer or for the pool."""
    return max(turn.rules.jobs_min if turn.rules.buffer else 0, warm_size(turn.state))


def is_kept_warm(state: ScaledJobState, idle: Result) -> bool:
    """Whether a worker that has found no work had waited for some, as the pool wants it to."""
    pool = state.parts.get(Pool)
    return pool is not None and idle.seconds > _typical(pool.boots_s) + _AT_ONCE_S


@wakes_on()
def drop_pool(turn: Turn) -> None:
    turn.state.parts.pop(Pool, None)


@wakes_on("reading", "job")
def size_pool(turn: Turn) -> None:
    state, pool = turn.state, turn.state.parts[Pool]
    if pool.restored is None:
        saved = turn.record.saved
        pool.start_s, pool.restored = saved.start_s, (saved.warm, turn.now + _RESTORED_S + 2 * saved.start_s)
    dispatch = _dispatching(state)
    if pool.strategy != turn.rules.strategy:  # each counts messages from another start
        pool.strategy, pool.since, pool.claims, pool.waits = turn.rules.strategy, turn.now, {}, Durations()
        pool.came = pool.counted = _demand(turn) + (dispatch.tally.assigned if dispatch else 0)
    if dispatch:
        _learn_from_dispatch(turn, pool, dispatch)
    else:
        _learn_from_takes(turn, pool)
    since, idle = pool.idle
    pool.idle_s += idle * (turn.now - since)
    pool.idle = turn.now, len(dispatch.ready if dispatch else state.ledger.open)
    is_active = pool.size or pool.came > pool.counted or turn.now < pool.forecast.silent_at
    if (is_active or turn.now < pool.restored[1]) and turn.reached(pool.tick_at):
        _resize(turn, pool)


def _dispatching(state: ScaledJobState) -> Dispatching | None:
    """Its state outlasts an edit that turns it off."""
    return state.dispatch if state.record and state.record.rules.strategy == "dispatch" else None


def _demand(turn: Turn) -> int:
    return -(-sum(turn.state.active_demands) // turn.rules.capacity)


def _sample(samples: list[float], seconds: float) -> None:
    samples.append(seconds)
    del samples[:-_SAMPLES]


def _typical(samples: list[float]) -> float:
    return median(samples) if samples else 0.0


def _is_timed(pool: Pool, job: JobState) -> bool:
    return bool(job.decision) and job.known_since >= pool.since


def _learn_from_dispatch(turn: Turn, pool: Pool, dispatch: Dispatching) -> None:
    for change in turn.changes:
        job = change.job
        if not job.was_ready and _is_timed(pool, job) and job.is_ready:
            job.was_ready = True
            _sample(pool.launches_s, turn.now - job.known_since)
    # Otherwise the reading may still show messages that have been given a Job.
    waiting = turn.waiting if readings_are_fresh(turn) and not dispatch.held else None
    came = dispatch.tally.assigned + (waiting or 0)
    missing = pool.came - came
    if missing > _IN_HAND and waiting is not None and missing > _IN_HAND + dispatch.parked:  # purged
        pool.came, pool.counted = came, pool.counted - missing
    pool.came, pool.waits = max(pool.came, came), dispatch.tally.to_start


def _learn_from_takes(turn: Turn, pool: Pool) -> None:
    state, before = turn.state, max(pool.claims.values(), default=0)
    for result in turn.results:
        job, kind = state.job_of(result.job), result.kind
        if kind == "started" and job and job.decision and not job.lost_attempt_at:
            _sample(pool.launches_s, turn.now - job.known_since)
        elif kind == "idle":
            _sample(pool.patiences_s, result.seconds)
        elif kind == "took" and result.job != pool.last_taker:
            pool.last_taker = result.job
            _note_take(turn, pool, result)
        elif kind == "reported":
            pool.claims[kind] = pool.claims.get(kind, 0) + 1
    # A message that a warm worker gets at once may never show in the depth, but its claim does.
    claims, backlog = max(pool.claims.values(), default=0), state.parts[Backlog]
    if (came := claims + _demand(turn)) > pool.came:
        backlog.add(turn.now, came - pool.came)
        pool.came = came
    for time, count in backlog.remove(claims - before):
        pool.waits.add(turn.now - time, count)
    if backlog.size and state.waiting == 0:  # somebody else has taken them
        backlog.remove(backlog.size)
        pool.came, pool.counted = claims, pool.counted - (pool.came - claims)
    pool.waiting_since = state.ledger.waiting_since
    if backlog.size and state.ledger.open and pool.boots_s:
        _write_off_busy(turn, pool, backlog.batches[0][0])


def _note_take(turn: Turn, pool: Pool, took: Result) -> None:
    """A boot shows only where a message has waited through it. Otherwise it was this long at most."""
    pool.claims["took"] = pool.claims.get("took", 0) + 1
    waited_s, boot_s = turn.now - (pool.waiting_since or turn.now), _typical(pool.boots_s)
    if waited_s >= took.seconds or took.seconds < boot_s:
        _sample(pool.boots_s, took.seconds)
    elif waited_s > boot_s + _AT_ONCE_S:
        _sample(pool.boots_s, waited_s)


def _write_off_busy(turn: Turn, pool: Pool, waiting_since: float) -> None:
    """A take may have been booked on the wrong one of several idle workers, which has since given up."""
    ledger, patience_s = turn.state.ledger, max(turn.rules.target_wait_s or 0.0, 2 * _AT_ONCE_S)
    while ledger.open:
        name, opening = next(iter(ledger.open.items()))
        if not is_read_since(turn, max(opening.time + 2 * max(pool.boots_s), waiting_since) + patience_s):
            return
        ledger.set_room(name, 0)


def _resize(turn: Turn, pool: Pool) -> None:
    rules, forecast = turn.rules, pool.forecast
    assert pool.restored
    launches_s = sorted(pool.launches_s)
    if launches_s and (pool.boots_s or rules.strategy == "dispatch"):
        pool.start_s = launches_s[len(launches_s) * 2 // 3] + _typical(pool.boots_s)
    elif first := _first_starter(turn, pool):  # it is at least this long
        waits_since = 0.0 if rules.strategy == "dispatch" else pool.waiting_since or turn.now
        since = max(first.known_since, waits_since)  # an older Job may have been at work all along
        pool.start_s = max(pool.start_s, min(turn.now - since, rules.claim_timeout_s))
    window_s = max(pool.start_s - _AIM * (rules.target_wait_s or 0.0), 0.0)
    tick_s = min(max(window_s / _TICKS_IN_WINDOW, _TICK_MIN_S), _TICK_MAX_S)
    forecast.update(turn.now, tick_s, max(pool.came - pool.counted, 0), window_s)
    pool.counted, pool.tick_at = pool.came, turn.now + tick_s
    turn.reached(pool.tick_at)
    wanted = math.ceil(forecast.expected + forecast.margin)
    pool.leaving = min(_count_leaving(turn, pool, window_s), wanted)
    restored = pool.restored[0] if turn.now < pool.restored[1] else 0
    pool.size = min(max(wanted + pool.leaving, restored), rules.jobs_max * (rules.fit_pods_max or 1))


def _first_starter(turn: Turn, pool: Pool) -> JobState | None:
    """The oldest of this process's Jobs, while a message waits for it."""
    state = turn.state
    is_dispatch = turn.rules.strategy == "dispatch"
    jobs = (
        job for job in state.jobs.values() if _is_timed(pool, job) and not (job.is_over or job.life.is_fault)
    )
    return next(jobs, None) if state.waiting or is_dispatch else None


def _count_leaving(turn: Turn, pool: Pool, window_s: float) -> int:
    """Idle workers that will give up within the window, before their message is likely to come."""
    if not pool.patiences_s or not _sees_takes(turn.state, pool):
        return 0
    patience_s, leaving = _typical(pool.patiences_s), 0.0
    for index, opening in enumerate(turn.state.ledger.open.values(), 1):
        if (left_s := opening.time + patience_s - turn.now) > window_s:
            break
        leaving = max(leaving, index - pool.forecast.per_s * max(left_s, 0.0))
    return round(leaving)


def _sees_takes(state: ScaledJobState, pool: Pool) -> bool:
    is_counted = all(each.arrivals is not None or each.unacked is not None for each in state.readings)
    return is_counted or _dispatching(state) is not None or "reported" in pool.claims


def shortfall(state: ScaledJobState) -> Problem | None:
    """Why the target isn't met, or can't be seen to be."""
    pool, rules = state.parts.get(Pool), state.record.rules if state.record else None
    if pool is None or rules is None or rules.target_wait_s is None:
        return None
    unclaimed = len(dispatch.idle if (dispatch := _dispatching(state)) else state.ledger.room)
    if state.unfinished >= rules.jobs_max and (state.waiting or unclaimed < pool.size):
        return Problem("AtMaximum", f"maxReplicaCount, {rules.jobs_max}, leaves no room for the warm Jobs")
    if pool.patiences_s and _typical(pool.patiences_s) <= _typical(pool.boots_s) + _AT_ONCE_S:
        return Problem("WorkersExitAtOnce", "a worker that finds no message must wait for one to be warm")
    if not _sees_takes(state, pool):
        words = "a message that a warm worker takes at once may go unseen, so the pool may be too small"
        return Problem("ArrivalsUnseen", f"{words}; set claimedWhen, or use dispatch")
    if (pool.waits.quantile(0.95) or 0.0) > rules.target_wait_s:
        return Problem("Unforeseen", "more messages have come than the pool was sized for; it is learning")
    return None
