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
    needed = max(-((room - _combine(demands, rules.combination)) // rules.capacity), 0)
    # An idle Job of an old template is replaced before it is retired.
    below_minimum = max(rules.jobs_min - state.unfinished + state.sweep.idle_outdated, 0)
    turn.plan = Plan(
        needed=needed,
        count=max(needed, below_minimum),
        reason="MessagesWaiting" if needed >= below_minimum else "BelowMinimum",
        inputs={
            "ready": state.waiting,
            "capacity": rules.capacity,
            "unusedCapacity": room,
            "needed": needed,
            "belowMinimum": below_minimum,
        },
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
