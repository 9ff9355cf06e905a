"""Values that are written as text: Go's durations, and sets of whole numbers such as `3-5,9`."""

import re
from collections.abc import Iterable, Sequence

INT32_MAX = 2**31 - 1
_UNITS_S = {"ns": 1e-9, "us": 1e-6, "µs": 1e-6, "ms": 1e-3, "s": 1.0, "m": 60.0, "h": 3600.0}
_PART = r"([0-9]{1,12}(?:\.[0-9]{0,12})?|\.[0-9]{1,12})(ns|us|µs|ms|s|m|h)"
DURATION_PATTERN = f"^(0|({_PART}){{1,8}})$"


def format_ranges(numbers: Iterable[int]) -> str:
    ranges: list[list[int]] = []
    for number in sorted(numbers):
        if ranges and ranges[-1][1] + 1 >= number:
            ranges[-1][1] = number
        else:
            ranges.append([number, number])
    return ",".join(str(low) if low == high else f"{low}-{high}" for low, high in ranges)


def format_edges(edges: Sequence[int]) -> str:
    """From each range's first number, and the one after its last."""
    ranges = zip(edges[::2], edges[1::2], strict=True)
    return ",".join([str(low) if low + 1 == end else f"{low}-{end - 1}" for low, end in ranges])


def parse_ranges(text: str) -> tuple[tuple[int, int], ...]:
    """Inclusive ranges, in ascending order."""
    ranges = []
    for part in text.split(",") if text else ():
        match = re.fullmatch(r"\s*([0-9]{1,15})(?:\s*-\s*([0-9]{1,15}))?\s*", part)
        if not match or int(match[1]) > int(match[2] or match[1]):
            raise ValueError("must be numbers and ranges, such as 0,2,5-7")
        ranges.append((int(match[1]), int(match[2] or match[1])))
    return tuple(sorted(ranges))


def parse_duration(text: object) -> float:
    """Seconds in a Go duration such as `90s` or `1h30m`."""
    if not isinstance(text, str) or not re.fullmatch(DURATION_PATTERN, text):
        raise ValueError("must be a duration with a unit, such as 90s or 10m")
    return sum((float(number) * _UNITS_S[unit] for number, unit in re.findall(_PART, text)), 0.0)
