"""What a count of subscribed consumers adds, where the queue gives one.

A consumer that joins an empty queue is idle, and can be handed a message that never shows in the depth. Once
it lets messages wait it must be full, or have left with its work.

It also shows workers that take more than their share. They prefetch, so the backlog sits in their buffers,
where no Job is made for it.
"""

from dataclasses import dataclass

from jobtide.pipeline.events.queues import Reading
from jobtide.pipeline.records.problem import Problem
from jobtide.pipeline.stage import Turn
from jobtide.pipeline.store.job import RUNNING
from jobtide.pipeline.store.parts import part
from jobtide.pipeline.store.scaled_job import ScaledJobState

_FULL_S = 0.25
_PREFETCHING = Problem(
    "WorkersPrefetch",
    "workers have taken more messages than the trigger's value for each, so those may be waiting in a"
    " worker's buffer; set its prefetch count to that value (in Celery, worker_prefetch_multiplier=1 and"
    " task_acks_late=True), or raise the value if a Job is meant to work through several",
)


@part
@dataclass(slots=True)
class Consumers:
    idle: int = 0  # that joined, and were not seen to take anything
    offered_since: float | None = None  # since when all of those have had a message to take

    def count(self, before: Reading, reading: Reading, takes: int, *, undecided: bool) -> int:
        """The takes to add to those seen. `undecided`: an unmatched arrival may prove to be the same one."""
        joined = reading.consumers - before.consumers
        self.idle = max(self.idle + max(joined, 0) - takes, 0)
        if joined > takes or not self.idle or not reading.ready:
            self.offered_since = None
        if not self.idle or not reading.ready:
            return 0
        if self.offered_since is None:
            self.offered_since = reading.asked_at
        if undecided or reading.asked_at < self.offered_since + _FULL_S:
            return 0
        full, self.idle, self.offered_since = self.idle, 0, None
        return full

    def recheck_at(self, reading: Reading) -> float | None:
        return (self.offered_since or reading.asked_at) + _FULL_S if self.idle and reading.ready else None


@part
@dataclass(slots=True)
class Prefetch:
    suspected: bool = False  # more went at once than the consumers have room for
    seen: bool = False


def note_takes(turn: Turn, before: Reading, reading: Reading, amount: int) -> None:
    if reading.consumers and amount > max(before.consumers, reading.consumers) * turn.state.ledger.capacity:
        turn.state.parts[Prefetch].suspected = True


def note_join(turn: Turn, reading: Reading) -> None:
    """A consumer has joined and got nothing, though a take is booked on every Job that runs."""
    ledger, prefetch = turn.state.ledger, turn.state.parts.get(Prefetch)
    if prefetch and prefetch.suspected and not ledger.room:
        note_excess(turn, reading)


def note_excess(turn: Turn, reading: Reading) -> None:
    """More was taken than our Jobs have room for. It is theirs if nobody else consumes."""
    running = turn.state.count_workers(RUNNING)
    if running and (reading.consumers or reading.unacked) and reading.consumers <= running:
        turn.state.parts[Prefetch].seen = True


def prefetch_warning(state: ScaledJobState) -> Problem | None:
    prefetch = state.parts.get(Prefetch)
    return _PREFETCHING if prefetch and prefetch.seen else None
