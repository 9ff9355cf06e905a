"""The benchmark at its smallest, so that it doesn't rot."""

from contextlib import nullcontext
from functools import partial

import orjson
import pytest
from click.testing import CliRunner

import bench
from bench import idle
from bench.__main__ import main
from bench.against import compare
from bench.feeds import KAFKA
from bench.figures import Figure, percentile
from bench.parts import PARTS, Part
from bench.report import Result
from bench.rig import NAMESPACE_LABEL, running_rig
from bench.stand import Stand


async def test_the_parts_measure_on_real_servers(cluster, rabbitmq, kafka, api, monkeypatch):
    stand = Stand(quick=True)
    stand.cluster, stand.rabbitmq, stand.kafka = cluster, rabbitmq, kafka
    parts = PARTS | {"idle": Part(partial(idle.measure, sources=[KAFKA]), "")}
    alone = [Result(name) for name in ("soak", "relay", "hand-over")]
    names = ("idle", "latency", "burst", "dispatch", "flood", "inspection", "tail", "redrive")
    results = [*alone, *map(Result, names)]
    try:
        for result in alone:
            await parts[result.part].run(stand, result)
        async with running_rig(stand) as rig:  # One for the rest, since starting it is most of their cost.
            for result in results[len(alone) :]:
                module = getattr(bench, result.part, bench.operating)
                monkeypatch.setattr(module, "running_rig", lambda stand: nullcontext(rig))
                await parts[result.part].run(stand, result)
    finally:
        for each in (await api.get("/api/v1/namespaces", labelSelector=NAMESPACE_LABEL))["items"]:
            name = each["metadata"]["name"]
            await api.delete(f"/api/v1/namespaces/{name}")
            await api.delete(f"/apis/jobtide.dev/v1alpha1/namespaces/{name}/scaledjobs")
            await api.delete(f"/apis/batch/v1/namespaces/{name}/jobs", propagationPolicy="Background")
            await api.delete(f"/api/v1/namespaces/{name}/pods", gracePeriodSeconds=0)
    assert [len(each.figures) for each in results] == [3, 1, 1, 4, 9, 3, 5, 4, 2, 1, 2]
    assert [it.name for each in results for it in each.figures if it.floor == 0] == []


def test_the_parts_that_need_no_server(tmp_path):
    names = ["engine", "replay", "plan", "manifests", "simulate", "scenario", "start", "predicates"]
    run = CliRunner().invoke(main, [*names, "--quick", "--json", str(tmp_path / "out.json")])
    assert run.exit_code == 0, run.output
    assert "6 freed" in run.stdout
    parts = orjson.loads((tmp_path / "out.json").read_bytes())["parts"]
    assert [each["part"] for each in parts if each["figures"]] == names


def test_a_part_runs_on_the_other_commits_code(tmp_path):
    (tmp_path / "jobtide").mkdir()
    (tmp_path / "jobtide" / "__init__.py").write_text("raise SystemExit('the other commit')")
    stand = Stand(quick=True)
    with stand.cleanup, pytest.raises(AssertionError, match="the other commit"):
        compare(Result("scenario"), tmp_path, stand)


@pytest.mark.parametrize(
    ("error", "told", "ran"),
    [
        (OSError("no broker"), "failed with OSError: no broker", ["plan", "latency", "burst"]),
        (KeyboardInterrupt(), "interrupted", ["plan", "latency"]),
    ],
)
def test_figures_survive_a_part_that_ends_badly(monkeypatch, tmp_path, error, told, ran):
    def measure(stand, error=None):
        yield Figure("Time", 15, "ms", 10, "bare", ratio_at_most=2)
        if error:
            raise error

    for name in ("plan", "latency", "burst"):
        monkeypatch.setitem(
            PARTS, name, Part(partial(measure, error=error if name == "latency" else None), "")
        )
    run = CliRunner().invoke(main, ["burst", "latency", "plan", "--markdown", "--json", str(tmp_path / "o")])
    assert run.exit_code == 1
    assert "| latency | Time | 15 ms | 10 ms (bare) | 1.50 | ratio ≤ 2: met |  |" in run.stdout
    parts = orjson.loads((tmp_path / "o").read_bytes())["parts"]
    assert [(each["part"], each["figures"][0]["ratio"]) for each in parts] == [(name, 1.5) for name in ran]
    assert parts[1]["error"] == told


@pytest.mark.parametrize(
    ("target", "exit_code"),
    [({}, 0), ({"at_most": 3}, 0), ({"at_most": 2}, 1), ({"at_least": 4}, 1), ({"ratio_at_most": 1.4}, 1)],
)
def test_a_missed_target_fails_the_run(monkeypatch, target, exit_code):
    monkeypatch.setitem(PARTS, "plan", Part(lambda stand: [Figure("Time", 3, "s", 2, **target)], ""))
    run = CliRunner().invoke(main, ["plan"])
    assert (run.exit_code, "MISSED" in run.stdout) == (exit_code, bool(exit_code))


def test_a_percentile_is_one_of_the_samples():
    assert [percentile(range(300, 0, -1), percent) for percent in (50, 99, 100)] == [150, 297, 300]
