"""The results of a run, as a table and as JSON."""

import os
import platform
from dataclasses import asdict, dataclass, field
from datetime import UTC, datetime
from importlib.metadata import version

import orjson
from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from bench.figures import Figure

_COLUMNS = ("Part", "Measure", "Figure", "Floor", "Ratio", "Target", "Note")


@dataclass
class Result:
    part: str
    figures: list[Figure] = field(default_factory=list)
    error: str | None = "interrupted"
    seconds: float = 0.0


def as_json(results: list[Result], *, quick: bool) -> bytes:
    parts = [
        asdict(result)
        | {"figures": [asdict(it) | {"ratio": it.ratio, "met": it.met} for it in result.figures]}
        for result in results
    ]
    run = {
        "jobtide": version("jobtide"),
        "time": datetime.now(UTC),
        "python": platform.python_version(),
        "cores": os.cpu_count(),
        "quick": quick,
    }
    return orjson.dumps(run | {"parts": parts}, option=orjson.OPT_APPEND_NEWLINE)


def as_markdown(results: list[Result]) -> str:
    lines = [f"| {' | '.join(row)} |" for row in (_COLUMNS, *_rows(results))]
    return "\n".join([lines[0], "|---" * len(_COLUMNS) + "|", *lines[1:]])


def print_table(results: list[Result]) -> None:
    table, console = Table(*_COLUMNS, box=box.SIMPLE_HEAD), Console()
    for row in _rows(results):
        table.add_row(*map(Text, row))
    if not console.is_terminal:
        console.width = 250
    console.print(table)


def _rows(results: list[Result]) -> list[tuple[str, ...]]:
    rows = []
    for result in results:
        cells = [_cells(figure) for figure in result.figures]
        if result.error:
            cells.append(("", "", "", "", "", result.error))
        rows += [("" if index else result.part, *each) for index, each in enumerate(cells)]
    return rows


def _cells(figure: Figure) -> tuple[str, ...]:
    floor = "" if figure.floor is None else f"{_amount(figure.floor, figure.unit)} ({figure.floor_name})"
    ratio = "" if figure.ratio is None else f"{figure.ratio:.2f}"
    notes = [figure.note] if figure.note else []
    if figure.against:
        other = _amount(figure.against, figure.unit)
        notes.append(f"{figure.value / figure.against:.2f} times the other commit's {other}")
    return figure.name, _amount(figure.value, figure.unit), floor, ratio, _target(figure), "; ".join(notes)


def _target(figure: Figure) -> str:
    bounds = (("≤", figure.at_most), ("≥", figure.at_least), ("ratio ≤", figure.ratio_at_most))
    target = ", ".join(f"{sign} {bound:,g}" for sign, bound in bounds if bound is not None)
    return target and f"{target}: {'met' if figure.met else 'MISSED'}"


def _amount(value: float, unit: str) -> str:
    number = f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"
    return f"{number}{unit}" if unit.startswith("%") else f"{number} {unit}".rstrip()
