"""How often things may happen: the pace of readings, a server's budget, and the delays between retries."""

import asyncio
import math
import time
from collections import Counter
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

RETRY_FIRST_S = 0.1
RETRY_MAX_S = 4.0  # leaves a second of the promised five for the attempt itself
# For each server. A reading costs RabbitMQ about 0.2 ms, so this is under a tenth of one of its cores.
REQUESTS_PER_S = 400
REQUESTS_BURST = 2500
REQUESTS_TO_START = 8  # a queue and its bell, which come on top
ACTIVE_SHARE = 0.75  # of that rate, so that busy queues never starve an idle one
BATCH_S = 2.0
SHORT_BATCH_S = 0.05


@dataclass(slots=True)
class Bucket:
    rate_per_s: float
    burst: float
    _empty_at: float = 0.0

    def add(self, amount: float, now: float) -> float:
        """Returns for how long the bucket now overflows, which is 0 within the limit."""
        self._empty_at = max(self._empty_at, now) + amount / self.rate_per_s
        return max(0.0, self._empty_at - now - self.burst / self.rate_per_s)

    def level(self, now: float) -> float:
        return max(0.0, self._empty_at - now) * self.rate_per_s


def doubling(first_s: float = RETRY_FIRST_S, max_s: float = RETRY_MAX_S) -> Iterator[float]:
    delay_s = first_s
    while True:
        yield delay_s
        delay_s = min(2 * delay_s, max_s)


@dataclass(frozen=True, slots=True)
class Pace:
    """The seconds from one reading of a queue to the next, while its server's budget allows."""

    closely_s: float = 0.25  # while Jobs are about to take messages
    active_s: float = 1.0  # soon after a change
    idle_s: float = 1.0
    least_s: float = 0.002  # however often it rings or is asked for
    idle_per_s: float = REQUESTS_PER_S  # requests for all of a server's idle queues at this pace,
    idle_max_s: float = math.inf  # unless they would then wait longer than this
    cost: int = 1  # of a reading, in requests. Above 1, a slow server also rests as long as it took


class Budget:
    """What is asked of one server, over all connections to it. Past its rate, intervals stretch."""

    def __init__(self, server: Hashable = None) -> None:
        self.queues_count = self.swept_count = self._credit = 0
        self._idle: Counter[Pace] = Counter()
        self._active_per_s = 0.0
        self._requests = Bucket(REQUESTS_PER_S, REQUESTS_BURST)

    def join(self) -> None:
        self.queues_count += 1
        self._credit += REQUESTS_TO_START

    def leave(self) -> None:
        self.queues_count -= 1
        self._credit = min(self._credit, REQUESTS_TO_START * self.queues_count)

    async def spend(self, requests: int) -> None:
        now = time.monotonic()
        if self._credit >= requests and self._requests.level(now) + requests > REQUESTS_PER_S:
            self._credit -= requests
        elif wait_s := self._requests.add(requests, now):
            await asyncio.sleep(wait_s)

    @contextmanager
    def resting(self, pace: Pace, wanted_s: float, *, is_active: bool) -> Iterator[float]:
        """Gives the interval that the queue may have."""
        # A shorter interval than these doesn't last.
        active_per_s = pace.cost / max(wanted_s, pace.closely_s, pace.least_s) if is_active else 0.0
        self._active_per_s += active_per_s
        self._idle[pace] += not is_active
        try:
            if is_active:  # These all stretch by the same share.
                yield wanted_s * max(self._active_per_s / (REQUESTS_PER_S * ACTIVE_SHARE), 1.0)
            else:
                # Each waits for those that rest already, which also spreads their readings evenly. As the
                # burst is used up they give way, so that a bell needn't wait behind them.
                used = min(self._requests.level(time.monotonic()) / REQUESTS_BURST, 1.0)
                per_s = min(pace.idle_per_s, REQUESTS_PER_S / (1 + 4 * used))
                yield max(wanted_s, min(self._idle[pace] * pace.cost / per_s, pace.idle_max_s))
        finally:
            self._active_per_s -= active_per_s
            self._idle[pace] -= not is_active


def due_at(began_at: float, interval_s: float) -> float:
    """Long intervals end together, a little early: a reading costs twice as much if it wakes the process."""
    exactly_at = began_at + interval_s
    batch_s = BATCH_S if interval_s >= 2 * BATCH_S else SHORT_BATCH_S
    return exactly_at - exactly_at % batch_s if interval_s > 5 * SHORT_BATCH_S else exactly_at
