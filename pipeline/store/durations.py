"""How long something has taken, each time."""

from bisect import bisect_left
from dataclasses import dataclass, field

BUCKETS_S = (0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0, 30.0, 60.0, 120.0, 300.0, 900.0, 3600.0, 14400.0)
_RECENT_MAX = 200


@dataclass(slots=True)
class Durations:
    counts: list[int] = field(default_factory=lambda: [0] * (len(BUCKETS_S) + 1))  # by bucket
    sum_s: float = 0.0
    recent: list[float] = field(default_factory=list)

    def add(self, seconds: float, count: int = 1) -> None:
        seconds = max(seconds, 0.0)  # the publisher's clock may be ahead
        self.counts[bisect_left(BUCKETS_S, seconds)] += count
        self.sum_s += seconds * count
        self.recent += [seconds] * min(count, _RECENT_MAX)
        del self.recent[:-_RECENT_MAX]

    def quantile(self, share: float) -> float | None:
        """Of the recent ones."""
        return round(sorted(self.recent)[int(share * len(self.recent))], 2) if self.recent else None
