"""Inbound events, and logs."""

from functools import partial

import orjson
from hypothesis import given
from hypothesis import strategies as st

from jobtide import InputError, replay
from jobtide.pipeline.codec.log_reader import CutShort, LogError, read_log
from jobtide.pipeline.codec.reports import JunkError, decode_report, encode_report
from jobtide.pipeline.events.reports import ClaimReported, DepthReported, PodReported
from tests.commands import ROOT
from tests.fuzz.tools import attempt, damage_json, damaged, fuzz

NOW = 1_800_000_000.0
SECRET = "Zq7w"
LOG = (ROOT / "tests" / "fixtures" / "log-v1.jsonl").read_bytes().splitlines(keepends=True)[:60]

names, counts = st.text(min_size=1, max_size=20), st.integers(0, 2**53)
common = (st.just(NOW), st.integers(0, 10**12).map(lambda age_us: (NOW * 1e6 - age_us) / 1e6), st.just("ns"))
phases, conditions = (
    st.sampled_from(["Pending", "Failed"]),
    st.lists(names, unique=True, max_size=3).map(tuple),
)
reports = st.one_of(
    st.builds(DepthReported, *common, names, counts, st.none() | counts, st.none() | counts),
    st.builds(ClaimReported, *common, names),
    st.builds(PodReported, *common, names, names, names, phases, names, conditions, st.booleans(), counts),
)
bodies = reports.map(lambda report: encode_report(report, "1", "/test"))
decode = partial(decode_report, now=NOW)


def check_is_junk_or_sound(body):
    """What is let in gets recorded, so it must come back the same."""
    if taken := attempt(decode, body, JunkError, secret=SECRET):
        report = taken[0]
        assert 0 <= report.as_of <= NOW
        assert decode(encode_report(report, "1", "/test"))[0] == report


@fuzz
@given(reports)
def test_a_report_comes_back_as_it_was_sent(report):
    assert decode(encode_report(report, "1", "/test")) == (report, True)


@fuzz
@given(damaged(bodies.map(bytes.decode)).map(lambda text: text.encode(errors="surrogatepass")) | st.binary())
def test_damaged_text_is_junk_or_a_sound_report(body):
    check_is_junk_or_sound(body)


@fuzz
@given(bodies, st.data())
def test_a_wrong_field_makes_junk_or_a_sound_report(body, data):
    event = orjson.loads(body)
    damage_json(data, event)
    check_is_junk_or_sound(orjson.dumps(event))


@fuzz
@given(bodies, st.sampled_from([SECRET, [SECRET], {SECRET: SECRET}, {SECRET: None}]), st.data())
def test_junk_is_never_quoted(body, value, data):
    event = orjson.loads(body)
    part = data.draw(st.sampled_from([event, event["data"]]))
    part[data.draw(st.sampled_from(sorted(part)))] = value
    attempt(decode, orjson.dumps(event), JunkError, secret=SECRET)


def read(lines):
    return [item for _, item in read_log(lines, "")]


@fuzz
@given(st.integers(2, len(LOG) - 1), st.data())
def test_a_log_that_is_cut_anywhere_gives_all_that_came_before(number, data):
    cut = LOG[number][: data.draw(st.integers(1, len(LOG[number]) - 2))]
    whole = [item for item in read(LOG[:number]) if item != CutShort()]
    assert read([*LOG[:number], cut]) == [*whole, CutShort()]


@fuzz
@given(st.integers(0, len(LOG) - 1), st.data())
def test_a_log_with_a_damaged_line_is_refused_or_read(number, data):
    line = data.draw(damaged(st.just(LOG[number].decode()))).encode(errors="surrogatepass")
    attempt(read, [*LOG[:number], line, *LOG[number + 1 :]], LogError)


@fuzz
@given(st.integers(0, 1) | st.integers(0, len(LOG) - 1), st.data())
def test_a_log_with_a_wrong_field_is_refused_or_replayed(tmp_path_factory, number, data):
    event, path = orjson.loads(LOG[number]), tmp_path_factory.getbasetemp() / "fuzzed.jsonl"
    damage_json(data, event)
    path.write_bytes(b"".join([*LOG[:number], orjson.dumps(event) + b"\n", *LOG[number + 1 :]]))
    attempt(partial(replay, stages=[]), path, InputError)
