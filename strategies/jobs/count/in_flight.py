"""Counting by the messages in flight: those that workers hold, and have yet to ack.

A rise in them is a take, whatever the depth does. And a worker that acks late shows there for as long as it
works, so the count is also checked against the Jobs that are thought to be busy. A worker that acks at once
shows nowhere, and is left to the estimator.

Such counts are often seconds old when they come, so a worker that has stopped is held to be busy until a
reading from after that.
"""

from bisect import bisect_right
from dataclasses import dataclass, field

from jobtide.pipeline.events.queues import Reading
from jobtide.pipeline.stage import Turn
from jobtide.pipeline.store.job import ENDING
from jobtide.pipeline.store.parts import part


@part
@dataclass(slots=True)
class InFlight:
    stops: list[float] = field(default_factory=list)  # when workers stopped, since the reading's time
    foreign: int = 0  # in room: what other consumers are thought to hold

    def stops_since(self, reading: Reading) -> int:
        """How many workers have stopped whose messages may still be in the reading."""
        del self.stops[: bisect_right(self.stops, reading.asked_at)]
        return len(self.stops)

    def unexplained(self, turn: Turn, reading: Reading, weight: int) -> int:
        """The messages in flight, in room, that neither a busy Job nor another consumer is known to hold."""
        assert reading.unacked is not None
        state = turn.state
        ledger = state.ledger
        busy = state.busy_workers + state.count_workers(ENDING) + self.stops_since(reading)
        explained = busy * ledger.capacity + sum(entry.amount for entry in ledger.held)
        if ledger.partial in ledger.room:
            explained += ledger.capacity - ledger.room[ledger.partial]
        in_flight = reading.unacked * weight
        self.foreign = min(self.foreign, in_flight)
        return max(in_flight - explained - self.foreign, 0)


def count(before: Reading, reading: Reading) -> int:
    """The takes between two readings."""
    assert before.unacked is not None and reading.unacked is not None
    return max(before.ready - reading.ready, reading.unacked - before.unacked, 0)


def note_stop(turn: Turn) -> None:
    for trigger in turn.state.triggers.values():
        if trigger.reading and trigger.reading.unacked is not None:
            trigger.parts[InFlight].stops.append(turn.now)
