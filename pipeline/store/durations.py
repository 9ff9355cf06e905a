"""How long something has taken, each time, and for how long the messages in a queue have waited."""

from bisect import bisect_left
from dataclasses import dataclass, field

from jobtide.pipeline.store.parts import part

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


_BATCHES_MAX = 1000
_SAME_S = 0.05


@part
@dataclass(slots=True)
class Backlog:
    """When the messages that wait came, supposing that they leave in the same order."""

    batches: list[tuple[float, int]] = field(default_factory=list)  # when, and how many; oldest first
    size: int = 0

    def add(self, now: float, count: int) -> None:
        self.size += count
        if self.batches and now < self.batches[-1][0] + _SAME_S:
            now, earlier = self.batches.pop()
            count += earlier
        self.batches.append((now, count))
        if len(self.batches) > _BATCHES_MAX:  # coarser, by halves
            pairs = zip(self.batches[::2], [*self.batches[1::2], (now, 0)], strict=False)
            self.batches = [(time, first + second) for (time, first), (_, second) in pairs]

    def remove(self, count: int) -> list[tuple[float, int]]:
        gone = []
        while count > 0 and self.batches:
            time, size = self.batches.pop(0)
            if size > count:
                self.batches.insert(0, (time, size - count))
            gone.append((time, min(size, count)))
            count -= size
        self.size -= sum(size for _, size in gone)
        return gone
