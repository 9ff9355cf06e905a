"""How many messages may come within a window of time, judging by those that have.

Each message that takes a warm Job has it replaced at once. So a message waits too long just if more have
come within the last window, a start less the allowed wait, than the pool had Jobs a window ago. The size is
therefore what the recent rate gives for one window, plus a margin: by how much that guess has fallen short
for all but a few messages, and at least what chance alone would make it.
"""

import math
from bisect import bisect_left, bisect_right, insort
from dataclasses import dataclass, field
from operator import attrgetter

_SHARE = 0.98  # above the 95% that is promised, since the future is never quite the past
_CHANCE = 2.0  # standard deviations
_RATE_WINDOWS = 3
_RISE_WINDOWS = 6
_RATE_SPAN_MIN_S = 20.0
_RATE_MESSAGES = 10  # where they are rare, the rate goes back this far
_MEMORY_S = 900.0
_ENTRIES_MIN = 30  # are kept however old
_SILENCE_GAPS = 3  # traffic has ended after this many times the longest recent gap
_SILENCE_MIN_S, _SILENCE_MAX_S = 3.0, 1800.0
_TICKS_MIN = 3  # with messages; fewer are one batch, which says nothing of the next


@dataclass(slots=True)
class Tick:
    time: float
    count: int
    gap_s: float  # since the last one with messages
    in_window: float  # the messages of the window before the middle one of these
    shortfall: float  # of the guess from a window before


@dataclass(slots=True)
class Memory:
    """The recent ticks with messages, also sorted and summed, so that no update goes through them all."""

    ticks: list[Tick] = field(default_factory=list)
    gaps_s: list[float] = field(default_factory=list)
    in_windows: list[float] = field(default_factory=list)
    shortfalls: list[tuple[float, int]] = field(default_factory=list)  # each with its count
    # Running totals of the messages and of their shortfalls: before each tick, and after the last.
    totals: list[tuple[int, float]] = field(default_factory=lambda: [(0, 0.0)])

    def add(self, tick: Tick) -> None:
        count, shortfall = self.totals[-1]
        self.totals.append((count + tick.count, shortfall + tick.shortfall * tick.count))
        self.ticks.append(tick)
        insort(self.gaps_s, tick.gap_s)
        insort(self.in_windows, tick.in_window)
        insort(self.shortfalls, (tick.shortfall, tick.count))
        while len(self.ticks) > _ENTRIES_MIN and self.ticks[0].time < tick.time - _MEMORY_S:
            old = self.ticks.pop(0)
            del self.totals[0]
            self.gaps_s.pop(bisect_left(self.gaps_s, old.gap_s))
            self.in_windows.pop(bisect_left(self.in_windows, old.in_window))
            self.shortfalls.pop(bisect_left(self.shortfalls, (old.shortfall, old.count)))

    def count_since(self, time: float) -> int:
        return self.totals[-1][0] - self._totals_at(time)[0]

    def mean_shortfall_since(self, time: float) -> float:
        return (self.totals[-1][1] - self._totals_at(time)[1]) / max(self.count_since(time), 1)

    def _totals_at(self, time: float) -> tuple[int, float]:
        return self.totals[bisect_right(self.ticks, time, key=attrgetter("time"))]

    def high_shortfall(self) -> float:
        """That of all but a few messages."""
        allowed = (1 - _SHARE) * self.count_since(-math.inf)
        for shortfall, count in reversed(self.shortfalls):
            if (allowed := allowed - count) < 0:
                return shortfall
        return 0.0


@dataclass(slots=True)
class Forecast:
    memory: Memory = field(default_factory=Memory)
    guesses: list[tuple[float, float]] = field(default_factory=list)  # when, and what rate; for a window
    per_s: float = 0.0
    expected: float = 0.0
    margin: float = 0.0
    silent_at: float = 0.0

    def update(self, now: float, tick_s: float, count: int, window_s: float) -> None:
        if self.memory.ticks and now > self.memory.ticks[-1].time + _SILENCE_MAX_S:
            self.memory = Memory()
        memory, ticks, guesses = self.memory, self.memory.ticks, self.guesses
        while len(guesses) > 1 and guesses[1][0] <= now - window_s:
            del guesses[0]
        if count:
            in_window = memory.count_since(now - window_s) + (count + 1) / 2
            is_guessed = guesses and now - window_s - 2 * tick_s <= guesses[0][0] <= now - window_s
            shortfall = in_window - guesses[0][1] * window_s if is_guessed else 0.0
            memory.add(Tick(now, count, now - ticks[-1].time if ticks else 0.0, in_window, shortfall))
            silence_s = max(_SILENCE_GAPS * memory.gaps_s[-1], _SILENCE_MIN_S)
            self.silent_at = now + min(silence_s, _SILENCE_MAX_S)
        if len(ticks) < _TICKS_MIN or now >= self.silent_at:
            self.per_s = self.expected = self.margin = 0.0
            return
        self.per_s = self._rate(now, tick_s, window_s)
        self.expected = self.per_s * window_s
        guesses.append((now, self.per_s))
        seen = min(memory.high_shortfall(), memory.in_windows[-1] - self.expected)
        # While traffic rises, the recent rate falls short every time.
        lag = memory.mean_shortfall_since(now - _RISE_WINDOWS * window_s)
        chance = _CHANCE * math.sqrt(self.expected)
        self.margin = max(seen, chance + min(max(lag, 0.0), chance))

    def _rate(self, now: float, tick_s: float, window_s: float) -> float:
        """Over a few windows, unless the last seconds have been busier than chance explains."""
        ticks = self.memory.ticks
        long_s = max(_RATE_WINDOWS * window_s, _RATE_SPAN_MIN_S, now - ticks[-_RATE_MESSAGES:][0].time)
        long_s = min(long_s, now - ticks[0].time + tick_s)
        per_s = self.memory.count_since(now - long_s) / long_s
        for short_s in (long_s / 16, long_s / 4):
            if short_s >= _TICKS_MIN * tick_s:
                count = self.memory.count_since(now - short_s)
                if count > per_s * short_s + 2 * _CHANCE * math.sqrt(per_s * short_s):
                    return count / short_s
        return per_s
