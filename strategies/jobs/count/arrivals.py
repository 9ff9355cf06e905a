"""Counting by a running total of arrivals: what has arrived, and isn't in the queue, has been taken.

A live queue's count can lag the word of an arrival or lead it, so each waits `PAIRING_S` for the other. A
rise that no arrival matches is a message that a worker has given back.
"""

from dataclasses import dataclass, field

from jobtide.pipeline.events.queues import Reading
from jobtide.pipeline.store.ledger import Entry
from jobtide.pipeline.store.parts import part

PAIRING_S = 0.25


@part
@dataclass(slots=True)
class Arrivals:
    unpaired: list[Entry] = field(default_factory=list)  # arrivals (+) or rises (-), never both

    def count(self, before: Reading, reading: Reading, paired_by: float) -> int:
        """The takes that are now certain. What these two leave unmatched waits until `paired_by`."""
        assert before.arrivals is not None and reading.arrivals is not None
        change = reading.ready - before.ready
        rise, takes = (change, 0) if change > 0 else (0, -change)
        if unmatched := reading.arrivals - before.arrivals - rise:
            self._pair(unmatched, paired_by)
        while self.unpaired and self.unpaired[0].expires_at <= reading.asked_at:
            takes += max(self.unpaired.pop(0).amount, 0)
        return takes

    @property
    def recheck_at(self) -> float | None:
        """When an arrival that is still unmatched will count as a take."""
        unpaired = self.unpaired
        return unpaired[0].expires_at if unpaired and unpaired[0].amount > 0 else None

    def _pair(self, amount: int, expires_at: float) -> None:
        unpaired = self.unpaired
        while amount and unpaired and (unpaired[0].amount > 0) != (amount > 0):
            oldest = unpaired[0]
            balance = oldest.amount + amount
            if balance and (balance > 0) == (oldest.amount > 0):
                oldest.amount, amount = balance, 0
            else:
                amount = balance
                del unpaired[0]
        if amount:
            unpaired.append(Entry(amount, expires_at))
