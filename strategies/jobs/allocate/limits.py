"""The levels that raise a plan, the packing of its pods into Jobs, and the limits that no plan gets past."""

import math
from dataclasses import dataclass
from functools import lru_cache

from jobtide.pipeline.records.problem import Problem
from jobtide.pipeline.stage import Plan, Turn, wakes_on
from jobtide.pipeline.store.parts import part
from jobtide.strategies.jobs.count.formula import Metric, combine

PAUSED = Problem("Paused", "the ScaledJob is paused by its annotation")
_REFUSAL_PAUSE_S = 1.0
_REFUSAL_PAUSE_MAX_S = 5.0
# Or a burst, heard a message at a time, would use up `maxReplicaCount` on Jobs of one pod.
_LULL_S = 0.25
_GATHERING_MAX_S = 1.0


@part
@dataclass(slots=True)
class LevelPeriod:
    """The `pollingInterval` in which a level last started Jobs."""

    until: float = 0.0
    created_before: int = 0


@part
@dataclass(slots=True)
class Gathering:
    """The wait for a burst's end, before a Job that isn't full is made for it."""

    pods: int = 0
    since: float = 0.0
    until: float = 0.0


def level_of(turn: Turn) -> int:
    rules = turn.rules
    if not rules.has_levels:
        return 0
    asked = []
    for trigger in turn.state.triggers.values():
        record, reading = trigger.record, trigger.reading
        if reading and reading.level and reading.level.active:
            asked.append(Metric(math.ceil(min(reading.level.metric / record.value, rules.jobs_max)), 1))
    return combine(asked, rules.combination, rules.jobs_max).scale


def keep_level(turn: Turn) -> None:
    """For triggers that ask for a number of unfinished Jobs instead of counting messages: cron, and rates.

    Under `exact` the level is a floor beneath the Jobs that messages get. No message says that a Job which
    has ended needs a successor, so the level starts at most its own number in one `pollingInterval`.
    """
    state, plan = turn.state, turn.plan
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
    period, created = turn.state.parts[LevelPeriod], turn.started
    if turn.reached(period.until):
        period.until, period.created_before = turn.now + turn.rules.polling_interval_s, created
        turn.reached(period.until)
    return max(level - (created - period.created_before), 0)


def pack_pods(turn: Turn) -> None:
    """Under `parallelismMode: fit`, the stages before this one plan pods."""
    plan, most = turn.plan, turn.rules.fit_pods_max
    if plan is None:
        return
    for_work = min(plan.needed, plan.count)
    if _more_may_come(turn, plan.count):
        plan.count = for_work = for_work - for_work % most
    plan.pods, plan.needed = plan.count, -(-plan.needed // most)
    # A warm pod gets a Job of its own, so that it keeps no other from finishing.
    jobs = -(-for_work // most) + plan.pods - for_work
    fewest = max(plan.inputs["belowMinimum"], plan.inputs.get("belowLevel", 0))  # both count Jobs
    plan.count = max(jobs, min(fewest, plan.pods))


def _more_may_come(turn: Turn, pods: int) -> bool:
    gathering = turn.state.parts[Gathering]
    if pods > gathering.pods:
        if turn.now >= gathering.until or not gathering.pods:
            gathering.since = turn.now
        gathering.until = min(turn.now + _LULL_S, gathering.since + _GATHERING_MAX_S)
    gathering.pods = pods
    return bool(pods) and not turn.reached(gathering.until)


def job_sizes(pods: int, jobs: int, most: int) -> list[int]:
    """Full Jobs first, and at least one pod for each."""
    sizes = []
    for others in reversed(range(jobs)):
        sizes.append(max(min(pods - others, most), 1))
        pods -= sizes[-1]
    return sizes


def note_refusal(turn: Turn, problem: Problem) -> None:
    creation = turn.state.creation
    creation.refusal = problem
    if turn.now >= creation.refused_until:
        creation.refusals += 1
        creation.refused_until = turn.now + min(creation.refusals * _REFUSAL_PAUSE_S, _REFUSAL_PAUSE_MAX_S)


@lru_cache(1024)  # under a backlog, every turn needs it
def _at_maximum(maximum: int) -> Problem:
    return Problem("AtMaximum", f"maxReplicaCount allows {maximum} unfinished Jobs")


@wakes_on("reading", "job")
def apply_limits(turn: Turn) -> None:
    plan, creation = turn.plan, turn.state.creation
    if plan is None:
        return
    if not plan.count:
        # With nothing left to create there is nothing to try again, so the refusal is history.
        if creation.refusal and not plan.held and not creation.unsettled:
            creation.refusal, creation.refusals = None, 0
        return
    if turn.record.paused:
        plan.limit(0, PAUSED.reason, PAUSED.message)
    state, maximum = turn.state, turn.rules.jobs_max
    if plan.count > (room := max(maximum - state.unfinished, 0) + plan.spare):
        plan.count, plan.held = room, _at_maximum(maximum)
    if creation.refusal:
        # One Job at a time finds out whether the API server has changed its mind.
        edited = state.template_since == turn.now
        may_try = not creation.unsettled and (edited or turn.reached(creation.refused_until))
        plan.limit(int(may_try), creation.refusal.reason, creation.refusal.message)


def note_plan(turn: Turn, plan: Plan) -> None:
    """Keep its figures for the status, and announce what holds work back when that changes."""
    creation = turn.state.creation
    creation.needed, creation.limit, creation.inputs = plan.needed, plan.held, plan.inputs
    if plan.held and plan.needed > plan.count:
        if plan.held.reason != creation.held:
            creation.held = plan.held.reason
            turn.decide("jobs.held", plan.held.reason, plan.held.message, inputs=plan_inputs(turn, plan))
    elif not creation.refusal:
        creation.held = ""


def plan_inputs(turn: Turn, plan: Plan) -> dict[str, object]:
    rules = turn.rules
    return {**plan.inputs, "unfinished": turn.state.unfinished, "min": rules.jobs_min, "max": rules.jobs_max}
