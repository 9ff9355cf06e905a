"""Wait against cost: the same arrivals under several targets, beside fixed buffers and KEDA's formulas."""

import math
from bisect import bisect_right
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from html import escape

from jobtide.tools.simulator.compare import Experiment
from jobtide.tools.simulator.run import Summary
from jobtide.tools.simulator.table import stranded, time_columns, wait_of_all_s

_SERIES = {"exact": "targetWait", "buffer": "a fixed buffer", "keda": "KEDA's formulas"}
_WIDTH, _HEIGHT = 1000, 200


@dataclass(frozen=True, slots=True)
class Point:
    series: str
    label: str
    stranded: int
    wait_s: float  # for 95% of the messages
    extra: float  # pod time, as a share of that without warm Jobs


def variants(experiment: Experiment) -> dict[tuple[str, str], Experiment]:
    """By series and label. The first keeps nothing warm."""
    start_s, asked_s = experiment.worker.pull_s + experiment.worker.boot_s, experiment.rules.target_wait_s
    cold = {"targetWait": None, "minReplicaCount": 0}
    targets_s = sorted({round(start_s / 2), round(start_s / 4), asked_s or 0, 0}, reverse=True)
    # Buffers of the order of what comes within one start.
    times_s = sorted(each.at_s for each in experiment.arrivals)
    counts = sorted(
        index - bisect_right(times_s, time_s - start_s) + 1 for index, time_s in enumerate(times_s)
    )
    typical, high = counts[len(counts) // 2], counts[len(counts) * 19 // 20]
    sizes = sorted(
        {max(round(each), 1) for each in (typical / 2, typical, (typical + high) / 2, high, high * 1.25)}
    )
    buffer = cold | {"minReplicaMode": "buffer"}
    return {
        ("none", "no warm Jobs"): experiment.with_spec(cold),
        **{
            ("exact", f"{each:g} s"): experiment.with_spec(cold | {"targetWait": f"{each:f}s"})
            for each in targets_s
        },
        **{
            ("buffer", f"{each:,}"): experiment.with_spec(buffer | {"minReplicaCount": each})
            for each in sizes
        },
    }


def points(summaries: Mapping[tuple[str, str], Summary]) -> list[Point]:
    cold_s = next(iter(summaries.values())).pod_s or 1.0
    return [
        Point(*key, stranded(each), wait_of_all_s(each, 0.95), each.pod_s / cold_s - 1)
        for key, each in summaries.items()
    ]


def chart(all_points: Sequence[Point]) -> str:
    """What strands messages is only in the table. So are KEDA's formulas, where they are many times worse."""
    most = max(2 * max(each.extra for each in all_points if each.series != "keda"), 0.02)
    longest_s = 2 * all_points[0].wait_s
    shown = [
        each for each in all_points if not each.stranded and each.extra <= most and each.wait_s <= longest_s
    ]
    return (_figure(shown) if shown else "") + _table(all_points)


def _figure(shown: Sequence[Point]) -> str:
    xs = _ticks(min(each.extra for each in shown) * 100, max(each.extra for each in shown) * 100)
    ys = _ticks(0, max(each.wait_s for each in shown))

    def place(point: Point) -> tuple[float, float]:
        return (point.extra * 100 - xs[0]) / (xs[-1] - xs[0]), point.wait_s / ys[-1]

    lines = ""
    for series in ("buffer", "exact"):
        places = (place(each) for each in shown if each.series in ("none", series))
        steps = "L".join(f"{x * _WIDTH:.1f} {(1 - y) * _HEIGHT:.1f}" for x, y in places)
        lines += steps and f'<path class="line {series}" d="M{steps}"/>'
    grid = "".join(f"M0 {_HEIGHT * (1 - y / ys[-1]):.1f}H{_WIDTH}" for y in ys)
    labels = "".join(f'<span class="y" style="bottom:{y / ys[-1]:.2%}">{y:g} s</span>' for y in ys)
    labels += "".join(
        f'<span class="x" style="left:{(x - xs[0]) / (xs[-1] - xs[0]):.2%}">{x:+g}%</span>' for x in xs
    )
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
    return (
        f'<figure id="trade-off"><figcaption>{title}</figcaption><p>{legend}</p><div class="plot tall">'
        f'<svg viewBox="0 0 {_WIDTH} {_HEIGHT}" preserveAspectRatio="none" role="img" aria-label="{title}">'
        f'<path class="grid" d="{grid}"/>{lines}</svg>{labels}</div></figure>'
    )


def _table(all_points: Sequence[Point]) -> str:
    (waits,) = time_columns({"p95 wait": [each.wait_s for each in all_points]})
    rows = "".join(
        f'<tr><th scope="row">{escape(_name(each))}</th><td>{each.stranded:,}</td>'
        f"<td>{escape(wait)}</td><td>{each.extra:+.1%}</td></tr>"
        for each, wait in zip(all_points, waits.cells, strict=True)
    )
    return (
        f"<details{' open' * any(each.stranded for each in all_points)}>"
        "<summary>Wait against cost as a table, with any that are off the chart</summary>"
        f'<div class="scroll"><table><thead><tr><th>Policy</th><th>Stranded</th><th>{waits.heading}</th>'
        f"<th>Extra pod time</th></tr></thead><tbody>{rows}</tbody></table></div></details>"
    )


def _name(point: Point) -> str:
    return f"{_SERIES[point.series]}: {point.label}" if point.series in _SERIES else point.label


def _ticks(low: float, high: float) -> list[float]:
    least = max(high - min(low, 0), 1) / 5
    power = 10.0 ** math.floor(math.log10(least))
    step = next(factor * power for factor in (1, 2, 5, 10) if factor * power >= least)
    first = math.floor(min(low, 0) / step + 0.05)
    return [round(step * index, 6) for index in range(first, max(math.ceil(high / step), 1) + 1)]
