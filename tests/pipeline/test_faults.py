"""An exception in one ScaledJob's turn."""

import sys
from importlib.metadata import version

import pytest

from jobtide import Scenario
from jobtide.controller.driver import log_fault
from jobtide.pipeline.codec.log import LogEncoder
from jobtide.pipeline.events.cluster import ScaledJobDeleted
from jobtide.strategies.jobs import job_stages
from jobtide.strategies.jobs.act.create import create_jobs
from jobtide.tools.replay import replay
from jobtide.tools.simulator.workers import WorkerModel
from jobtide.tools.simulator.world import World, scaled_job

WORKER = WorkerModel(pull_s=1, work_s=20)


def raising(at):
    """The stages, with one that fails once for the first ScaledJob, when its third message waits."""
    failed = []

    def fail(turn):
        if turn.name == "worker" and turn.waiting == 1 and turn.started >= 2 and not failed:
            failed.append(turn.now)
            raise KeyError("hunter2")

    def pick(state):
        stages = list(job_stages()(state))
        if create_jobs in stages:
            stages.insert({"first": 0, "after a create": stages.index(create_jobs) + 1}[at], fail)
        return stages

    return pick


def ready(cluster):
    return cluster.manifest["status"]["conditions"][0]


@pytest.mark.parametrize(("at", "made"), [("first", 2), ("after a create", 3)])
def test_it_stops_that_scaled_job_alone_until_a_restart(at, made, caplog):
    world = World(scaled_job(successfulJobsHistoryLimit=0), WORKER, stages=raising(at))
    neighbour = world.add(scaled_job() | {"metadata": {"name": "other", "uid": "other"}}, WORKER)
    world.controller.engine.on_fault = log_fault
    for count in (2, 1, 1):
        for _ in range(count):
            world.publish()
            neighbour.publish()
        world.agenda.run_for(5)
    world.agenda.run_for(60)

    assert (world.cluster.created, len(world.cluster.jobs)) == (made, made)
    assert (neighbour.cluster.created, ready(neighbour.cluster)["status"]) == (4, "True")
    condition = ready(world.cluster)
    assert (condition["status"], condition["reason"]) == ("False", "InternalError")
    assert "KeyError" in condition["message"] and "hunter2" not in str(world.cluster.manifest)
    assert world.cluster.manifest["status"]["waiting"] == 4 - made
    (record,) = caplog.records
    assert record.fields["scaledJob"] == "worker" and "in fail" in caplog.text

    world.controller.kill()
    world.start_controller()
    world.agenda.run_for(60)
    assert (world.cluster.created, ready(world.cluster)["status"]) == (4, "True")
    assert all(message.done for message in world.messages)


def test_one_that_fails_at_once_keeps_the_ledger_that_it_found():
    ledger = {"sequence": 9, "unclaimed": "3-5,9", "bootSeconds": 2.0, "template": "t"}
    world = World(scaled_job() | {"status": {"ledger": ledger}}, stages=job_stages([lambda turn: 1 / 0]))
    world.controller.engine.on_fault = log_fault
    world.agenda.run_for(5)
    assert ready(world.cluster)["reason"] == "InternalError"
    assert world.cluster.manifest["status"]["ledger"] == ledger


def failing_dispatch(state):
    def fail(turn):
        if turn.name == "worker" and turn.state.record and turn.started >= 2:
            raise KeyError

    return [*job_stages()(state), *([] if state.fault else [fail])]


def test_a_stopped_scaled_job_lets_its_payloads_go_when_it_is_deleted():
    world = World(scaled_job(dispatch={}), WORKER, stages=failing_dispatch)
    world.controller.engine.on_fault = log_fault
    for _ in range(3):
        world.publish()
    world.agenda.run_for(60)
    assert [job.record.holds_payload for job in world.cluster.jobs.values()] == [True] * 3

    world.controller.emit(ScaledJobDeleted(world.agenda.now, world.cluster.scaled_job.uid))
    for job in list(world.cluster.jobs.values()):
        world.cluster.delete_job(job)
    world.agenda.run_for(120)
    assert (world.cluster.jobs, world.dispatcher.secrets) == ({}, {})


def test_its_log_replays_to_the_end(tmp_path, monkeypatch):
    world = World(scaled_job(dispatch={}), WORKER, stages=failing_dispatch)
    neighbour = world.add(scaled_job() | {"metadata": {"name": "other", "uid": "other"}}, WORKER)
    world.controller.engine.on_fault = log_fault
    encoder = LogEncoder(world.controller.engine.store, version("jobtide"), [])
    lines = encoder.start(world.agenda.now)
    world.on_step = lambda event, output: lines.extend(encoder.step(event, output.decisions))
    for workload in (world, world, neighbour):
        workload.publish()
        world.agenda.run_for(5)
    (tmp_path / "log").write_bytes(b"\n".join(lines))

    monkeypatch.setattr(sys.modules["jobtide.tools.replay"], "job_stages", lambda custom: failing_dispatch)
    result = replay(tmp_path / "log")
    assert (result.differences, result.decisions[-1].subject) == ([], "default/other")
    assert ["KeyError, and stops default/worker" in each for each in result.warnings] == [True]


def test_offline_it_is_raised():
    with pytest.raises(ZeroDivisionError):
        Scenario(stages=[lambda turn: 1 / 0])
