"""Keeping readings fresh enough to decide on."""

from pipeline.commands import MeasureQueues
from pipeline.stage import Turn
from pipeline.store.job import Phase
from pipeline.store.scaled_job import Sent
from strategies.jobs.evidence import next_verdict_at


def readings_are_fresh(turn: Turn) -> bool:
    """Whether every queue has been read, or has failed, since the last change among the Jobs."""
    return queues_read_since(turn, turn.state.measuring.fresh_after)


def queues_read_since(turn: Turn, time: float) -> bool:
    """A reported queue can't be asked, so it isn't waited for. Nor is a stale one: see `sampled`."""
    for record in turn.rules.triggers:
        trigger = turn.state.triggers[record.key]
        reading = trigger.reading
        if record.reported or trigger.problem:
            continue
        if reading is None or (trigger.counted is None if reading.stale else reading.asked_at < time):
            return False
    return True


def reports_reach(turn: Turn, time: float) -> bool:
    """Whether every reported or stale depth is from `time` or later. Till then its silence proves nothing."""
    for record in turn.rules.triggers:
        reading = turn.state.triggers[record.key].reading
        if reading and (record.reported or reading.stale) and reading.asked_at < time:
            return False
    return True


def ask_for_readings(turn: Turn) -> None:
    state = turn.state
    measuring, ledger = state.measuring, state.ledger
    if not state.triggers or turn.store.stopping:
        return
    needed_after = measuring.fresh_after
    if turn.rules.strategy == "exact":
        for trigger in state.triggers.values():
            verdict_at = next_verdict_at(trigger)
            if verdict_at is not None and turn.reached(verdict_at):
                needed_after = max(needed_after, verdict_at)
    closely = (
        turn.rules.strategy == "exact"
        and ledger.waiting_since is not None
        and bool(ledger.open or state.count_workers(Phase.STARTING))
    )
    if needed_after > measuring.asked_after or closely != measuring.closely:
        measuring.asked_after, measuring.closely = turn.now, closely
        turn.send(MeasureQueues(turn.command_id(), turn.record.uid, closely), Sent("measure"))
