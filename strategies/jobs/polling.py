"""Running KEDA's formulas. They assume one evaluation a `pollingInterval`, and double Jobs on more."""

import math

from pipeline.events.queues import Reading
from pipeline.stage import Plan, Turn
from strategies.jobs.keda import Metric, jobs_for_poll
from strategies.jobs.measure import readings_are_fresh
from strategies.jobs.partitions import even_share
from strategies.jobs.pending import pending_jobs


def propose_by_formula(turn: Turn) -> None:
    state, rules = turn.state, turn.rules
    measuring = state.measuring
    if rules.strategy == "exact" or turn.record.problem:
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
    state, rules = turn.state, turn.rules
    metrics = []
    for trigger in rules.triggers:
        reading = state.triggers[trigger.key].reading
        if reading and reading.ready > trigger.activation:
            metrics.append(Metric(_length(reading, trigger.value), trigger.value))
    return metrics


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
