"""A decision's inputs, in words and numbers."""

from collections.abc import Iterator, Mapping
from typing import Any

_FORMULAS = {  # demand is the messages that wait, divided by the trigger's value
    "default": "demand - unfinished",
    "custom": "demand - the deduction - a share of the unfinished",
    "accurate": "demand - pending",
    "eager": "the lesser of demand and max - unfinished - pending",
}
_EXACT = ("ready", "unusedCapacity", "capacity", "needed")


def arithmetic(decision: Mapping[str, Any], per: str = "Job") -> list[str]:
    """One step a line. `per` is what has a capacity. Inputs that no step tells of come last, as they are."""
    inputs = dict(decision.get("inputs") or {})
    allowed = _allowed(inputs)
    # A hold counts the creates that were allowed before it. Dispatch makes its own later, from what it takes.
    after_creates = decision.get("type") == "jobs.held" and "spare" not in inputs
    steps = [*_demand(inputs, per), *_bounds(inputs, after_creates=after_creates)]
    if rest := [f"{key} {value}" for key, value in inputs.items() if value is not None]:
        steps.append(", ".join(rest))
    if decision.get("type") == "jobs.create":
        count = decision.get("jobs", 0)
        cut = per == "Job" and count < allowed
        steps.append(f"so create {count}" + (", the most that the other limits allow at once" if cut else ""))
    return steps


def _allowed(inputs: Mapping[str, Any]) -> int:
    numbers = _take(dict(inputs), "needed", "max", "unfinished")
    return min(numbers[0], numbers[1] - numbers[2]) if numbers else 0


def _take(inputs: dict[str, Any], *keys: str) -> list[int]:
    """All of these numbers, or none: a custom stage may have put anything there."""
    if all(isinstance(inputs.get(key), int) for key in keys):
        return [inputs.pop(key) for key in keys]
    return []


def _demand(inputs: dict[str, Any], per: str) -> Iterator[str]:
    if numbers := _take(inputs, *_EXACT):
        ready, unused, capacity, needed = numbers
        if capacity > 0 and needed == max(-((unused - ready) // capacity), 0):
            rounded = ", rounded up" if needed and (ready - unused) % capacity else ""
            quotient = (
                f"({ready} waiting - {unused} that earlier Jobs had room for) / {capacity} a {per}{rounded}"
            )
            yield f"{quotient} = {needed} needed" if ready >= unused else f"{quotient} leaves none needed"
        else:
            room = f"room for {unused} at {capacity} a {per}"
            yield f"{ready} waiting, weighed by each trigger's settings, against {room}: {needed} needed"
    elif _take(inputs, *_EXACT[1:]):
        yield "no queue gave a depth, so none is needed for messages"
    elif (formula := _FORMULAS.get(str(inputs.get("strategy")))) and (numbers := _take(inputs, "pending")):
        given = f"{inputs.pop('ready', None) or 0} waiting and {numbers[0]} pending"
        yield f"the {inputs.pop('strategy')} formula, {formula}, with {given}; demand is waiting / value"
        if inputs.pop("betweenPolls", False):
            yield "between two polls, only for a rise in demand or for room that a Job has made"
    elif numbers := _take(inputs, "taken"):
        yield f"{numbers[0]} taken from the queue, one Job each"
    elif numbers := _take(inputs, "ready", "spare"):
        ready, spare = numbers
        yield f"{ready} waiting, one Job each" + (f"; {spare} Jobs are there without one" if spare else "")


def _bounds(inputs: dict[str, Any], *, after_creates: bool) -> Iterator[str]:
    minimum, lacking = _take(inputs, "min"), _take(inputs, "belowMinimum")
    if warm := _take(inputs, "warm"):
        yield f"targetWait keeps {warm[0]} warm" + (f", which lacks {lacking[0]}" if any(lacking) else "")
        lacking = []
    if minimum and minimum[0]:
        yield f"minReplicaCount is {minimum[0]}" + (f", which lacks {lacking[0]}" if any(lacking) else "")
    if level := _take(inputs, "level"):
        lacking = _take(inputs, "belowLevel")
        yield f"the triggers ask for {level[0]} unfinished" + (
            f", which lacks {lacking[0]}" if lacking else ""
        )
    if useful := _take(inputs, "usefulJobs"):
        yield f"the partitions with lag can keep {useful[0]} more busy"
    if any(kept := _take(inputs, "backingOff")):
        yield f"the back-off holds back {kept[0]} for Jobs that failed"
    if numbers := _take(inputs, "max", "unfinished"):
        most, unfinished = numbers
        room = f"= room for {most - unfinished}" if most >= unfinished else "leaves no room"
        when = "after any creates, " if after_creates else ""
        yield f"{when}maxReplicaCount {most} - {unfinished} unfinished {room}"
