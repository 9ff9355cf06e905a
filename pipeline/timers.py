"""Wake-ups that stages have asked for."""

import heapq
from collections.abc import Iterable
from dataclasses import dataclass, field


@dataclass(slots=True)
class Timers:
    """One that is overtaken by an earlier one stays, and wakes nobody, until the next `reset`."""

    heap: list[tuple[float, str]] = field(default_factory=list)

    @property
    def earliest(self) -> float | None:
        return self.heap[0][0] if self.heap else None

    def add(self, time: float, subject: str) -> None:
        heapq.heappush(self.heap, (time, subject))

    def reset(self, timers: Iterable[tuple[float, str]]) -> None:
        self.heap = sorted(timers)

    def pop_due(self, now: float) -> list[tuple[float, str]]:
        due = []
        while self.heap and self.heap[0][0] <= now:
            due.append(heapq.heappop(self.heap))
        return due
