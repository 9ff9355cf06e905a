"""Running KEDA's formulas. They assume one evaluation a `pollingInterval`, and double Jobs on more."""

import math

from jobtide.pipeline.events.queues import Reading
from jobtide.pipeline.records.scaled_job import TriggerRecord
from jobtide.pipeline.stage import Plan, Turn
from jobtide.pipeline.store.trigger import TriggerState
from jobtide.strategies.jobs.allocate.partitions import even_share
from jobtide.strategies.jobs.keda import Metric, jobs_for_poll
from jobtide.strategies.jobs.measure import readings_are_fresh
from jobtide.strategies.jobs.pending import pending_jobs
from jobtide.strategies.jobs.sampled import ends_since


def propose_by_formula(turn: Turn) -> None:
    state, rules = turn.state, turn.rules
    measuring = state.measuring
    if rules.strategy in ("exact", "dispatch") or turn.record.problem:
        turn.rest(propose_by_formula)
        return
    if state.polling.generation != turn.record.generation:  # as in KEDA, an edit brings a poll
        state.polling.generation, measuring.poll_at = turn.record.generation, min(measuring.poll_at, turn.now)
    if not turn.reached(measuring.poll_at):
        return
    measuring.fresh_after = max(measuring.fresh_after, measuring.poll_at)
    if not readings_are_fresh(turn):
        return
    measuring.poll_at = turn.now + rules.polling_interval_s
    turn.reached(measuring.poll_at)
    turn.plan = formula_plan(turn)


def metrics_of(turn: Turn) -> list[Metric]:
    metrics = (_metric(record, turn.state.triggers[record.key]) for record in turn.rules.triggers)
    return [metric for metric in metrics if metric]


def _metric(record: TriggerRecord, trigger: TriggerState) -> Metric | None:
    """None unless the trigger is active."""
    reading = trigger.reading
    if reading is None:
        return None
    if reading.level:
        return Metric(reading.level.metric, record.value) if reading.level.active else None
    held: float = (reading.unacked or 0) if record.counts_unacked else 0
    if reading.stale:  # Jobs that no longer count must take their messages with them
        held -= ends_since(trigger, reading) * record.value
    if reading.ready + held <= record.activation:
        return None
    return Metric(_length(reading, record.value) + held, record.value)


def formula_plan(turn: Turn) -> Plan:
    state, rules = turn.state, turn.rules
    pending = pending_jobs(turn)
    count = jobs_for_poll(rules, metrics_of(turn), state.unfinished, pending)
    below_minimum = state.unfinished < rules.jobs_min
    return Plan(
        needed=0 if below_minimum else count,
        count=count,
        reason="BelowMinimum" if below_minimum else "MessagesWaiting",
        inputs={"ready": state.waiting, "strategy": rules.strategy, "pending": pending},
    )


def _length(reading: Reading, target: float) -> float:
    """KEDA bounds the Jobs for a partitioned queue by cutting its length."""
    partitions = reading.partitions
    if partitions is None:
        return reading.ready
    if partitions.even:
        return even_share(math.ceil(reading.ready / target), partitions) * target
    return partitions.usable * target if reading.ready // target > partitions.usable else reading.ready
