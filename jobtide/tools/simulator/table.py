"""Strategies side by side. Stranded messages come first, and count in every wait."""

import math
from collections.abc import Collection, Mapping, Sequence
from typing import get_args

from rich import box
from rich.table import Table
from rich.text import Text

from jobtide.pipeline.records.scaled_job import Strategy
from jobtide.tools.simulator.run import Summary

OURS = ("exact", "dispatch")
_KEDAS = set(get_args(Strategy)) - set(OURS)
_UNITS = {"s": 1, "min": 60, "h": 3600, "days": 86400}


def strategy_label(name: str) -> str:
    return f"KEDA {name}" if name in _KEDAS else name


def time_columns(seconds: Mapping[str, Sequence[float]]) -> dict[str, list[str]]:
    """By heading. They share the smallest unit in which each figure has at most four digits."""
    longest_s = max((each for column in seconds.values() for each in column if each < math.inf), default=0)
    unit = next((name for name, size in _UNITS.items() if round(longest_s / size) < 10_000), "days")
    decimals = int(round(longest_s / _UNITS[unit], 1) < 1000)

    def cell(span_s: float) -> str:
        value = round(span_s / _UNITS[unit], decimals)
        if value == 0 and round(span_s, 1):
            return f"<{10**-decimals:g}"
        return "never" if value == math.inf else f"{value:,.{decimals}f}"

    return {f"{heading} ({unit})": [*map(cell, column)] for heading, column in seconds.items()}


def strategy_columns(summaries: Collection[Summary]) -> dict[str, list[str]]:
    counts = {"Stranded": "stranded", "Jobs": "jobs", "Spare Jobs": "spare_jobs", "Peak Jobs": "peak_jobs"}
    spans = {"Pod time": "pod_s", "Idle time": "idle_job_s"}
    waits = {f"p{p} wait": [each.wait_s(p / 100, of_all=True) for each in summaries] for p in (50, 95, 99)}
    return (
        {heading: [f"{getattr(each, name):,}" for each in summaries] for heading, name in counts.items()}
        | time_columns(
            {heading: [getattr(each, name) for each in summaries] for heading, name in spans.items()}
        )
        | time_columns(waits)
    )


def stranded_warning(summaries: Mapping[str, Summary]) -> str:
    labels: dict[int, list[str]] = {}
    for name, summary in summaries.items():
        if count := summary.stranded:
            labels.setdefault(count, []).append(strategy_label(name))
    parts = "; ".join(f"{count:,} under {', '.join(names)}" for count, names in labels.items())
    return parts and f"Messages are stranded, so no worker ever takes them: {parts}."


def with_polling(setting: str, names: Collection[str], polling_interval_s: float) -> str:
    return f"{setting} KEDA polls every {polling_interval_s:g} s." if _KEDAS & set(names) else setting


def strategy_table(summaries: Mapping[str, Summary], polling_interval_s: float, caption: str) -> Table:
    title = Text(f"Simulated: {next(iter(summaries.values())).messages:,} messages", "bold")
    if warning := stranded_warning(summaries):
        title.append(f"\n{warning}", "red")
    table = Table(
        title=title,
        caption=Text(with_polling(caption, summaries, polling_interval_s)),
        box=box.SIMPLE_HEAD,
        title_justify="left",
        caption_justify="left",
        show_edge=False,
        padding=0,
        min_width=76,
    )
    columns = strategy_columns(summaries.values())
    table.add_column("Strategy", no_wrap=True)
    for heading in columns:
        table.add_column(heading.replace(" ", "\n"), justify="right", no_wrap=True)
    for name, *cells in zip(summaries, *columns.values(), strict=True):
        table.add_row(strategy_label(name), *cells, style=None if name in _KEDAS else "bold")
    return table
