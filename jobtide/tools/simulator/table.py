"""Strategies side by side."""

from collections.abc import Mapping

from rich import box
from rich.table import Table
from rich.text import Text

from jobtide.tools.simulator.run import Summary

OURS = ("exact", "dispatch")
HEADINGS = ("Jobs", "Spare Jobs", "Idle Job time", "Pod time", "p50 wait", "p95 wait", "p99 wait")


def strategy_label(name: str, polling_interval_s: float) -> str:
    return name if name in OURS else f"KEDA {name}, {polling_interval_s:g} s poll"


def format_span(seconds: float) -> str:
    if seconds < 1000:
        return f"{seconds:.1f} s" if seconds < 99.95 else f"{seconds:.0f} s"
    return (
        f"{seconds / 60:.0f} min" if seconds < 3 * 3600 else f"{seconds / 3600:,.{int(seconds < 360_000)}f} h"
    )


def strategy_cells(summary: Summary) -> tuple[str, ...]:
    spans = (
        summary.idle_job_s,
        summary.pod_s,
        summary.wait_s(0.5),
        summary.wait_s(0.95),
        summary.wait_s(0.99),
    )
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
        padding=0,
    )
    table.add_column("Strategy", no_wrap=True)
    for heading in HEADINGS:
        table.add_column("\n".join(heading.rsplit(" ", 1)), justify="right", no_wrap=True)
    for name, summary in summaries.items():
        label = strategy_label(name, polling_interval_s)
        table.add_row(label, *strategy_cells(summary), style="bold" if name in OURS else None)
    return table
