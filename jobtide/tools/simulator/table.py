"""Strategies side by side."""

from collections.abc import Mapping

from rich import box
from rich.table import Table
from rich.text import Text

from jobtide.tools.simulator.run import Summary

HEADINGS = ("Jobs", "Spare Jobs", "Idle Job time", "Median wait", "p99 wait")


def strategy_label(name: str, polling_interval_s: float) -> str:
    return name if name == "exact" else f"KEDA {name}, {polling_interval_s:g} s poll"


def format_span(seconds: float) -> str:
    if seconds < 1000:
        return f"{seconds:.1f} s"
    return f"{seconds / 60:.0f} min" if seconds < 3 * 3600 else f"{seconds / 3600:,.1f} h"


def strategy_cells(summary: Summary) -> tuple[str, ...]:
    spans = (summary.idle_job_s, summary.wait_s(0.5), summary.wait_s(0.99))
    return f"{summary.jobs:,}", f"{summary.spare_jobs:,}", *map(format_span, spans)


def strategy_table(summaries: Mapping[str, Summary], polling_interval_s: float, caption: str) -> Table:
    messages = next(iter(summaries.values())).messages
    table = Table(
        title=f"Simulated: {messages:,} messages",
        caption=Text(caption),
        box=box.SIMPLE_HEAD,
        title_justify="left",
        caption_justify="left",
        pad_edge=False,
    )
    table.add_column("Strategy", no_wrap=True)
    for heading in HEADINGS:
        table.add_column("\n".join(heading.rsplit(" ", 1)), justify="right")
    for name, summary in summaries.items():
        label = strategy_label(name, polling_interval_s)
        table.add_row(label, *strategy_cells(summary), style="bold" if name == "exact" else None)
    return table
