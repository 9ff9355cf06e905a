import json
import re
from dataclasses import replace
from random import Random

import pytest

from jobtide import InputError
from jobtide.connectors.trigger_types import read_scaled_job
from jobtide.pipeline.codec.log import LogEncoder
from jobtide.pipeline.events.cluster import ScaledJobChanged
from jobtide.pipeline.events.reports import DepthReported
from jobtide.pipeline.store.store import Store
from jobtide.tools.manifests.scaled_jobs import load_scaled_job, offline
from jobtide.tools.simulator.assertions import Assertion
from jobtide.tools.simulator.compare import Experiment, run_all
from jobtide.tools.simulator.from_log import read_recorded
from jobtide.tools.simulator.run import Arrival
from jobtide.tools.simulator.trace import read_trace
from jobtide.tools.simulator.workers import WorkerModel
from jobtide.tools.simulator.world import scaled_job
from tests.commands import ROOT, jobtide, unpack_wheel

TRACES = ROOT.parent / "shared" / "data" / "traces"
WORKER = ("--pull", "2s", "--boot", "3", "--work", "1m")


@pytest.fixture
def trace(tmp_path):
    def write(text, name="trace.csv"):
        (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        return str(tmp_path / name)

    return write


@pytest.fixture
def burst(trace):
    return trace("time\n" + "0\n" * 12 + "20\n" * 3, "<b>burst.csv")


def simulate(*arguments, **env):
    result = jobtide("simulate", "-o", "json", *arguments, **env)
    assert result.returncode == 0, result.stderr
    return {each["name"]: each for each in json.loads(result.stdout)["strategies"]}


@pytest.mark.parametrize(
    "text",
    [
        "time,duration\n10,5\n11.5,\n",
        "date,time,duration\n2024-01-01,23:59:59,5\n2024-01-02,00:00:00.5,\n",
        "time,duration\n14 Mar 2024 10:00:00,5\n14 Mar 2024 10:00:01.5,\n",
        'time,duration\n"Mar 14, 2024 1:00:00 PM",5\n"Thu, 14 Mar 2024 14:00:01.5 +0100",\n',
        "time,duration\n2024/03/04 23:59:59 UTC,5\n2024/03/05 00:00:00.5 UTC,\n",
        "time_s,duration\n46095,5\n46096.5,NaN\n",
        "\ufeffDuration;Arrival Time\r\n5s;10\r\n\r\n;11.5",
        "An export of all the jobs\n\nid\tTIMESTAMP\twork_ms\n2\t2023-11-16 18:17:05.4799600\t\n"
        "1\t2023-11-16 18:17:03.9799600\t5000\n",
        '"time_ms", "service_time"\n1700000000000, 5\n1700000001500\n',
        "# a comment\ncreatedAt,duration\n2026-01-01T01:00:00+01:00,5\n2026-01-01T00:00:01.5Z,\n",
        "id,time,duration\n1,10,5\n2,11.5,\nTotal,21.5,5\n",
        "time;duration\n10.000;5\n11.500;\n",
        "time,work_id,processing_milliseconds\n10,7,5000\n11.5,8,\n",
        "time,duration\n10:00:00,5\n10:00:01.500,\n",
    ],
)
def test_a_trace_as_people_save_it(text, trace):
    assert read_trace(trace(text)) == [Arrival(0, 5), Arrival(1.5)]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "no header"),
        ("1\n2\n", "no header"),
        ("time\n", "no row"),
        ("time\n1\nsoon\n", "line 3: time is 'soon'"),
        ("time\nnan\n", "line 2"),
        ("time\n01/02/2024 10:00\n", "line 2"),
        ("time\n14 Mar 2024 10:00 XST\n", "line 2"),
        ("time\nMonday\n", "line 2"),
        ("time\n1,5\n", "line 2: .* point"),
        ("time;id\n12,5;1\n", "line 2: .* point"),
        ("time;duration\n1;40\n2;1.200\n", "line 3: duration is '1.200', which may be 1200"),
        ("time,duration\n1,-3\n", "line 2: duration"),
        ("start_time,end_time\n1,2\n", "both start_time and end_time"),
        ("time\n46095.41\n46095.42\n", "call it time_days or time_s"),
        ("time\n23:59:59\n00:00:01\n", "line 3: .* midnight"),
        ("time\n0\n1e12\n", "spans more than 31 days"),
        ("time\n1\n".encode("utf-16"), "not UTF-8"),
        ("time\n" + "1" * 2**21, "has a line of more than"),
    ],
    ids=lambda value: repr(value)[:30],
)
def test_a_trace_that_cannot_be_read(text, cause, trace):
    with pytest.raises(InputError, match=f"trace.csv: .*{cause}"):
        read_trace(trace(text))


