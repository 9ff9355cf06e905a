"""When the messages that wait came, supposing that they leave in the same order."""

from dataclasses import dataclass, field

from jobtide.pipeline.store.parts import part

_BATCHES_MAX = 1000
_SAME_S = 0.05


@part
@dataclass(slots=True)
class Backlog:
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
