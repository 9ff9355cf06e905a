"""Triggers that ask for a number of unfinished Jobs instead of counting messages: cron, and rates.

Under `exact` the level is a floor beneath the Jobs that messages get. No message says that a Job which has
ended needs a successor, so the level starts at most its own number of Jobs in one `pollingInterval`.
"""

import math

from jobtide.pipeline.stage import Turn
from jobtide.strategies.jobs.keda import Metric, combine


def level_of(turn: Turn) -> int:
    rules = turn.rules
    if not rules.has_levels:
        return 0
    asked = []
    for record in rules.triggers:
        reading = turn.state.triggers[record.key].reading
        if reading and reading.level and reading.level.active:
            asked.append(Metric(math.ceil(min(reading.level.metric / record.value, rules.jobs_max)), 1))
    return combine(asked, rules.combination, rules.jobs_max).scale


def keep_level(turn: Turn) -> None:
    state, plan = turn.state, turn.plan
    if not turn.rules.has_levels:
        turn.rest(keep_level)
        return
    if plan is None or not (level := level_of(turn)):
        return
    plan.inputs["level"] = level
    if turn.rules.strategy != "exact":
        if plan.needed and not state.waiting:
            plan.reason = "BelowLevel"
    elif level > state.unfinished and (count := min(level - state.unfinished, _allowance(turn, level))):
        plan.needed, plan.inputs["belowLevel"] = max(plan.needed, count), count
        if count > plan.count:
            plan.count, plan.reason = count, "BelowLevel"


def _allowance(turn: Turn, level: int) -> int:
    period, created = turn.state.level_period, turn.started
    if turn.reached(period.until):
        period.until, period.created_before = turn.now + turn.rules.polling_interval_s, created
        turn.reached(period.until)
    return max(level - (created - period.created_before), 0)
