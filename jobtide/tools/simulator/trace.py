"""Arrivals from a CSV file."""

import csv
import math
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from datetime import datetime
from itertools import islice
from typing import IO

import click
from dateutil import parser

from jobtide.errors import InputError
from jobtide.pipeline.codec.envelope import seconds
from jobtide.pipeline.specs.notation import parse_duration
from jobtide.tools.simulator.run import ARRIVALS_MAX, SPAN_MAX_S, Arrival

_TIME_WORDS = ("timestamp", "time", "datetime", "arrival", "arrived", "ts", "t", "at", "date")
_DURATION_WORDS = ("duration", "work", "runtime", "service", "processing")
_UNITS_S = {
    **dict.fromkeys(("s", "sec", "secs", "seconds"), 1.0),
    **dict.fromkeys(("ms", "msec", "millis", "milliseconds"), 1e-3),
    **dict.fromkeys(("us", "usec", "micros", "microseconds"), 1e-6),
    **dict.fromkeys(("ns", "nsec", "nanos", "nanoseconds"), 1e-9),
    **dict.fromkeys(("min", "mins", "minutes"), 60.0),
    **dict.fromkeys(("h", "hr", "hrs", "hours"), 3600.0),
    "days": 86400.0,
}
_MISSING = ("", "nan", "na", "n/a", "null")
_TOTALS = ("total", "grand total")
_SPREADSHEET_DAYS = (36526, 73050)  # its numbers for the years 2000 to 2099
_TIME_OF_DAY = re.compile(r"\d\d?:\d\d")
_DAY_OR_MONTH_FIRST = re.compile(r"(\D*|.* )\d\d?[-/.]\d\d?[-/.]")
_NUMBER_FORMS = re.compile(r"(?P<small>\d{1,3})|(?P<grouped>[1-9]\d{0,2}\.\d{3})")
_HALF_A_DAY_S = 43200
_TITLE_ROWS_MAX = 20
_LINE_CHARS_MAX = 2**20


def read_trace(
    path: str, time_column: str | None = None, duration_column: str | None = None
) -> list[Arrival]:
    """In order of time, the first at 0."""
    try:
        with click.open_file(path, encoding="utf-8-sig") as file:
            rows = _read_rows(_lines(file), time_column, duration_column)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    except UnicodeError:
        raise InputError(f"{path}: not UTF-8 text: save it as CSV UTF-8") from None
    except (ValueError, csv.Error) as error:
        raise InputError(f"{path}: {error}") from None
    if not rows:
        raise InputError(f"{path}: has no row below its header")
    rows.sort(key=lambda row: row[0])
    first = rows[0][0]
    if rows[-1][0] - first > SPAN_MAX_S:
        raise InputError(
            f"{path}: spans more than {SPAN_MAX_S // 86400} days;"
            " if its times aren't seconds, give the unit in the column's name, as in time_ms"
        )
    return [Arrival(round(at_s - first, 6), work_s) for at_s, work_s in rows]


def _lines(file: IO[str]) -> Iterator[str]:
    while line := file.readline(_LINE_CHARS_MAX):
        if len(line) == _LINE_CHARS_MAX:
            raise ValueError(f"has a line of more than {_LINE_CHARS_MAX:,} characters")
        yield line


def _read_rows(
    lines: Iterator[str], time_column: str | None, duration_column: str | None
) -> list[tuple[float, float | None]]:
    above, delimiter, header, time_index = _find_header(lines, time_column)
    duration_index = _column(header, duration_column, _DURATION_WORDS, avoid=("id",))
    if duration_column and duration_index is None:
        raise ValueError(f"has no column {duration_column!r}, only {', '.join(header)[:200]}")
    times = _Cells(header[time_index], _parse_time, "a time, in seconds or like 2026-01-31 18:00:05")
    durations = _Cells(header[duration_index or 0], parse_duration, "a duration, in seconds or like 1m30s")
    date_index = next((index for index, name in enumerate(header) if "date" in _words(name)), time_index)
    rows: list[tuple[float, float | None]] = []
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    for cells in reader:
        cells = [cell.strip() for cell in cells]
        if not any(cells) or cells[0].startswith("#") or cells[0].lower() in _TOTALS or cells == header:
            continue
        line = above + reader.line_num
        if any(cells[len(header) :]):
            raise ValueError(f"line {line}: has more cells than the header; write decimals with a point")
        cells += [""] * len(header)
        has_duration = duration_index is not None and cells[duration_index].lower() not in _MISSING
        work_s = durations.read(cells[duration_index or 0], line) if has_duration else None
        if work_s is not None and not 0 <= work_s <= SPAN_MAX_S:
            raise ValueError(
                f"line {line}: {durations.name} must be between 0 and {SPAN_MAX_S // 86400} days"
            )
        is_time_of_day = _TIME_OF_DAY.match(text := cells[time_index])
        if is_time_of_day and date_index != time_index:
            text = f"{cells[date_index]} {text}"
        rows.append((times.read(text, line), work_s))
        if is_time_of_day and date_index == time_index and abs(rows[-1][0] - rows[-2:][0][0]) > _HALF_A_DAY_S:
            raise ValueError(f"line {line}: {times.name} seems to pass midnight: add a date column")
        if len(rows) > ARRIVALS_MAX:
            raise ValueError(f"has more than {ARRIVALS_MAX:,} rows")
    if delimiter == ";":
        times.refuse_thousands_points()
        durations.refuse_thousands_points()
    first, last = min((row[0] for row in rows), default=0), max((row[0] for row in rows), default=0)
    if not times.unit_s and _SPREADSHEET_DAYS[0] < first < _SPREADSHEET_DAYS[1] and 0 < last - first < 31:
        raise ValueError(f"{times.name} may be a spreadsheet's days or seconds: call it time_days or time_s")
    return rows


