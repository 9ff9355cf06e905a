"""The `exact` strategy: Jobs for the messages that exceed the room of all the Jobs there are."""

from pipeline.records.scaled_job import Combination
from pipeline.stage import Plan, Turn
from strategies.jobs.measure import readings_are_fresh


def propose_exact(turn: Turn) -> None:
    state, rules = turn.state, turn.rules
    if rules.strategy != "exact" or turn.record.problem or not readings_are_fresh(turn):
        return
    ledger = state.ledger
    demands = []
    for trigger in rules.triggers:
        reading = state.triggers[trigger.key].reading
        if reading and reading.ready > trigger.activation:
            demands.append(reading.ready * trigger.weight)
    room = ledger.room_total + (sum(entry.amount for entry in ledger.owed) if ledger.owed else 0)
    spare = (room - _combine(demands, rules.combination)) // rules.capacity
    needed = max(-spare, 0)
    # An idle Job of an old template is replaced before it is retired.
    minimum = rules.jobs_min + state.sweep.idle_outdated
    below_minimum = max(minimum - (len(ledger.room) if rules.buffer else state.unfinished), 0)
    refill = rules.buffer and not _consumers_in_doubt(turn)
    turn.plan = Plan(
        needed=needed,
        count=max(minimum - spare, 0) if refill else max(needed, below_minimum),
        reason="MessagesWaiting" if needed >= (1 if rules.buffer else below_minimum) else "BelowMinimum",
        inputs={
            "ready": state.waiting,
            "capacity": rules.capacity,
            "unusedCapacity": room,
            "needed": needed,
            "belowMinimum": below_minimum,
        },
    )


def _consumers_in_doubt(turn: Turn) -> bool:
    """Only a message that goes on waiting shows a probe that they are full. A new Job might take it first."""
    return any(
        each.subscribed and each.reading and each.reading.ready and each.reading.arrivals is None
        for each in turn.state.triggers.values()
    )


def _combine(demands: list[int], combination: Combination) -> int:
    if len(demands) <= 1:
        return sum(demands)
    match combination:
        case "max":
            return max(demands)
        case "min":
            return min(demands)
        case "sum":
            return sum(demands)
        case "avg":
            return -(-sum(demands) // len(demands))
