"""How often things may happen: a leaky bucket, and the delays between retries."""

from collections.abc import Iterator
from dataclasses import dataclass

RETRY_FIRST_S = 0.1
RETRY_MAX_S = 4.0  # leaves a second of the promised five for the attempt itself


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
