"""Simulated time."""

import heapq
from collections.abc import Callable
from itertools import count

START = 1_800_000_000.0  # any date will do; a fixed one keeps runs alike


class Agenda:
    def __init__(self, start: float = START) -> None:
        self.now = round(start, 6)
        self._heap: list[tuple[float, int, Callable[[], object]]] = []
        self._order = count()

    def __call__(self) -> float:
        return self.now

    @property
    def elapsed_s(self) -> float:
        return self.now - START

    @property
    def quiet_s(self) -> float:
        """Until anything happens."""
        return self._heap[0][0] - self.now if self._heap else 0.0

    def at(self, time: float, action: Callable[[], object]) -> None:
        # Whole microseconds, as on the real clock, and rounded up so that no timer comes early.
        microseconds = round(time * 1e6)
        rounded = (microseconds + (microseconds / 1e6 < time)) / 1e6
        heapq.heappush(self._heap, (rounded if rounded > self.now else self.now, next(self._order), action))

    def after(self, delay_s: float, action: Callable[[], object]) -> None:
        heapq.heappush(self._heap, (round((self.now + delay_s) * 1e6) / 1e6, next(self._order), action))

    def run_for(self, duration_s: float) -> None:
        heap, end = self._heap, round(self.now + duration_s, 6)
        while heap and heap[0][0] <= end:
            self.now, _, action = heapq.heappop(heap)
            action()
        self.now = end
