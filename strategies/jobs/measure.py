"""Measure: keeping readings fresh enough to decide on. The readings themselves come from the connectors."""

from dataclasses import dataclass

from jobtide.pipeline.commands import MeasureQueues
from jobtide.pipeline.events.queues import Reading
from jobtide.pipeline.records.problem import Problem
from jobtide.pipeline.stage import Turn, wakes_on
from jobtide.pipeline.store.parts import part
from jobtide.pipeline.store.scaled_job import Sent
from jobtide.strategies.conditions import timestamp

_SAMPLED_S = 0.5
# A reported depth is believed for three of its sender's periods, within these bounds.
_REPORT_LIFE_MIN_S = 30.0
_REPORT_LIFE_MAX_S = 300.0


@part
@dataclass(slots=True)
class Asking:
    asked_at: float = 0.0
    closely: bool = False


def is_sampled(reading: Reading) -> bool:
    """Whether so long lies between it and the one before that arrivals and takes often hide each other."""
    return reading.stale or (reading.arrivals is None and (reading.gap_s or 0.0) >= _SAMPLED_S)


def readings_are_fresh(turn: Turn) -> bool:
    """Whether every queue has been read, or has failed, since the last change among the Jobs."""
    state = turn.state
    return state.fresh_after <= state.read_at and (not state.stale or _stale_are_counted(turn))


def queues_were_read(turn: Turn) -> bool:
    """A reported queue can't be asked, so it isn't waited for."""
    return turn.state.read_at >= 0 and _stale_are_counted(turn)


def _stale_are_counted(turn: Turn) -> bool:
    return all(each.counted for each in turn.state.triggers.values() if each.reading and each.reading.stale)


def is_read_since(turn: Turn, time: float) -> bool:
    """If a queue isn't, asks for that. Silence is no proof: a connector may be doubting a sudden zero."""
    if not (turn.reached(time) and readings_reach(turn, time)):
        return False
    if turn.state.read_at < time:
        turn.state.fresh_after = max(turn.state.fresh_after, time)
    return turn.state.read_at >= time


def readings_reach(turn: Turn, time: float) -> bool:
    """Whether every reported or stale depth is from `time` or later. Till then its silence proves nothing."""
    return not any(
        each.reading and (each.record.reported or each.reading.stale) and each.reading.asked_at < time
        for each in turn.state.triggers.values()
    )


@wakes_on("reading")
def expire_reports(turn: Turn) -> None:
    """A depth whose sender has fallen silent is unknown."""
    for trigger in turn.state.triggers.values():
        reading = trigger.reading
        if reading and trigger.record.reported and turn.reached(reading.asked_at + _REPORT_LIFE_MIN_S):
            life_s = min(max(3 * (reading.gap_s or 0.0), _REPORT_LIFE_MIN_S), _REPORT_LIFE_MAX_S)
            if turn.reached(reading.asked_at + life_s):
                queue, time = trigger.record.queue, timestamp(reading.asked_at)
                last = f"the last queue.depth event for {queue} is from {time}"
                stale = Problem("DepthStale", f"{last}; its sender must repeat it every few seconds")
                trigger.reading, trigger.problem = None, trigger.problem or stale
                turn.state.sum_up_readings()


@wakes_on("reading", "job", "node")
def ask_for_readings(turn: Turn) -> None:
    state = turn.state
    if not state.triggers or turn.store.stopping:
        return
    needed_after, closely = state.fresh_after, False
    if turn.rules.strategy == "exact":
        for trigger in state.triggers.values():
            if trigger.recheck_at is not None and turn.reached(trigger.recheck_at):
                needed_after = max(needed_after, trigger.recheck_at)
        ledger = state.ledger
        if ledger.waiting_since is not None and (ledger.open or ledger.starting or ledger.initializing):
            closely = True
    asking = state.parts[Asking]
    if needed_after > asking.asked_at or closely != asking.closely:
        asking.asked_at, asking.closely = turn.now, closely
        turn.send(MeasureQueues(turn.command_id(), turn.record.uid, closely), Sent("measure"))


def partitions_are_held(turn: Turn) -> bool:
    return any(each.partitions and each.partitions.held for each in turn.state.readings)
