"""KEDA's four formulas for a ScaledJob, to the digit, except that none may pass the maximum."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from jobtide.pipeline.records.scaled_job import Combination, Rules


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
