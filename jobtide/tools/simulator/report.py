"""A simulation as one page that needs no network and no script."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from html import escape
from importlib.resources import files

from jobtide.tools.simulator.run import Summary
from jobtide.tools.simulator.table import (
    stranded_warning,
    strategy_columns,
    strategy_label,
    time_columns,
    with_polling,
)


def simulation_page(
    title: str, setting: str, summaries: Mapping[str, Summary], polling_interval_s: float, trade_off: str = ""
) -> str:
    span_s = max(summary.samples[-1].at_s for summary in summaries.values())
    columns, warning = strategy_columns(summaries.values()), stranded_warning(summaries)
    rows = "".join(
        f'<tr><th scope="row"><label><input type="checkbox" class="{name}" checked>'
        f"{strategy_label(name)}</label></th>"
        f"{''.join(f'<td>{escape(cell)}</td>' for cell in cells)}</tr>"
        for name, *cells in zip(summaries, *columns.values(), strict=True)
    )
    headings = "".join(f"<th>{each}</th>" for each in columns)
    waits = "Wait in seconds, by time of arrival" + (", without the stranded messages" if warning else "")
    runs = summaries.items()
    charts: dict[str, Mapping[str, Points]] = {
        "Backlog: messages waiting": {name: [(s.at_s, s.backlog) for s in run.samples] for name, run in runs},
        "Unfinished Jobs": {name: [(s.at_s, s.unfinished) for s in run.samples] for name, run in runs},
        waits: {name: run.waits for name, run in runs},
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
    values = _ticks(0, max(value for points in series.values() for _, value in points), 4, finest=1)
    time_step_s = next((each for each in _TIME_STEPS_S if span_s / each <= 6), span_s)
    times_s = [time_step_s * index for index in range(int(span_s / time_step_s) + 1)]
    # The first series is the one to be seen, so it is drawn last.
    lines = "".join(
        f'<path class="line {escape(name)}" d="{_path(points, span_s, values[-1])}">'
        f"<title>{escape(name)}</title></path>"
        for name, points in reversed(list(series.items()))
    )
    xs, ys = {t / span_s: _time(t) for t in times_s}, {y / values[-1]: f"{y:,.0f}" for y in values}
    drawing = _draw(title, lines, xs, ys)
    return f'<figure><figcaption>{escape(title)}</figcaption><div class="plot">{drawing}</div></figure>'


def _draw(title: str, lines: str, xs: Mapping[float, str], ys: Mapping[float, str]) -> str:
    """The lines on a grid. The labels of its axes are by their places, from 0 to 1."""
    grid = "".join(f"M0 {_HEIGHT * (1 - y):.1f}H{_WIDTH}" for y in ys)
    return (
        f'<svg viewBox="0 0 {_WIDTH} {_HEIGHT}" preserveAspectRatio="none" role="img"'
        f' aria-label="{escape(title)}"><path class="grid" d="{grid}"/>{lines}</svg>'
        + "".join(f'<span class="y" style="bottom:{y:.2%}">{text}</span>' for y, text in ys.items())
        + "".join(f'<span class="x" style="left:{x:.2%}">{text}</span>' for x, text in xs.items())
    )


def _ticks(low: float, high: float, steps: int, finest: float) -> list[float]:
    """Round numbers that span the two, and 0."""
    least = max((high - min(low, 0)) / steps, finest)
    power = 10.0 ** math.floor(math.log10(least))
    step = next(factor * power for factor in (1, 2, 5, 10) if factor * power >= least)
    first = math.floor(min(low, 0) / step + 0.05)
    return [round(step * index, 6) for index in range(first, max(math.ceil(high / step), 1) + 1)]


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


_SERIES = {"exact": "targetWait", "buffer": "a fixed buffer", "keda": "KEDA's formulas"}


@dataclass(frozen=True, slots=True)
class Point:
    series: str
    label: str
    stranded: int
    wait_s: float  # for 95% of the messages
    extra: float  # pod time, as a share of that without warm Jobs


def trade_off_chart(summaries: Mapping[tuple[str, str], Summary]) -> str:
    """Wait against cost, for `variants` and KEDA's formulas.

    What strands messages is only in the table. So are KEDA's formulas, where they are many times worse.
    """
    cold_s = next(iter(summaries.values())).pod_s or 1.0
    all_points = [
        Point(*key, each.stranded, each.wait_s(0.95, of_all=True), each.pod_s / cold_s - 1)
        for key, each in summaries.items()
    ]
    most = max(2 * max(each.extra for each in all_points if each.series != "keda"), 0.02)
    longest_s = 2 * all_points[0].wait_s
    shown = [
        each for each in all_points if not each.stranded and each.extra <= most and each.wait_s <= longest_s
    ]
    return (_scatter(shown) if shown else "") + _table(all_points)


def _scatter(shown: Sequence[Point]) -> str:
    xs = _ticks(min(each.extra for each in shown) * 100, max(each.extra for each in shown) * 100, 5, 0.2)
    ys = _ticks(0, max(each.wait_s for each in shown), 5, 0.2)

    def place(point: Point) -> tuple[float, float]:
        return (point.extra * 100 - xs[0]) / (xs[-1] - xs[0]), point.wait_s / ys[-1]

    lines = ""
    for series in ("buffer", "exact"):
        places = (place(each) for each in shown if each.series in ("none", series))
        steps = "L".join(f"{x * _WIDTH:.1f} {(1 - y) * _HEIGHT:.1f}" for x, y in places)
        lines += steps and f'<path class="line {series}" d="M{steps}"/>'
    labels = ""
    named: list[tuple[float, float, bool]] = []
    for point in shown:
        (x, y), is_below = place(point), point.series == "exact"
        is_crowded = any(
            abs(x - a) < 0.05 and abs(y - b) < 0.05 and below == is_below for a, b, below in named
        )
        named += [] if is_crowded else [(x, y, is_below)]
        name = "" if is_crowded else f"<b>{escape(point.label)}</b>"
        style = f"left:{x:.2%};bottom:{y:.2%}"
        labels += (
            f'<span class="dot {point.series}" style="{style}" title="{escape(point.label)}">{name}</span>'
        )
    legend = " ".join(f'<span class="key {series}">{words}</span>' for series, words in _SERIES.items())
    title = "The wait of 95% of messages, against extra pod time"
    x_labels = {(x - xs[0]) / (xs[-1] - xs[0]): f"{x:+g}%" for x in xs}
    drawing = _draw(title, lines, x_labels, {y / ys[-1]: f"{y:g} s" for y in ys})
    return (
        f'<figure id="trade-off"><figcaption>{title}</figcaption><p>{legend}</p>'
        f'<div class="plot tall">{drawing}{labels}</div></figure>'
    )


def _table(all_points: Sequence[Point]) -> str:
    ((heading, waits),) = time_columns({"p95 wait": [each.wait_s for each in all_points]}).items()
    rows = "".join(
        f'<tr><th scope="row">{escape(_name(each))}</th><td>{each.stranded:,}</td>'
        f"<td>{escape(wait)}</td><td>{each.extra:+.1%}</td></tr>"
        for each, wait in zip(all_points, waits, strict=True)
    )
    return (
        f"<details{' open' * any(each.stranded for each in all_points)}>"
        "<summary>Wait against cost as a table, with any that are off the chart</summary>"
        f'<div class="scroll"><table><thead><tr><th>Policy</th><th>Stranded</th><th>{heading}</th>'
        f"<th>Extra pod time</th></tr></thead><tbody>{rows}</tbody></table></div></details>"
    )


def _name(point: Point) -> str:
    return f"{_SERIES[point.series]}: {point.label}" if point.series in _SERIES else point.label
