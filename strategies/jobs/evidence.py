"""How many messages workers took between two readings of a queue.

A reading gives `ready`, `consumers` and perhaps `arrivals`. Three things in it mean a take:

1. A fall in `ready`, or a rise in `unacked` where that is known.
2. An arrival that no rise in `ready` matches. The two may come in either order, since a quorum queue's
   count lags its bell, so each waits `PAIRING_S` for the other.
3. A consumer that joined, was not seen to take anything, and now lets messages wait: it is full, or it
   has left with its work.

Where arrivals aren't heard, a take and an arrival between the same two readings leave no trace. That is
as likely as it is for an arrival that we do see to share its gap with a take, so a burst that is over
before the first worker has booted hides nothing.
"""

from dataclasses import dataclass

from jobtide.pipeline.events.queues import Reading
from jobtide.pipeline.store.ledger import Entry
from jobtide.pipeline.store.trigger import TriggerState

PAIRING_S = 0.25
_RATE_MEMORY_S = 2.0
_BURST = 3  # more than this in one gap is one batch, not a rate


@dataclass(slots=True)
class Takes:
    seen: int
    unannounced: int  # arrivals that no bell told of
    hidden: float  # how many takes their like has probably hidden


def count_takes(trigger: TriggerState, before: Reading, reading: Reading, now: float) -> Takes:
    change, joined = reading.ready - before.ready, reading.consumers - before.consumers
    rise, seen = (change, 0) if change > 0 else (0, -change)
    if reading.unacked is not None and before.unacked is not None:
        seen = max(seen, reading.unacked - before.unacked)
    if reading.arrivals is None or before.arrivals is None:
        trigger.unpaired.clear()
        unannounced = rise
    else:
        if unmatched := reading.arrivals - before.arrivals - rise:
            _pair(trigger.unpaired, unmatched, now + PAIRING_S)
        unannounced = 0
        while trigger.unpaired and trigger.unpaired[0].expires_at <= reading.asked_at:
            amount = trigger.unpaired.pop(0).amount
            seen += max(amount, 0)
            unannounced += max(-amount, 0)

    age_s = reading.asked_at - before.asked_at
    trigger.takes_per_s *= 1 - age_s / _RATE_MEMORY_S if age_s < _RATE_MEMORY_S else 0.0
    hidden = trigger.takes_per_s * (reading.gap_s or 0.0) * min(unannounced, _BURST) if unannounced else 0.0
    if seen:
        trigger.takes_per_s += min(seen, _BURST) / _RATE_MEMORY_S

    if joined > 0 or trigger.subscribed:
        trigger.subscribed = max(trigger.subscribed + max(joined, 0) - seen, 0)
    if joined > seen:
        trigger.offered_since = None
    return Takes(seen + _full_consumers(trigger, reading), unannounced, hidden)


def _pair(unpaired: list[Entry], amount: int, expires_at: float) -> None:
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


def _full_consumers(trigger: TriggerState, reading: Reading) -> int:
    if not trigger.subscribed or not reading.ready:
        trigger.offered_since = None
        return 0
    if trigger.offered_since is None:
        trigger.offered_since = reading.asked_at
    # An unpaired bell may be the same take, and must not count twice.
    if reading.asked_at < trigger.offered_since + PAIRING_S or _has_bells(trigger):
        return 0
    full, trigger.subscribed, trigger.offered_since = trigger.subscribed, 0, None
    return full


def _has_bells(trigger: TriggerState) -> bool:
    return bool(trigger.unpaired) and trigger.unpaired[0].amount > 0


def next_verdict_at(trigger: TriggerState) -> float | None:
    """When a reading could show a take even though nothing in it has changed."""
    if _has_bells(trigger):
        return trigger.unpaired[0].expires_at
    if trigger.subscribed and trigger.reading and trigger.reading.ready:
        return (trigger.offered_since or trigger.reading.asked_at) + PAIRING_S
    return None