def _find_header(lines: Iterator[str], time_column: str | None) -> tuple[int, str, list[str], int]:
    """Its line's number, its delimiter, its cells, and which of them is the time."""
    for number, line in enumerate(islice(lines, _TITLE_ROWS_MAX), 1):
        delimiter = max(",;\t|", key=line.count)
        header = [
            cell.strip() for cell in next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
        ]
        index = (
            None if line.startswith("#") else _column(header, time_column, _TIME_WORDS, avoid=_DURATION_WORDS)
        )
        if index is not None:
            return number, delimiter, header, index
    wanted = repr(time_column) if time_column else "named time or timestamp; name another with --time-column"
    raise ValueError(f"has no header with a column {wanted}")


def _words(name: str) -> list[str]:
    return [word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+", name)]


def _column(
    header: list[str], name: str | None, words: tuple[str, ...], avoid: tuple[str, ...]
) -> int | None:
    if name:
        return next((index for index, cell in enumerate(header) if cell.lower() == name.lower()), None)
    # Longer text is a title.
    named = [(index, own) for index, own in enumerate(map(_words, header)) if len(own) <= 3]
    for word in words:
        matches = [index for index, own in named if word in own and not any(each in own for each in avoid)]
        plain = [index for index in matches if _words(header[index])[0] == word]
        if len(plain or matches) > 1:
            names = " and ".join(header[index] for index in matches[:2])
            raise ValueError(f"has both {names}: choose with --time-column or --duration-column")
        if matches:
            return (plain or matches)[0]
    return None


def _parse_time(text: str) -> float:
    with suppress(ValueError):
        return seconds(datetime.fromisoformat(text))  # fifty times as quick, for the form of most long traces
    with suppress(ValueError):
        return parse_duration(text)
    if _DAY_OR_MONTH_FIRST.match(text) or not re.search(r"\d:\d\d|\b\d{4}\b", text):
        raise ValueError
    return seconds(parser.parse(text, default=datetime(2000, 1, 1), tzinfos=_utc_offset))


def _utc_offset(name: str | None, offset_s: int | None) -> int | None:
    """A name such as CST stands for several zones, and the library would leave it out."""
    if name and offset_s is None:
        raise ValueError
    return offset_s


class _Cells:
    """One column. A number is in seconds, unless the column's name gives a unit."""

    def __init__(self, name: str, parse: Callable[[str], float], kind: str) -> None:
        self.name, self._parse, self._kind = name, parse, kind
        self.unit_s = next((_UNITS_S[word] for word in _words(name) if word in _UNITS_S), None)
        self._first_by_form: dict[str | None, tuple[int, str]] = {}

    def read(self, text: str, line: int) -> float:
        with suppress(ValueError):
            if math.isfinite(number := float(text)):
                form = _NUMBER_FORMS.fullmatch(text)
                self._first_by_form.setdefault(form and form.lastgroup, (line, text))
                return number * (self.unit_s or 1.0)
        # ISO 8601 would read 12,5 as twelve o'clock.
        if not re.fullmatch(r"[\d.]*,[\d.,]*", text):
            with suppress(ValueError, OverflowError):
                return self._parse(text)
        raise ValueError(
            f"line {line}: {self.name} is {text[:40]!r}, but must be {self._kind}, with a point for decimals"
        )

    def refuse_thousands_points(self) -> None:
        """A spreadsheet that separates by semicolons writes forty and twelve hundred as 40 and 1.200."""
        if self._first_by_form.keys() == {"small", "grouped"}:
            line, text = self._first_by_form["grouped"]
            raise ValueError(
                f"line {line}: {self.name} is {text!r}, which may be {text.replace('.', '')}:"
                " write thousands without a point or, if it is a decimal, separate the cells with commas"
            )
