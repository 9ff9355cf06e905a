"""Strategies side by side."""

from collections.abc import Mapping

from rich import box
from rich.table import Table

from jobtide.simulator.run import Summary


def strategy_table(summaries: Mapping[str, Summary], polling_interval_s: float, caption: str) -> Table:
    table = Table(
        title="Simulated: the same messages under each strategy",
        caption=caption,
        box=box.SIMPLE_HEAD,
        title_justify="left",
        caption_justify="left",
        pad_edge=False,
    )
    table.add_column("Strategy", no_wrap=True)
    for heading in ("Messages", "Jobs", "Spare\nJobs", "Median\nwait", "Longest\nwait"):
        table.add_column(heading, justify="right")
    for name, summary in summaries.items():
        table.add_row(
            name if name == "exact" else f"KEDA {name}, {polling_interval_s:g} s poll",
            str(summary.messages),
            str(summary.jobs),
            str(summary.jobs - summary.messages),
            f"{summary.wait_s(0.5):.1f} s",
            f"{summary.wait_s(1):.1f} s",
            style="bold" if name == "exact" else None,
        )
    return table
