"""Counting on a queue that is only sampled, as the management API does.

A stale reading is some seconds old when it comes, so with Jobs ending all the time none is ever newer than
the last of them. Instead of waiting, the books are held back to the reading: a Job that has ended stays in
them until a reading from after its end has come.

Between two samples, arrivals hide takes. But a worker that acks late shows in the unacked count for as long
as it works, so that count is checked against the Jobs that are thought to be busy.
"""

from bisect import bisect_right

from jobtide.pipeline.events.queues import Reading
from jobtide.pipeline.stage import Turn
from jobtide.pipeline.store.job import ENDING, RUNNING
from jobtide.pipeline.store.trigger import TriggerState


def predates_books(turn: Turn, trigger: TriggerState, reading: Reading) -> bool:
    """For the first stale readings after none: nothing was held back for Jobs that ended meanwhile."""
    if trigger.usable_from is None:
        trigger.usable_from = turn.now if turn.state.jobs or turn.state.creation.sequence else 0.0
    return reading.asked_at < trigger.usable_from


def note_end(turn: Turn) -> None:
    """A worker has stopped."""
    for record in turn.rules.triggers:
        trigger = turn.state.triggers[record.key]
        if trigger.reading and trigger.reading.unacked is not None and not record.reported:
            trigger.ends.append(turn.now)


def ends_since(trigger: TriggerState, reading: Reading) -> int:
    """How many workers have stopped whose messages may still be in the reading."""
    del trigger.ends[: bisect_right(trigger.ends, reading.asked_at)]
    return len(trigger.ends)


def unexplained_unacked(turn: Turn, trigger: TriggerState, weight: int) -> int:
    """The unacked messages, in room, that neither a busy Job nor another consumer is known to hold."""
    state, reading = turn.state, trigger.reading
    assert reading and reading.unacked is not None
    ledger = state.ledger
    busy = state.count_workers(RUNNING) - len(ledger.open) + state.count_workers(ENDING)
    explained = (busy + ends_since(trigger, reading)) * ledger.capacity
    explained += sum(entry.amount for entry in ledger.held)
    if ledger.partial in ledger.open:
        explained += ledger.capacity - ledger.room[ledger.partial]
    unacked = reading.unacked * weight
    trigger.foreign = min(trigger.foreign, unacked)
    return max(unacked - explained - trigger.foreign, 0)
