from functools import reduce
from importlib.metadata import version
from operator import or_
from random import Random

import orjson
import pytest
from pydantic import TypeAdapter

from jobtide import InputError, replay
from jobtide.pipeline.codec import log as log_format
from jobtide.pipeline.codec.log import LogEncoder
from jobtide.pipeline.codec.log_reader import Segment, read_log
from jobtide.pipeline.codec.reports import EVENT_BYTES_MAX
from jobtide.pipeline.codec.snapshot import KnownFacts
from jobtide.pipeline.events.reports import PodReported
from jobtide.pipeline.store.reduce import REDUCERS
from jobtide.pipeline.store.store import Store
from jobtide.tools.simulator.agenda import START
from jobtide.tools.simulator.run import run_arrivals
from tests.commands import ROOT, jobtide
from tests.strategies.jobs.test_probing import random_arrivals, random_world

VERSION_1 = ROOT / "tests" / "fixtures" / "log-v1.jsonl"
PRIVATE_IN_VERSION_1 = {
    *("Backoff", "Creation", "Deadline", "Deadlines", "Dispatching", "Entry", "Errand", "Findings"),
    *(
        "Gathering",
        "Held",
        "JobState",
        "Ledger",
        "LevelPeriod",
        "Measuring",
        "Move",
        "Opening",
        "PolicyReport",
    ),
    *(
        "Polling",
        "Pool",
        "Progress",
        "Reporting",
        "Round",
        "ScaleDown",
        "ScaledJobState",
        "Sent",
        "Shadow",
        "Store",
    ),
    *("Sweep", "Tending", "Timers", "TriggerState", "Verdict"),
}


def record(seed, snapshot_every):
    """A faulty run, with a snapshot every so many events."""
    random = Random(seed)
    spec = {"claimedWhen": "Ready"} if seed % 3 == 0 else {}
    world = random_world(random, tap=seed % 2 == 0, minReplicaCount=seed % 2, **spec)
    encoder = LogEncoder(world.controller.engine.store, version("jobtide"), [])
    lines, events = encoder.start(START), []

    def on_step(event, output):
        events.append(event)
        lines.extend(encoder.step(event, output.decisions))
        if len(events) % snapshot_every == 0:
            lines.extend(encoder.start(event.time))

    world.on_step = on_step
    world.agenda.after(20, lambda: world.publish(poison=world.kubelet.model.ack == "early"))
    run_arrivals(world, random_arrivals(random))
    return b"\n".join(lines) + b"\n", world


def logged_classes():
    return TypeAdapter(reduce(or_, REDUCERS, KnownFacts)).json_schema()["$defs"]


@pytest.fixture(scope="module")
def recorded():
    return record(0, 10**9)[0]


@pytest.fixture
def saved(tmp_path):
    def save(data):
        (tmp_path / "run.jsonl").write_bytes(data)
        return tmp_path / "run.jsonl"

    return save


@pytest.mark.parametrize("seed", range(8))
def test_a_snapshot_at_any_moment_is_complete(seed, saved):
    data, world = record(seed, snapshot_every=23)
    result = replay(saved(data), stages=[])
    assert (result.differences, result.warnings) == ([], [])
    assert [each.data for each in result.decisions] == [each.data for each in world.decisions]


def test_a_large_snapshot_comes_in_parts(monkeypatch):
    store = record(1, 10**9)[1].controller.engine.store
    monkeypatch.setattr(log_format, "_SNAPSHOT_PART_CHARS", 500)
    lines = LogEncoder(store, "0", []).start(START)
    assert len(lines) > 5 and list(read_log(lines, "0")) == [(len(lines), Segment(store, "0", (), False))]


def test_the_version_1_log_opens_whole():
    lines = [orjson.loads(line) for line in VERSION_1.read_bytes().splitlines()]
    items = [item for _, item in read_log(VERSION_1.read_bytes().splitlines(), "")]
    assert len(items) == sum(each["type"] != "dev.jobtide.log.start" for each in lines)
    assert any(item.store.scaled_jobs for item in items if isinstance(item, Segment))
    assert "jobs.create" in {each.type for each in replay(VERSION_1, stages=[]).decisions}