def test_columns_can_be_named(trace):
    path = trace("start_time,end_time,took\n1,9,2\n4,9,3\n")
    assert read_trace(path, "START_TIME", "took") == [Arrival(0, 2), Arrival(3, 3)]


def test_every_strategy_and_the_page(burst, tmp_path):
    page = tmp_path / "page.html"
    results = simulate("--trace", burst, *WORKER, "--html", page)

    assert list(results) == ["exact", "default", "custom", "accurate", "eager"]
    exact = results["exact"]
    assert (exact["messages"], exact["jobs"], exact["idleJobSeconds"]) == (15, 15, 0)
    assert exact["waitSeconds"]["p99"] == pytest.approx(5, abs=0.05)
    # The first poll after the burst comes 29 s later.
    assert results["accurate"]["waitSeconds"]["p50"] == pytest.approx(29 + 5, abs=0.1)
    html = page.read_text()
    assert html.count('<path class="line') == 15 and "&lt;b&gt;burst" in html and "<b>" not in html
    assert not re.search(r"https?:|<script|src=|href=", html)


def test_a_spec_runs_under_its_own_strategy(burst, tmp_path):
    manifest = scaled_job(pollingInterval=10) | {"apiVersion": "keda.sh/v1alpha1", "kind": "ScaledJob"}
    metadata = {"queueName": "work", "queueLength": 3}
    manifest["spec"]["triggers"] = [
        {"type": "rabbitmq", "metadata": metadata, "authenticationRef": {"name": "a"}}
    ]
    (tmp_path / "spec.json").write_text(json.dumps(manifest))

    results = simulate("--trace", burst, *WORKER, "-f", tmp_path / "spec.json", "--max", "2")

    assert {name: (each["jobs"], each["peakJobs"]) for name, each in results.items()} == {"default": (5, 2)}


def test_a_recorded_log_gives_its_arrivals_and_its_spec(tmp_path):
    jobtide("demo", "--record", tmp_path / "demo.jsonl")
    worker = ("--pull", "10", "--boot", "25", "--work", "120", "--strategy", "exact")
    exact = simulate("--log", tmp_path / "demo.jsonl", *worker)["exact"]
    assert (exact["messages"], exact["jobs"], exact["peakJobs"]) == (50, 50, 40)


def test_a_log_gives_the_mode_of_its_minimum_and_the_value_of_its_queue(tmp_path):
    cron = {"timezone": "UTC", "start": "0 8 * * *", "end": "0 9 * * *", "desiredReplicas": 1}
    queue = {"type": "event", "metadata": {"queue": "work", "value": 5}}
    spec = {"minReplicaMode": "buffer", "triggers": [{"type": "cron", "metadata": cron}, queue]}
    store = Store(unlisted=[])
    encoder, record = LogEncoder(store, "test", []), read_scaled_job(offline(scaled_job(**spec)))[0]
    lines = encoder.start(0.0) + encoder.step(ScaledJobChanged(1.0, record), [])
    lines += encoder.step(DepthReported(2.0, 2.0, "default", "work", 2), [])
    (tmp_path / "run.jsonl").write_bytes(b"\n".join(lines))

    manifest, arrivals = read_recorded(str(tmp_path / "run.jsonl"), None)

    rules = read_scaled_job(offline(manifest))[0].rules
    assert (rules.buffer, rules.capacity, len(arrivals)) == (True, 5, 2)


def test_namesakes_are_told_apart_by_their_namespace(tmp_path, caplog):
    path = tmp_path / "all.json"
    items = [
        scaled_job(maxReplicaCount=most)
        | {"kind": "ScaledJob", "metadata": {"name": "a", "namespace": space}}
        for space, most in (("test", 1), ("live", 2))
    ]
    path.write_text(json.dumps({"kind": "List", "items": items}))
    assert load_scaled_job(str(path), "test/a")["spec"]["maxReplicaCount"] == 1
    assert not caplog.text
    assert [load_scaled_job(str(path), name)["spec"]["maxReplicaCount"] for name in (None, "a")] == [2, 2]
    assert "taking live/a, the last of 2" in caplog.text


def test_a_paused_spec_is_simulated_as_it_would_run():
    paused = {"name": "taken-over", "annotations": {"autoscaling.keda.sh/paused": "true"}}
    experiment = Experiment(offline(scaled_job() | {"metadata": paused}), [Arrival(0)], WorkerModel())
    assert experiment.run("exact").jobs == 1


