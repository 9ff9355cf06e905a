"""A simulation as one page that needs no network and no script."""

from collections.abc import Mapping
from html import escape
from importlib.resources import files

from jobtide.tools.simulator.chart import Points, line_chart
from jobtide.tools.simulator.run import Summary
from jobtide.tools.simulator.table import HEADINGS, strategy_cells, strategy_label


def simulation_page(
    title: str, setting: str, summaries: Mapping[str, Summary], polling_interval_s: float
) -> str:
    span_s = max(summary.samples[-1].at_s for summary in summaries.values())
    rows = "".join(
        f'<tr><th scope="row"><label><input type="checkbox" class="{name}" checked>'
        f"{strategy_label(name, polling_interval_s)}</label></th>"
        f"{''.join(f'<td>{cell}</td>' for cell in strategy_cells(summary))}</tr>"
        for name, summary in summaries.items()
    )
    headings = "".join(f"<th>{each}</th>" for each in HEADINGS)
    charts: dict[str, Mapping[str, Points]] = {
        "Backlog: messages waiting": {
            name: [(each.at_s, each.backlog) for each in summary.samples]
            for name, summary in summaries.items()
        },
        "Unfinished Jobs": {
            name: [(each.at_s, each.unfinished) for each in summary.samples]
            for name, summary in summaries.items()
        },
        "Wait in seconds, by time of arrival": {name: summary.waits for name, summary in summaries.items()},
    }
    messages = next(iter(summaries.values())).messages
    return f"""<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>jobtide: {escape(title)}</title>
<style>{files(__package__).joinpath("report.css").read_text()}</style>
<h1>Simulated: {messages:,} messages from {escape(title)}</h1>
<p>{escape(setting)}</p>
<div class="scroll"><table>
<thead><tr><th>Strategy (untick to hide its lines)</th>{headings}</tr></thead>
<tbody>{rows}</tbody>
</table></div>
{"".join(line_chart(name, series, span_s) for name, series in charts.items())}
</html>
"""