def test_every_event_and_record_of_version_1_can_still_be_read():
    """`log-v1-fields.json` lists the fields of each. None may go, and a new one needs a default."""
    released = orjson.loads((VERSION_1.parent / "log-v1-fields.json").read_bytes())
    assert set(released["types"]) <= set(log_format.LOGGED_TYPES.values())
    current = logged_classes()
    assert set(released["classes"]) - set(current) <= PRIVATE_IN_VERSION_1
    for name in set(released["classes"]) - PRIVATE_IN_VERSION_1:
        fields = released["classes"][name]
        assert set(fields) <= set(current[name]["properties"]), name
        assert set(current[name].get("required", ())) <= set(fields), name


@pytest.mark.parametrize(
    "alter",
    [
        lambda line: line.replace(b'"MessagesWaiting"', b'"BelowMinimum"'),
        lambda line: line.replace(b'"jobs":["', b'"jobs":["x'),
        lambda line: line.replace(b'"sequence":', b'"sequence":1'),
        lambda line: b"",
        lambda line: line * 2,
    ],
    ids=["reason", "job", "sequence", "dropped", "doubled"],
)
def test_check_fails_when_one_decision_is_altered(alter, recorded, saved):
    line = [each for each in recorded.splitlines(keepends=True) if b"jobs.create" in each][2]
    result = jobtide("replay", saved(recorded.replace(line, alter(line))), "--check")
    assert result.returncode == 1 and orjson.loads(line)["id"] in result.stderr


def test_no_text_of_a_log_steers_the_terminal(recorded, saved):
    result = jobtide("replay", saved(recorded.replace(b'"release":"', b'"release":"\\u001b]0;x\\u0007\\n')))
    (warning,) = result.stderr.splitlines()
    assert "recorded by jobtide" in warning and warning.isprintable()


def test_a_log_as_an_editor_saves_it(recorded, saved):
    clean = replay(saved(recorded))
    assert replay(saved(b"\xef\xbb\xbf" + recorded.replace(b"\n", b"\r\n\r\n").rstrip())) == clean


def test_a_last_line_that_is_cut_short_is_reported_and_the_rest_is_read(recorded, saved):
    cut = recorded[: recorded.rindex(b'"sequence"')]
    result = jobtide("replay", saved(cut), "--check", "-o", "json")
    assert result.returncode == 0 and f"line {len(cut.splitlines())} is cut short" in result.stderr
    assert len(result.stdout.splitlines()) >= recorded.count(b'"sequence":') // 2


@pytest.mark.parametrize("cut", ["in the first line", "before a decision"])
def test_other_crashes_are_reported_and_the_next_run_is_read(cut, recorded, saved):
    before_decision = recorded.rindex(b"\n", 0, recorded.index(b'"sequence":1,'))
    crashed = recorded[: 20 if cut == "in the first line" else before_decision].replace(
        b"simulated1", b"earlier"
    )
    result = replay(saved(crashed + b"\n" + recorded))
    assert (result.differences, len(result.warnings)) == ([], 1)
    assert result.decisions[-1] == replay(saved(recorded)).decisions[-1]


def test_an_event_at_the_size_limit_can_be_read_back():
    report = PodReported(START, START, "ns", "pod", "u", "job", "Running", conditions=("\x01" * 255,) * 64)
    encoder = LogEncoder(Store(), "0", [])
    lines = encoder.start(START) + encoder.step(report, [])
    assert len(lines[-1]) > EVENT_BYTES_MAX and list(read_log(lines, "0"))[-1][1].uid == "u"


@pytest.mark.parametrize(
    ("alter", "cause"),
    [
        (lambda log: log.replace(b'"formatVersion":2', b'"formatVersion":3'), "line 1: .* format version 3"),
        (lambda log: b"", "it is empty"),
        (lambda log: b"\x00\xff" * 100, "line 1: not a jobtide log"),
        (lambda log: log.split(b"\n", 2)[2], "line 1: not a jobtide log"),
        (lambda log: log.replace(b"engine.listed", b'"', 1), r"line \d+: not JSON"),
        (lambda log: log.replace(b"engine.listed", b"engine.other"), "unknown type 'engine.other'"),
        (lambda log: log.replace(b'"kind":"jobs"', b'"kind":7'), r"line \d+: engine.listed: data.kind"),
        (lambda log: log + b"[" * 10_000_000, "longer than 8 MiB"),
    ],
)
def test_what_cannot_be_read_is_named(alter, cause, recorded, saved):
    with pytest.raises(InputError, match=f"run.jsonl: .*{cause}"):
        replay(saved(alter(recorded)))
