"""The `exact` strategy: Jobs for the messages that exceed the room of all the Jobs there are.

Room is used up by takes. Each trigger's takes are counted by the best evidence in its readings, and not by
what its spec hopes for: a tap can fail, and a host in a Secret can turn out to be a management API.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

from jobtide.pipeline.events.queues import Reading
from jobtide.pipeline.records.scaled_job import Combination
from jobtide.pipeline.stage import Plan, Turn, wakes_on
from jobtide.pipeline.store.job import COMPLETE, PENDING, RUNNING
from jobtide.pipeline.store.parts import part
from jobtide.pipeline.store.scaled_job import TriggerState
from jobtide.strategies.jobs.count import consumers, in_flight
from jobtide.strategies.jobs.count.arrivals import PAIRING_S, Arrivals
from jobtide.strategies.jobs.count.consumers import Consumers, Prefetch
from jobtide.strategies.jobs.count.estimator import Estimator
from jobtide.strategies.jobs.count.in_flight import InFlight
from jobtide.strategies.jobs.count.ledger import book, close_partial, expire, take
from jobtide.strategies.jobs.count.reports import workers_have_reported
from jobtide.strategies.jobs.measure import readings_are_fresh
from jobtide.strategies.jobs.warm.pool import standby_size, warm_size

_CLOCKS_APART_S = 10.0  # ours and the cluster's
_COMBINATIONS: dict[Combination, Callable[[list[int]], int]] = {
    "max": max,
    "min": min,
    "sum": sum,
    "avg": lambda demands: math.ceil(sum(demands) / len(demands)),
}


@part
@dataclass(slots=True)
class FirstStale:
    """Stale readings from before the ledger was kept may show messages whose Jobs have come and gone."""

    usable_from: float | None = None


@wakes_on("reading", "job")
def count_claims(turn: Turn) -> None:
    state = turn.state
    ledger, estimator = state.ledger, state.parts[Estimator]
    if state.edited:
        estimator.follow_edit(turn)
    for result in turn.results:
        estimator.learn(turn, result)
    for trigger in state.triggers.values():
        if trigger.reading is not trigger.counted:
            _take_in_readings(turn, estimator)
            break
    if not state.triggers:
        _run_waiting_clock(turn, estimator, after_gap=False)
    if (ledger.held or ledger.owed) and (unexplained := expire(turn)):
        # Somebody else consumes too, or the Pod watch is even further behind, or a worker took too much.
        estimator.doubt += unexplained / ledger.capacity
        for reading in state.readings:
            consumers.note_excess(turn, reading)
    if estimator.doubt and ledger.waiting_since is not None and (ledger.open or ledger.initializing):
        estimator.write_off(turn)
    if Prefetch in state.parts and (not state.staying or state.template_since == turn.now):
        del state.parts[Prefetch]


def _take_in_readings(turn: Turn, estimator: Estimator) -> None:
    state, known = turn.state, len(turn.results)
    changed = after_gap = False
    for trigger in state.triggers.values():
        before, reading = trigger.counted, trigger.reading
        if reading is before or (reading and reading.repeats(before)):
            continue
        if before is None and reading and reading.stale and _predates_ledger(turn, trigger, reading):
            continue
        changed, trigger.counted, trigger.recheck_at = True, reading, None
        if not (reading and before and reading.ready == before.ready and reading.unacked == before.unacked):
            state.ledger.moved_at = turn.now
        if reading is None:
            trigger.parts.pop(FirstStale, None)
        elif before is None or reading.gap_s is None:
            after_gap = True
            trigger.parts.pop(Arrivals, None)
        else:
            _count_takes(turn, estimator, trigger, before, reading)
    if not changed:
        return
    if after_gap:
        estimator.stopwatch, state.ledger.untouched_since = None, turn.now
        _recount(turn)
        known = len(turn.results)  # those bookings say nothing of the boot
    for trigger in state.triggers.values():
        if trigger.counted and trigger.counted.unacked is not None:
            _check_in_flight(turn, trigger, trigger.counted, after_gap)
    for result in turn.results[known:]:
        estimator.learn(turn, result)
    _run_waiting_clock(turn, estimator, after_gap=after_gap)


def _predates_ledger(turn: Turn, trigger: TriggerState, reading: Reading) -> bool:
    first = trigger.parts[FirstStale]
    if first.usable_from is None:
        state = turn.state
        # The oldest Jobs are cleaned up first, so where any success is kept, the latest is.
        if not state.unfinished and (succeeded := state.history[COMPLETE].order):
            first.usable_from = min(succeeded[-1][0] + _CLOCKS_APART_S, turn.now)
        else:
            first.usable_from = turn.now if state.jobs or state.creation.sequence else 0.0
    return reading.asked_at < first.usable_from


def _count_takes(
    turn: Turn, estimator: Estimator, trigger: TriggerState, before: Reading, reading: Reading
) -> None:
    record = trigger.record
    hears_arrivals = reading.arrivals is not None and before.arrivals is not None
    if hears_arrivals:
        arrivals = trigger.parts[Arrivals]
        # One that can't be asked again gives both counts as of one moment.
        paired_by = reading.asked_at if record.reported or reading.stale else turn.now + PAIRING_S
        takes = arrivals.count(before, reading, paired_by)
        trigger.recheck_at = arrivals.recheck_at
    elif reading.unacked is not None and before.unacked is not None:
        takes = in_flight.count(before, reading)
    else:
        takes = max(before.ready - reading.ready, 0)
    seen = takes
    if reading.consumers > before.consumers or Consumers in trigger.parts:
        takes += _count_full_consumers(turn, trigger, before, reading, takes)
    if takes:
        consumers.note_takes(turn, before, reading, seen * record.weight)
        if take(turn, takes * record.weight):
            consumers.note_excess(turn, reading)
    if not hears_arrivals:
        trigger.parts.pop(Arrivals, None)
        estimator.weigh(turn, before, reading, seen, record.weight)


def _count_full_consumers(
    turn: Turn, trigger: TriggerState, before: Reading, reading: Reading, takes: int
) -> int:
    joined, ledger = trigger.parts[Consumers], turn.state.ledger
    if turn.rules.claimed_when and workers_have_reported(turn):
        joined.idle = 0  # each will say when it is full
    # Only a Job that is up, or may be without our knowing, can be one.
    joined.idle = min(joined.idle, len(ledger.open) + len(ledger.initializing) + len(ledger.starting))
    if reading.consumers > before.consumers and not takes:
        consumers.note_join(turn, reading)
    full = joined.count(before, reading, takes, undecided=trigger.recheck_at is not None)
    trigger.recheck_at = trigger.recheck_at or joined.recheck_at(reading)
    if not joined.idle:
        del trigger.parts[Consumers]
    return full


def _check_in_flight(turn: Turn, trigger: TriggerState, reading: Reading, after_gap: bool) -> None:
    counter = trigger.parts[InFlight]
    if amount := counter.unexplained(turn, reading, trigger.record.weight):
        turn.state.ledger.untouched_since = turn.now
        counter.foreign += amount if after_gap else book(turn, amount)


def _recount(turn: Turn) -> None:
    """After a time without readings: Jobs were made for messages, so room beyond them has been used."""
    state, rules, ledger = turn.state, turn.rules, turn.state.ledger
    if state.all_are_read:
        demand = state.known_demand + standby_size(turn) * ledger.capacity
        beyond_minimum = (state.count_workers(*PENDING, RUNNING) - rules.jobs_min) * ledger.capacity
        book(turn, max(min(ledger.room_total - demand, beyond_minimum), 0))
    for trigger in state.triggers.values():
        trigger.parts.pop(Consumers, None)
        reading = trigger.reading
        if reading and (idle := min(reading.consumers - state.busy_workers, len(ledger.open))) > 0:
            joined = trigger.parts[Consumers] = Consumers(idle)
            trigger.recheck_at = joined.recheck_at(reading)


def _run_waiting_clock(turn: Turn, estimator: Estimator, *, after_gap: bool) -> None:
    ledger = turn.state.ledger
    if turn.state.waiting:
        if ledger.waiting_since is None or after_gap:
            estimator.begin_spell(turn, after_gap=after_gap)
        if ledger.waiting_since is None:
            ledger.waiting_since = ledger.untouched_since = turn.now
        return
    if ledger.waiting_since is not None:
        ledger.waited_s = ledger.opening(turn.now).waited_s
        ledger.waiting_since, ledger.emptied_at, estimator.stopwatch = None, turn.now, None
    close_partial(ledger)


@wakes_on("reading", "job")
def propose_exact(turn: Turn) -> None:
    if not readings_are_fresh(turn):
        return
    state, rules = turn.state, turn.rules
    ledger, demands = state.ledger, state.active_demands
    room = ledger.room_total
    for entry in ledger.owed:
        room += entry.amount
    demand = demands[0] if len(demands) == 1 else _COMBINATIONS[rules.combination](demands or [0])
    spare = (room - demand) // rules.capacity
    count = needed = -spare if spare < 0 else 0
    below_minimum, reason = 0, "MessagesWaiting"
    # An idle Job of an old template is replaced before it is retired.
    minimum = rules.jobs_min + state.creation.to_replace
    if minimum or rules.buffer:
        below_minimum = max(minimum - (len(ledger.room) if rules.buffer else state.unfinished), 0)
        refill = rules.buffer and not _consumers_in_doubt(turn)
        count = max(minimum - spare, 0) if refill else max(needed, below_minimum)
        if needed < (1 if rules.buffer else below_minimum):
            reason = "BelowMinimum"
    warm = warm_size(state) if rules.target_wait_s is not None else 0
    if warm - spare > count and warm and not _consumers_in_doubt(turn):
        count, reason = warm - spare, reason if needed else "TargetWait"
        below_minimum = max(below_minimum, count - needed)
    last = state.creation
    is_still_full = needed and last.held == "AtMaximum" and state.unfinished >= rules.jobs_max
    if turn.is_short and (is_still_full or not (count or last.needed or last.limit or last.refusal)):
        return  # nothing new to decide on
    inputs = {
        "ready": state.waiting,
        "capacity": rules.capacity,
        "unusedCapacity": room,
        "needed": needed,
        "belowMinimum": below_minimum,
    }
    if warm:
        inputs["warm"] = warm
    turn.plan = Plan(needed, count, reason, inputs)


def _consumers_in_doubt(turn: Turn) -> bool:
    """Only a message that goes on waiting shows a probe that they are full. A new Job might take it first."""
    return any(
        Consumers in each.parts and each.reading and each.reading.ready and each.reading.arrivals is None
        for each in turn.state.triggers.values()
    )
