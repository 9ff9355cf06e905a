"""Keeping readings fresh enough to decide on."""

from jobtide.pipeline.commands import MeasureQueues
from jobtide.pipeline.stage import Turn
from jobtide.pipeline.store.job import STARTING
from jobtide.pipeline.store.scaled_job import Sent
from jobtide.strategies.jobs.evidence import next_verdict_at


def readings_are_fresh(turn: Turn) -> bool:
    """Whether every queue has been read, or has failed, since the last change among the Jobs."""
    state = turn.state
    return state.measuring.fresh_after <= state.read_at and (not state.stale or _stale_are_counted(turn))


def queues_read_since(turn: Turn, time: float) -> bool:
    """A reported queue can't be asked, so it isn't waited for. Nor is a stale one: see `sampled`."""
    return time <= turn.state.read_at and _stale_are_counted(turn)


def _stale_are_counted(turn: Turn) -> bool:
    return all(each.counted for each in turn.state.triggers.values() if each.reading and each.reading.stale)


def reports_reach(turn: Turn, time: float) -> bool:
    """Whether every reported or stale depth is from `time` or later. Till then its silence proves nothing."""
    for record in turn.rules.triggers:
        reading = turn.state.triggers[record.key].reading
        if reading and (record.reported or reading.stale) and reading.asked_at < time:
            return False
    return True


def ask_for_readings(turn: Turn) -> None:
    state = turn.state
    if not state.triggers or turn.store.stopping:
        return
    measuring, ledger = state.measuring, state.ledger
    needed_after = measuring.fresh_after
    closely = False
    if turn.rules.strategy == "exact":
        for trigger in state.triggers.values():
            if trigger.unpaired or trigger.subscribed:
                verdict_at = next_verdict_at(trigger)
                if verdict_at is not None and turn.reached(verdict_at):
                    needed_after = max(needed_after, verdict_at)
        if ledger.waiting_since is not None and (ledger.open or state.count_workers(STARTING)):
            closely = True
    if needed_after > measuring.asked_after or closely != measuring.closely:
        measuring.asked_after, measuring.closely = turn.now, closely
        turn.send(MeasureQueues(turn.command_id(), turn.record.uid, closely), Sent("measure"))
