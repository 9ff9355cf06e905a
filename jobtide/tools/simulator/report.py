"""A simulation as one page that needs no network and no script."""

import math
from collections.abc import Mapping, Sequence
from html import escape
from importlib.resources import files

from jobtide.tools.simulator.run import Summary
from jobtide.tools.simulator.table import stranded_warning, strategy_columns, strategy_label, with_polling


def simulation_page(
    title: str, setting: str, summaries: Mapping[str, Summary], polling_interval_s: float, trade_off: str = ""
) -> str:
    span_s = max(summary.samples[-1].at_s for summary in summaries.values())
    columns, warning = strategy_columns(summaries.values()), stranded_warning(summaries)
    rows = "".join(
        f'<tr><th scope="row"><label><input type="checkbox" class="{name}" checked>'
        f"{strategy_label(name)}</label></th>"
        f"{''.join(f'<td>{escape(each.cells[index])}</td>' for each in columns)}</tr>"
        for index, name in enumerate(summaries)
    )
    headings = "".join(f"<th>{each.heading}</th>" for each in columns)
    waits = "Wait in seconds, by time of arrival" + (", without the stranded messages" if warning else "")
    charts: dict[str, Mapping[str, Points]] = {
        "Backlog: messages waiting": {
            name: [(each.at_s, each.backlog) for each in summary.samples]
            for name, summary in summaries.items()
        },
        "Unfinished Jobs": {
            name: [(each.at_s, each.unfinished) for each in summary.samples]
            for name, summary in summaries.items()
        },
        waits: {name: summary.waits for name, summary in summaries.items()},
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
{warning and f'<p class="stranded">{warning}</p>'}
<p>{escape(with_polling(setting, summaries, polling_interval_s))}</p>
<div class="scroll"><table>
<thead><tr><th>Strategy</th>{headings}</tr></thead>
<tbody>{rows}</tbody>
</table></div>
<p>Untick a strategy to hide its lines.</p>
{trade_off}
{"".join(line_chart(name, series, span_s) for name, series in charts.items())}
</html>
"""


Points = Sequence[tuple[float, float]]  # seconds, value

_WIDTH, _HEIGHT = 1000, 200
_COLUMNS = 400
_TIME_STEPS_S = (1, 5, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 21600, 43200, 86400, 432000, 2592000)


def line_chart(title: str, series: Mapping[str, Points], span_s: float) -> str:
    """Each series is drawn with its name as its class. Where points crowd, the highest is shown."""
    if not any(series.values()):
        return f"<figure><figcaption>{escape(title)}</figcaption><p>There is nothing to show.</p></figure>"
    highest = max((value for points in series.values() for _, value in points))
    step = _round_step(highest / 4)
    top = step * max(math.ceil(highest / step), 1)
    values = [step * index for index in range(round(top / step) + 1)]
    time_step_s = next((each for each in _TIME_STEPS_S if span_s / each <= 6), span_s)
    times_s = [time_step_s * index for index in range(int(span_s / time_step_s) + 1)]
    grid = "".join(f"M0 {_HEIGHT * (1 - value / top):.1f}H{_WIDTH}" for value in values)
    # The first series is the one to be seen, so it is drawn last.
    lines = "".join(
        f'<path class="line {escape(name)}" d="{_path(points, span_s, top)}">'
        f"<title>{escape(name)}</title></path>"
        for name, points in reversed(list(series.items()))
    )
    labels = "".join(f'<span class="y" style="bottom:{value / top:.2%}">{value:,}</span>' for value in values)
    labels += "".join(
        f'<span class="x" style="left:{each / span_s:.2%}">{_time(each)}</span>' for each in times_s
    )
    return (
        f'<figure><figcaption>{escape(title)}</figcaption><div class="plot">'
        f'<svg viewBox="0 0 {_WIDTH} {_HEIGHT}" preserveAspectRatio="none"'
        f' role="img" aria-label="{escape(title)}">'
        f'<path class="grid" d="{grid}"/>{lines}</svg>{labels}</div></figure>'
    )


def _round_step(least: float) -> int:
    power = 10 ** math.floor(math.log10(max(least, 1)))
    return int(next(factor * power for factor in (1, 2, 5, 10) if factor * power >= least))


def _time(seconds: float) -> str:
    for size, unit in ((86400, "d"), (3600, "h"), (60, "min")):
        if seconds and not seconds % size:
            return f"{seconds / size:g} {unit}"
    return f"{seconds:g} s" if seconds else "0"


def _path(points: Points, span_s: float, top: float) -> str:
    columns: dict[int, float] = {}
    for time_s, value in points:
        column = round(time_s / span_s * _COLUMNS)
        columns[column] = max(columns.get(column, 0), value)
    steps = (
        f"{column * _WIDTH / _COLUMNS:g} {_HEIGHT * (1 - value / top):.1f}"
        for column, value in sorted(columns.items())
    )
    # The closing step of no length makes a single point show as a dot.
    return f"M{'L'.join(steps)}h0" if columns else ""
