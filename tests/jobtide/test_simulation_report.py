"""The table and the page of `jobtide simulate`."""

import re
from io import StringIO

from rich.console import Console

from jobtide.tools.simulator.report import simulation_page, trade_off_chart
from jobtide.tools.simulator.run import Sample, Summary
from jobtide.tools.simulator.table import strategy_table, time_columns


def summary(messages, waits_s, jobs=3, pod_s=90.0):
    waits = [(1.0, each) for each in waits_s]
    return Summary(messages, jobs, jobs - 1, jobs // 2, 0, pod_s / 2, pod_s, waits, [Sample(9, messages, 0)])


def printed(summaries):
    console = Console(file=StringIO(), width=80)
    console.print(strategy_table(summaries, 30, "A caption."))
    return console.file.getvalue()


def test_stranded_messages_come_first_and_count_in_every_wait():
    summaries = {"exact": summary(20, []), "default": summary(20, [2] * 18), "eager": summary(20, [4] * 20)}
    figures = [
        "20 3 2 1 90.0 45.0 never never never",
        "2 3 2 1 90.0 45.0 2.0 never never",
        "0 3 2 1 90.0 45.0 4.0 4.0 4.0",
    ]
    text, page = " ".join(printed(summaries).split()), simulation_page("trace", "", summaries, 30)

    warning = "20 under exact; 2 under KEDA default."
    assert text.index(warning) < text.index("Strategy Stranded") and page.index(warning) < page.index(
        "<table"
    )
    assert "exact {} KEDA default {} KEDA eager {}".format(*figures) in text
    assert " ".join(re.findall("<td>(.*?)</td>", page)) == " ".join(figures)
    assert "stranded" not in printed({"exact": summaries["eager"]})


def test_what_strands_messages_is_no_point_on_the_chart_of_wait_against_cost():
    cold, warm = ("none", "no warm Jobs"), ("exact", "5 s")
    some = trade_off_chart({cold: summary(100, [9] * 100), warm: summary(100, [1] * 99)})
    assert some.count('class="dot') == 1 and "5 s</th><td>1</td>" in some and "<details open>" in some
    none = trade_off_chart({cold: summary(9, []), warm: summary(9, [])})
    assert "<svg" not in none and none.count("never") == 2


def test_a_column_has_one_unit_and_shows_no_wait_as_none():
    assert time_columns({"Wait": [0, 1, 90, 36_000]}) == {"Wait (min)": ["0.0", "<0.1", "1.5", "600.0"]}


def test_a_large_run_fits_80_columns():
    text = printed({"accurate": summary(999_999, [9000] * 600_000, jobs=1_999_999, pod_s=3e7)})
    figures = "KEDA accurate 399,999 1,999,999 1,999,998 999,999 8,333 4,167 9,000 never never"
    assert figures in " ".join(text.split()) and max(map(len, text.splitlines())) <= 80