def test_assertions_decide_the_exit_code(burst):
    holds = ("--assert", "waitSeconds.p99 <= 6s", "--assert", "jobs==100%")
    assert list(simulate("--trace", burst, *WORKER, "--strategy", "exact", *holds)) == ["exact"]
    failed = jobtide("simulate", "--trace", burst, *WORKER, *holds, "--assert", "default.p99 < 6")
    assert failed.returncode == 1 and re.fullmatch(
        r"jobtide: default.p99 < 6 fails: .* it is [\d.]+\n", failed.stderr
    )


@pytest.mark.parametrize("text", ["jobs", "cost < 1", "jobs < 1s", "p99 < 1%", "best.jobs < 1", "jobs < nan"])
def test_an_assertion_that_cannot_be_read(text):
    with pytest.raises(ValueError):
        Assertion.parse(text)


def test_no_wait_passes_while_messages_are_never_taken():
    manifest = offline(scaled_job())
    manifest["spec"]["triggers"][0]["metadata"]["activationValue"] = 5
    figures = Experiment(manifest, [Arrival(0)], WorkerModel()).run("exact").figures()
    assert "never taken" in Assertion.parse("p99 < 1h").failure({"exact": figures})


def test_an_installed_stage_takes_part(burst, tmp_path):
    site = unpack_wheel(ROOT / "examples" / "ramp", tmp_path)
    exact = simulate("--trace", burst, *WORKER, "--strategy", "exact", PYTHONPATH=str(site))["exact"]
    assert (exact["jobs"], round(exact["waitSeconds"]["max"])) == (15, 2 * 10 + 5)


@pytest.mark.skipif(not TRACES.is_dir(), reason=f"put the Azure LLM inference traces of 2023 in {TRACES}")
def test_the_public_traces():
    assert len(read_trace(str(TRACES / "AzureLLMInferenceTrace_conv.csv"))) == 19_366
    worker = ("--pull", "20s", "--boot", "15s", "--work", "90s", "--max", "5000", "--strategy", "exact")
    exact = simulate("--trace", TRACES / "AzureLLMInferenceTrace_code.csv", *worker)["exact"]
    assert (exact["messages"], exact["stranded"]) == (8819, 0)
    assert exact["jobs"] <= 1.01 * 8819 and exact["waitSeconds"]["p99"] <= 37


@pytest.mark.parametrize("strategy", ["default", "accurate"])
def test_idle_time_is_passed_over_and_changes_no_wait(strategy):
    arrivals = [Arrival(at_s) for at_s in (0, 1007, 1100, 1229.5, 9000, 9001, 20_000)]
    experiment = Experiment(offline(scaled_job()), arrivals, WorkerModel(10, 5, 60, patience_s=30))
    quick, every_poll = (
        experiment.run(strategy),
        replace(experiment, stages=[lambda turn: None]).run(strategy),
    )
    assert (quick.waits, quick.figures()) == (every_poll.waits, every_poll.figures())
    month = replace(experiment, arrivals=[Arrival(0), Arrival(30 * 86400)]).run(strategy)
    assert (month.jobs, len(month.waits)) == (2, 2)
    assert len(month.samples) < 1000


@pytest.mark.parametrize("seed", range(8))
def test_no_shortcut_changes_a_figure(seed):
    random = Random(seed)
    spec = {"maxReplicaCount": random.choice([10, 100]), "minReplicaCount": random.choice([0, 2])}
    manifest = offline(scaled_job(**spec))
    manifest["spec"]["triggers"][0]["metadata"]["value"] = random.choice([1, 1, 3])
    arrivals = [Arrival(round(random.uniform(0, 300), 2)) for _ in range(60)]
    worker = WorkerModel(random.choice([7, 41]), 5, 50, jitter=seed % 2 / 5, patience_s=31)
    experiment = Experiment(manifest, arrivals, worker, tap=seed % 3 > 0)
    names = ("exact", "dispatch", "default", "custom", "accurate", "eager")
    quick, whole = (
        run_all([(each, name) for name in names], print)
        for each in (experiment, replace(experiment, stages=[lambda turn: None]))
    )
    for one, other in zip(quick, whole, strict=True):
        assert one.figures() | {"waitSeconds": 0} == other.figures() | {"waitSeconds": 0}
        # A poll comes up to a round trip sooner where a probe happens to be under way.
        assert dict(one.waits) == pytest.approx(dict(other.waits), abs=0.002)
