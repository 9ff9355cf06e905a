from hypothesis import given
from hypothesis import strategies as st

from jobtide.views.web.dashboard.history import SAMPLE_S, UNKNOWN, History

START = 1_800_000_000
SAMPLES = st.tuples(st.integers(UNKNOWN, 3), st.integers(0, 2), st.integers(0, 2))


@given(st.lists(st.tuples(SAMPLES, st.integers(1, 60), st.booleans()), min_size=1, max_size=8))
def test_each_step_has_the_peak_of_its_samples(stretches):
    history, samples = History(), []
    for sample, repeats, is_read in stretches:
        for _ in range(repeats):
            history.record(START + len(samples) * SAMPLE_S + 0.01, *sample)
            samples.append(sample)
        if is_read:
            history.points("1h")

    for span in ("5m", "1h", "12h"):
        points = history.points(span)
        size = points["stepSeconds"] // SAMPLE_S
        steps = [samples[start : start + size] for start in range(0, len(samples), size)][-points["steps"] :]
        assert points["waiting"] == [
            max((each[0] for each in step if each[0] != UNKNOWN), default=None) for step in steps
        ]
        assert [sum(pair) for pair in zip(points["pending"], points["running"], strict=True)] == [
            max(pending + running for _, pending, running in step) for step in steps
        ]


def test_it_keeps_its_size_after_a_month_and_takes_any_depth():
    history = History()
    assert history.points("5m") is None
    history.record(START, 1, 0, 0)
    history.record(START + 30 * 86400, 2**63, 0, 0)

    assert history.points("5m")["waiting"] == [1] * 149 + [2**31 - 1]
    assert history.points("12h")["waiting"] == [1] * 179 + [2**31 - 1]
