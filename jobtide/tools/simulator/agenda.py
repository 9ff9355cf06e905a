"""Simulated time."""

import heapq
from collections.abc import Callable

START = 1_800_000_000.0  # any date will do; a fixed one keeps runs alike


class Agenda:
    def __init__(self, start: float = START) -> None:
        self.now = round(start, 6)
        self._times: list[float] = []  # a heap
        self._actions: dict[float, list[Callable[[], object]]] = {}

    def __call__(self) -> float:
        return self.now

    @property
    def elapsed_s(self) -> float:
        return self.now - START

    @property
    def quiet_s(self) -> float:
        """Until anything happens."""
        return self._times[0] - self.now if self._times else 0.0

    def at(self, time: float, action: Callable[[], object]) -> None:
        # Whole microseconds, as on the real clock, and rounded up so that no timer comes early.
        microseconds = round(time * 1e6)
        rounded = (microseconds + (microseconds / 1e6 < time)) / 1e6
        self._add(rounded if rounded > self.now else self.now, action)

    def after(self, delay_s: float, action: Callable[[], object]) -> None:
        self._add(round((self.now + delay_s) * 1e6) / 1e6, action)

    def _add(self, time: float, action: Callable[[], object]) -> None:
        if time in self._actions:
            self._actions[time].append(action)
        else:
            self._actions[time] = [action]
            heapq.heappush(self._times, time)

    def run_for(self, duration_s: float) -> None:
        times, end = self._times, round(self.now + duration_s, 6)
        while times and times[0] <= end:
            self.now = heapq.heappop(times)
            for action in self._actions.pop(self.now):
                action()
        self.now = end
