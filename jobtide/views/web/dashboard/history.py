"""Backlog and Jobs over time, in memory of a fixed size. A value that stays the same costs nothing."""

from array import array
from typing import Any, Literal, NamedTuple

Span = Literal["5m", "1h", "12h"]

SAMPLE_S = 2
UNKNOWN = -1
_SHAPES: dict[Span, tuple[int, int]] = {"5m": (SAMPLE_S, 150), "1h": (20, 180), "12h": (240, 180)}
_COUNT_MAX = 2**31 - 1  # a depth may come from outside, and must fit an array


class Sample(NamedTuple):
    waiting: int
    pending: int
    running: int


class _Track:
    """The peaks of the latest `length` steps, three numbers to a step."""

    __slots__ = ("_length", "_numbers", "_step", "_step_s")

    def __init__(self, step_s: int, length: int, now: float, first: Sample) -> None:
        self._step_s, self._length = step_s, length
        self._step = int(now // step_s)
        self._numbers = array("i", first)

    def extend(self, now: float, sample: Sample) -> bool:
        """Fill the steps that have begun since the last call. Says whether there were any."""
        steps = int(now // self._step_s) - self._step
        if steps <= 0:
            return False
        self._step += steps
        self._numbers += array("i", sample) * min(steps, self._length)
        del self._numbers[: -3 * self._length]
        return True

    def change(self, now: float, before: Sample, sample: Sample) -> None:
        self.extend(now - SAMPLE_S, before)
        if not self.extend(now, sample):
            numbers = self._numbers
            numbers[-3] = max(numbers[-3], sample.waiting)
            # As a pair, or Jobs that were pending and then ran would count twice.
            if sample.pending + sample.running >= numbers[-2] + numbers[-1]:
                numbers[-2], numbers[-1] = sample.pending, sample.running

    def points(self) -> dict[str, Any]:
        return {
            "end": self._step * self._step_s,
            "stepSeconds": self._step_s,
            "steps": self._length,
            "waiting": [None if each == UNKNOWN else each for each in self._numbers[0::3]],
            "pending": self._numbers[1::3].tolist(),
            "running": self._numbers[2::3].tolist(),
        }


class History:
    __slots__ = ("_latest", "_sampled_at", "_tracks")

    def __init__(self) -> None:
        self._latest = Sample(UNKNOWN, 0, 0)
        self._sampled_at = 0.0
        self._tracks: dict[Span, _Track] = {}

    def record(self, now: float, waiting: int, pending: int, running: int) -> None:
        self._sampled_at = now
        if self._tracks and self._latest == (waiting, pending, running):
            return
        sample = Sample(min(waiting, _COUNT_MAX), pending, running)
        for span, shape in _SHAPES.items():
            if track := self._tracks.get(span):
                track.change(now, self._latest, sample)
            else:
                self._tracks[span] = _Track(*shape, now, sample)
        self._latest = sample

    def points(self, span: Span) -> dict[str, Any] | None:
        """Oldest first, up to the latest sample; None before the first."""
        track = self._tracks.get(span)
        if track is None:
            return None
        track.extend(self._sampled_at, self._latest)
        return track.points()
