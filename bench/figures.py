"""What a part of the benchmark yields."""

import math
from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Figure:
    """A target bounds the value; where there is a floor, the ratio target bounds the value over it."""

    name: str
    value: float
    unit: str = ""
    floor: float | None = None  # in the same unit, and from the same run
    floor_name: str = ""
    at_most: float | None = None
    at_least: float | None = None
    ratio_at_most: float | None = None
    note: str = ""
    samples: Sequence[float] = ()  # what the value was taken from, in order; only in the JSON
    against: float | None = None  # the value at another commit

    @property
    def ratio(self) -> float | None:
        return self.value / self.floor if self.floor else None

    @property
    def met(self) -> bool | None:
        """None without a target."""
        checks = []
        if self.at_most is not None:
            checks.append(self.value <= self.at_most)
        if self.at_least is not None:
            checks.append(self.value >= self.at_least)
        if self.ratio_at_most is not None:
            checks.append(self.ratio is not None and self.ratio <= self.ratio_at_most)
        return all(checks) if checks else None


def percentile(samples: Sequence[float], percent: float) -> float:
    """By nearest rank, so it is always one of the samples."""
    return sorted(samples)[math.ceil(len(samples) * percent / 100) - 1]
