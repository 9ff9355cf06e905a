"""KEDA's four formulas, to the digit, except that none may pass the maximum.

They assume one evaluation a `pollingInterval`: a formula can't tell which messages have a Job already, so on
every event it would make the same Jobs again. Between polls it may therefore create only what is owed: Jobs
for a rise in demand, and for waiting messages when a Job has made room. What the formula declines waits for
the next poll; what it grants stays owed until it is made.

In KEDA a Job has a whole `pollingInterval` to take its message before the next poll sees that again. A Job
that was made between polls gets as long.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from jobtide.pipeline.events.queues import Reading
from jobtide.pipeline.records.scaled_job import Combination, Rules
from jobtide.pipeline.stage import Plan, Turn, wakes_on
from jobtide.pipeline.store.job import FINISHED, JobState
from jobtide.pipeline.store.parts import part
from jobtide.pipeline.store.scaled_job import TriggerState
from jobtide.strategies.jobs.allocate.backoff import Backoff
from jobtide.strategies.jobs.allocate.partitions import even_share
from jobtide.strategies.jobs.count.in_flight import InFlight
from jobtide.strategies.jobs.measure import readings_are_fresh

_UNBOUNDED = 2**53


@part
@dataclass(slots=True)
class Polling:
    """Amounts are in Jobs."""

    poll_at: float = 0.0
    generation: int = 0
    demand: int = 0  # as last read
    owed: int = 0  # the part of it that no Job has been made for
    made: int = 0  # creates that have been set against it
    freed: int = 0  # Jobs that have ended since
    met: dict[str, None] = field(default_factory=dict)  # unfinished Jobs with all the `pendingPodConditions`


@dataclass(frozen=True, slots=True)
class Metric:
    """An active trigger's reading."""

    length: float
    target: float


@dataclass(frozen=True, slots=True)
class Demand:
    length: int  # KEDA's queueLength
    scale: int  # KEDA's maxScale: the Jobs that the queues ask for


def combine(metrics: Sequence[Metric], combination: Combination, room: int) -> Demand:
    pairs = [(each.length, min(each.length / each.target, room)) for each in metrics]
    if not pairs:
        return Demand(0, 0)
    match combination:
        case "max":  # by length, even where another trigger asks for more Jobs
            length, scale = max(pairs, key=lambda pair: pair[0])
        case "min":
            length, scale = min((pair for pair in pairs if pair[0]), key=lambda p: p[0], default=(0, 0))
        case "avg" | "sum":
            divisor = len(pairs) if combination == "avg" else 1
            length, scale = (sum(column) / divisor for column in zip(*pairs, strict=True))
    return Demand(math.ceil(length), math.ceil(min(scale, room)))


def default(scale: int, running: int) -> int:
    return scale - running


def custom(scale: int, running: int, room: int, deduction: int, share: float | None) -> int:
    if share is None:
        return default(scale, running)
    return min(scale - deduction - math.trunc(running * share), room)


def accurate(scale: int, running: int, pending: int, room: int) -> int:
    return room - running if scale + running - pending > room else scale - pending


def eager(scale: int, running: int, pending: int, room: int) -> int:
    return min(room - running - pending, scale)


def jobs_for_poll(rules: Rules, metrics: Sequence[Metric], unfinished: int, pending: int) -> int:
    """How many Jobs one poll creates."""
    below_minimum = max(rules.jobs_min - unfinished, 0)
    standby = rules.jobs_min if rules.buffer else 0  # KEDA's own minimum is always a buffer
    if unfinished < standby or not (metrics or standby):
        return below_minimum
    room = rules.jobs_max - standby
    running = unfinished - standby
    demand = combine(metrics, rules.combination, room)
    most = demand.length
    match rules.strategy:
        case "custom":
            count = custom(demand.scale, running, room, rules.custom_deduction, rules.custom_running_share)
        case "accurate":
            count = accurate(demand.scale, running, pending, room)
        case "eager":
            count, most = eager(demand.scale, running, pending, room), room
        case _:
            count = default(demand.scale, running)
    return max(min(count, most, rules.jobs_max - unfinished), below_minimum)


