"""One trigger's queue: the latest word of it, and what is still unexplained in its readings."""

from dataclasses import dataclass, field

from jobtide.pipeline.events.queues import Reading
from jobtide.pipeline.records.problem import Problem
from jobtide.pipeline.store.ledger import Entry


@dataclass(slots=True)
class TriggerState:
    reading: Reading | None = None  # None before the first, and while it fails
    problem: Problem | None = None
    warning: Problem | None = None
    heard_at: float = 0.0  # when the latest reading or failure was asked for; older word is ignored

    counted: Reading | None = None  # the last reading that the ledger has taken in
    unpaired: list[Entry] = field(default_factory=list)  # bells (+) or rises (-), never both
    subscribed: int = 0  # consumers that joined and were not seen to take anything
    offered_since: float | None = None  # since when all of those have had a message to take
    takes_per_s: float = 0.0

    ends: list[float] = field(default_factory=list)  # when workers stopped, since the reading's time
    foreign: int = 0  # unacked messages, in room, that other consumers are thought to hold
    usable_from: float | None = None  # while stale readings are older than the books

    emptied: int = 0  # partitions whose lag has gone while their Job has not
    lagging_seen: int = 0
    jobs_seen: int = 0
