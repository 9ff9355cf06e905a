"""KEDA's formulas between their polls.

A formula can't tell which messages have a Job already, so on every event it would make the same Jobs again.
Here it may create only what is owed: Jobs for a rise in demand, and for waiting messages when a Job has made
room. What the formula declines waits for the next poll; what it grants stays owed until it is made.

In KEDA a Job has a whole `pollingInterval` to take its message before the next poll sees that again. A Job
that was made between polls gets as long.
"""

from jobtide.pipeline.stage import Turn
from jobtide.pipeline.store.job import FINISHED
from jobtide.pipeline.store.scaled_job import Round
from jobtide.strategies.jobs.keda import combine
from jobtide.strategies.jobs.measure import readings_are_fresh
from jobtide.strategies.jobs.polling import formula_plan, metrics_of

_UNBOUNDED = 2**53


def propose_between_polls(turn: Turn) -> None:
    state, rules = turn.state, turn.rules
    if rules.strategy in ("exact", "dispatch") or turn.record.problem:
        turn.rest(propose_between_polls)
        return
    if not state.measuring.poll_at:
        return
    polling, backoff = state.polling, state.backoff
    for change in turn.changes:
        job = change.job
        polling.freed += change.before not in FINISHED and (
            job.phase in FINISHED or job.name not in state.jobs
        )
    if not readings_are_fresh(turn):
        return
    _count_owed(turn)
    if turn.plan:
        if turn.plan.reason != "BelowMinimum":
            if turn.plan.count and (young := _young_jobs(turn)):
                turn.plan.count = turn.plan.needed = min(turn.plan.count, max(polling.demand - young, 0))
            polling.owed = turn.plan.count
        return
    # The polls pace Jobs that fail or find no work. Between them, the back-off has to.
    failed = _kept_places(turn, backoff.failures)
    for_work = polling.owed - failed
    if not rules.buffer:
        for_work -= min(len(state.ledger.open), rules.jobs_min)  # warm Jobs are about to take them
    for_minimum = 0 if failed else rules.jobs_min - state.unfinished - _kept_places(turn, backoff.idle_exits)
    most = max(for_work, for_minimum)
    if most <= 0:
        return
    plan = formula_plan(turn)
    if plan.reason != "BelowMinimum":
        polling.owed -= max(for_work - plan.count, 0)
    if plan.count:
        plan.count, plan.needed = min(plan.count, most), min(plan.needed, most)
        plan.inputs["betweenPolls"] = True
        turn.plan = plan


def _count_owed(turn: Turn) -> None:
    state, rules = turn.state, turn.rules
    polling, made = state.polling, turn.started
    demand = combine(metrics_of(turn), rules.combination, _UNBOUNDED).scale
    owed = max(polling.owed - (made - polling.made), 0) + max(demand - polling.demand, 0)
    if polling.freed:
        readings = ((each.weight, state.triggers[each.key].reading) for each in rules.triggers)
        waiting = sum(reading.ready * weight for weight, reading in readings if reading)
        uncovered = -((state.ledger.room_total - waiting) // rules.capacity)
        owed = max(owed, min(owed + polling.freed, uncovered))
    polling.owed, polling.demand, polling.made, polling.freed = min(owed, demand), demand, made, 0


def _young_jobs(turn: Turn) -> int:
    """Those without work that are less than an interval old."""
    count = 0
    for name in turn.state.ledger.room:
        job = turn.state.jobs[name]
        made_at = job.record.started_at if job.record and not job.decision else 0.0
        count += (made_at or job.known_since) + turn.rules.polling_interval_s > turn.now
    return count


def _kept_places(turn: Turn, round: Round) -> int:
    return round.places if round.places and not turn.reached(round.until) else 0