@wakes_on("reading")
def propose_at_polls(turn: Turn) -> None:
    state, polling = turn.state, turn.state.parts[Polling]
    if polling.generation != turn.record.generation:  # as in KEDA, an edit brings a poll
        polling.generation, polling.poll_at = turn.record.generation, min(polling.poll_at, turn.now)
    if not turn.reached(polling.poll_at):
        return
    state.fresh_after = max(state.fresh_after, polling.poll_at)
    if readings_are_fresh(turn):
        polling.poll_at = turn.now + turn.rules.polling_interval_s
        turn.reached(polling.poll_at)
        turn.plan = _plan(turn)


def metrics_of(turn: Turn) -> list[Metric]:
    return [metric for trigger in turn.state.triggers.values() if (metric := _metric(trigger))]


def _metric(trigger: TriggerState) -> Metric | None:
    """None unless the trigger is active."""
    record, reading = trigger.record, trigger.reading
    if reading is None:
        return None
    if reading.level:
        return Metric(reading.level.metric, record.value) if reading.level.active else None
    held: float = (reading.unacked or 0) if record.counts_unacked else 0
    if reading.stale:  # Jobs that no longer count must take their messages with them
        held -= trigger.parts[InFlight].stops_since(reading) * record.value
    if reading.ready + held <= record.activation:
        return None
    return Metric(_length(reading, record.value) + held, record.value)


def _plan(turn: Turn) -> Plan:
    state, rules = turn.state, turn.rules
    met = state.parts[Polling].met
    pending = state.unfinished - len(met) if rules.pending_pod_conditions else state.pending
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


def follow_pending(turn: Turn) -> None:
    """Under `pendingPodConditions`, a Job is pending until one of its pods has them all."""
    state, conditions = turn.state, turn.rules.pending_pod_conditions
    met = state.parts[Polling].met
    jobs: Iterable[JobState] = (change.job for change in turn.changes)
    if state.edited:
        met.clear()
        jobs = state.jobs.values()
    for job in jobs:
        has_all = any(all(each in pod.conditions for each in conditions) for pod in job.pods.values())
        if has_all and job.phase not in FINISHED and job.name in state.jobs:
            met[job.name] = None
        else:
            met.pop(job.name, None)


@wakes_on("reading", "job")
def propose_between_polls(turn: Turn) -> None:
    state, rules = turn.state, turn.rules
    polling, backoff = state.parts[Polling], state.parts[Backoff]
    if not polling.poll_at:
        return
    for change in turn.changes:
        job = change.job
        polling.freed += change.before.phase not in FINISHED and (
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
    failed = backoff.failures.kept_places(turn)
    for_work = polling.owed - failed
    if not rules.buffer:
        for_work -= min(len(state.ledger.open), rules.jobs_min)  # warm Jobs are about to take them
    for_minimum = 0 if failed else rules.jobs_min - state.unfinished - backoff.idle_exits.kept_places(turn)
    most = max(for_work, for_minimum)
    if most <= 0:
        return
    plan = _plan(turn)
    if plan.reason != "BelowMinimum":
        polling.owed -= max(for_work - plan.count, 0)
    if plan.count:
        plan.count, plan.needed = min(plan.count, most), min(plan.needed, most)
        plan.inputs["betweenPolls"] = True
        turn.plan = plan


def _count_owed(turn: Turn) -> None:
    state, rules = turn.state, turn.rules
    polling, made = state.parts[Polling], turn.started
    demand = combine(metrics_of(turn), rules.combination, _UNBOUNDED).scale
    owed = max(polling.owed - (made - polling.made), 0) + max(demand - polling.demand, 0)
    if polling.freed:
        uncovered = -((state.ledger.room_total - state.known_demand) // rules.capacity)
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
