"""How many messages may come within a window of time, judging by those that have.

Each message that takes a warm Job has it replaced at once. So a message waits too long just if more have
come within the last window, a start less the allowed wait, than the pool had Jobs a window ago. The size is
therefore what the recent rate gives for one window, plus a margin: by how much that guess has fallen short
for all but a few messages, and at least what chance alone would make it.
"""

import math
from dataclasses import dataclass, field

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
class Forecast:
    ticks: list[Tick] = field(default_factory=list)  # those with messages
    guesses: list[tuple[float, float]] = field(
        default_factory=list
    )  # when, and what rate; of the last window
    per_s: float = 0.0
    expected: float = 0.0
    margin: float = 0.0
    silent_at: float = 0.0

    def update(self, now: float, tick_s: float, count: int, window_s: float) -> None:
        ticks, guesses = self.ticks, self.guesses
        if ticks and now > ticks[-1].time + _SILENCE_MAX_S:
            ticks.clear()
        while len(guesses) > 1 and guesses[1][0] <= now - window_s:
            del guesses[0]
        if count:
            in_window = self._count_since(now - window_s) + (count + 1) / 2
            is_guessed = guesses and now - window_s - 2 * tick_s <= guesses[0][0] <= now - window_s
            shortfall = in_window - guesses[0][1] * window_s if is_guessed else 0.0
            ticks.append(Tick(now, count, now - ticks[-1].time if ticks else 0.0, in_window, shortfall))
            while len(ticks) > _ENTRIES_MIN and ticks[0].time < now - _MEMORY_S:
                del ticks[0]
            silence_s = max(_SILENCE_GAPS * max(each.gap_s for each in ticks), _SILENCE_MIN_S)
            self.silent_at = now + min(silence_s, _SILENCE_MAX_S)
        if len(ticks) < _TICKS_MIN or now >= self.silent_at:
            self.per_s = self.expected = self.margin = 0.0
            return
        self.per_s = self._rate(now, tick_s, window_s)
        self.expected = self.per_s * window_s
        guesses.append((now, self.per_s))
        most_seen = max(each.in_window for each in ticks)
        seen = min(self._shortfall(), most_seen - self.expected)
        # While traffic rises, the recent rate falls short every time.
        recent = [each for each in ticks if each.time > now - _RISE_WINDOWS * window_s]
        lag = sum(each.shortfall * each.count for each in recent) / max(sum(each.count for each in recent), 1)
        chance = _CHANCE * math.sqrt(self.expected)
        self.margin = max(seen, chance + min(max(lag, 0.0), chance))

    def _count_since(self, time: float) -> int:
        count = 0
        for tick in reversed(self.ticks):
            if tick.time <= time:
                break
            count += tick.count
        return count

    def _rate(self, now: float, tick_s: float, window_s: float) -> float:
        """Over a few windows, unless the last seconds have been busier than chance explains."""
        ticks = self.ticks
        long_s = max(_RATE_WINDOWS * window_s, _RATE_SPAN_MIN_S, now - ticks[-_RATE_MESSAGES:][0].time)
        long_s = min(long_s, now - ticks[0].time + tick_s)
        per_s = self._count_since(now - long_s) / long_s
        for short_s in (long_s / 16, long_s / 4):
            if short_s >= _TICKS_MIN * tick_s:
                count = self._count_since(now - short_s)
                if count > per_s * short_s + 2 * _CHANCE * math.sqrt(per_s * short_s):
                    return count / short_s
        return per_s

    def _shortfall(self) -> float:
        allowed = (1 - _SHARE) * sum(each.count for each in self.ticks)
        for tick in sorted(self.ticks, key=lambda each: -each.shortfall):
            if (allowed := allowed - tick.count) < 0:
                return tick.shortfall
        return 0.0
