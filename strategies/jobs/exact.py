"""The `exact` strategy: Jobs for the messages that exceed the room of all the Jobs there are."""

from jobtide.pipeline.records.scaled_job import Combination
from jobtide.pipeline.stage import Plan, Turn
from jobtide.strategies.jobs.measure import readings_are_fresh


def propose_exact(turn: Turn) -> None:
    state, rules = turn.state, turn.rules
    if rules.strategy != "exact" or turn.record.problem:
        turn.rest(propose_exact)
        return
    if not readings_are_fresh(turn):
        return
    ledger, demands = state.ledger, state.active_demands
    room = ledger.room_total
    for entry in ledger.owed:
        room += entry.amount
    demand = demands[0] if len(demands) == 1 else _combine(demands, rules.combination)
    spare = (room - demand) // rules.capacity
    count = needed = -spare if spare < 0 else 0
    below_minimum, reason = 0, "MessagesWaiting"
    # An idle Job of an old template is replaced before it is retired.
    minimum = rules.jobs_min + state.sweep.idle_outdated
    if minimum or rules.buffer:
        below_minimum = max(minimum - (len(ledger.room) if rules.buffer else state.unfinished), 0)
        refill = rules.buffer and not _consumers_in_doubt(turn)
        count = max(minimum - spare, 0) if refill else max(needed, below_minimum)
        if needed < (1 if rules.buffer else below_minimum):
            reason = "BelowMinimum"
    inputs = {
        "ready": state.waiting,
        "capacity": rules.capacity,
        "unusedCapacity": room,
        "needed": needed,
        "belowMinimum": below_minimum,
    }
    turn.plan = Plan(needed, count, reason, inputs)


def _consumers_in_doubt(turn: Turn) -> bool:
    """Only a message that goes on waiting shows a probe that they are full. A new Job might take it first."""
    return any(
        each.subscribed and each.reading and each.reading.ready and each.reading.arrivals is None
        for each in turn.state.triggers.values()
    )


def _combine(demands: list[int], combination: Combination) -> int:
    if not demands:
        return 0
    match combination:
        case "max":
            return max(demands)
        case "min":
            return min(demands)
        case "sum":
            return sum(demands)
        case "avg":
            return -(-sum(demands) // len(demands))
