"""Dispatch as its users see it: failures, retries and order, with simulated pods."""

from dataclasses import replace

import pytest

from jobtide.tools.simulator.workers import WorkerModel
from jobtide.tools.simulator.world import scaled_job
from tests.faulty.pods import Behaviour
from tests.faulty.world import Scenario, World

TEMPLATE = scaled_job()["spec"]["jobTargetRef"]
MENDED = TEMPLATE | {"ttlSecondsAfterFinished": 3600}


def flowing(work_s=1.0, **spec):
    world = World(scaled_job(**{"dispatch": {}} | spec), WorkerModel(pull_s=0.5, work_s=work_s))
    world.agenda.run_for(1)
    return world


def ready(world):
    return world.cluster.manifest["status"]["conditions"][0]


def announced(world, type):
    return [each for each in world.decisions if each.type == type]


def test_a_bad_release_stops_dispatch_and_an_edit_resumes_it():
    world = flowing(maxReplicaCount=3)
    world.cluster.behaviour = Behaviour(crash_s=0.1)
    for _ in range(40):
        world.publish()
    world.agenda.run_for(25)
    burnt = len(world.dispatcher.dead_letters)
    assert 3 <= burnt <= 10
    assert (ready(world)["reason"], "exited with code 1" in ready(world)["message"]) == ("JobsFailing", True)
    status = world.cluster.manifest["status"]
    assert (status["activity"], status["failed"], status["dispatch"]["deadLettered"]) == (
        "BackingOff",
        burnt,
        burnt,
    )
    assert world.cluster.jobs[status["failingJob"]].pod.exit_code == 1

    world.controller.kill()
    world.start_controller()
    world.agenda.run_for(1)
    assert world.cluster.created <= burnt + 2

    world.cluster.behaviour = Behaviour()
    world.cluster.edit({"jobTargetRef": MENDED}, {})
    world.agenda.run_for(0.1)
    assert world.cluster.unfinished == 3
    world.agenda.run_for(40)
    tally = world.cluster.manifest["status"]["dispatch"]
    assert (tally["succeeded"] + tally["deadLettered"], ready(world)["status"]) == (40, "True")


def test_one_failure_on_a_quiet_queue_is_told_until_work_succeeds():
    world, reasons = flowing(), []
    for crash_s in (0.1, None):
        world.cluster.behaviour = Behaviour(crash_s=crash_s)
        world.publish()
        world.agenda.run_for(15)
        reasons.append(ready(world)["reason"])
    assert reasons == ["JobsFailing", "Ready"]


def test_a_long_outage_costs_few_messages():
    world = flowing(maxReplicaCount=3)
    world.cluster.behaviour = Behaviour(crash_s=0.1)
    for _ in range(500):
        world.publish()
    world.agenda.run_for(3600)
    assert len(world.dispatcher.dead_letters) <= 45


@pytest.mark.parametrize("stuck", ["ErrImagePull", "CreateContainerConfigError"])
def test_jobs_that_cannot_start_run_on_the_mended_template(stuck):
    world = flowing(maxReplicaCount=3)
    world.cluster.behaviour = Behaviour(stuck=stuck)
    for _ in range(10):
        world.publish()
    world.agenda.run_for(60)
    assert (world.cluster.created, ready(world)["status"]) == (3, "False")
    world.cluster.behaviour = Behaviour()
    world.cluster.edit({"jobTargetRef": MENDED}, {})
    world.agenda.run_for(15)
    assert (sum(each.done for each in world.messages), world.dispatcher.dead_letters) == (10, [])
    assert (world.cluster.most_unfinished, ready(world)["status"]) == (3, "True")


@pytest.mark.parametrize("work_s", [1, 600])
def test_scattered_bad_messages_do_not_stop_the_flow(work_s):
    def finish_s(bad):
        world = flowing(work_s, maxReplicaCount=10)
        for number in range(100):
            world.publish(poison=number in bad, work_s=0.1 if number in bad else None)
        began = world.agenda.now
        while not all(each.done for each in world.messages):
            world.agenda.run_for(1)
        assert len(world.dispatcher.dead_letters) == len(bad)
        return world.agenda.now - began

    assert finish_s(range(0, 100, 3)) <= finish_s(())


def test_a_run_of_bad_messages_does_not_stop_it_for_long():
    world = flowing(maxReplicaCount=3)
    for number in range(20):
        world.publish(poison=number < 10)
    world.agenda.run_for(60)
    assert (len(world.dispatcher.dead_letters), world.cluster.unfinished) == (10, 3)


def test_the_delay_doubles_takes_no_slot_and_outlasts_a_restart():
    s = Scenario(dispatch={"retry": {"attempts": 4, "delay": "10s", "maxDelay": "25s"}}, maxReplicaCount=1)
    s.publish()
    for job, delay_s in ((1, 10), (3, 20), (5, 25)):
        s.fail(job)
        s.wait(1)
        s.publish()
        s.succeed(job + 1)
        s.restart()
        s.wait(delay_s - 2)
        assert (s.created, s.status["activity"]) == (job + 1, "AwaitingRetry")
        s.wait(3)
        assert s.job(job + 2).record.message.attempt == job // 2 + 2
    s.fail(7)
    [letter] = [each for each in s.wait(3) if each.type == "message.dead-letter"]
    assert (letter.data["inputs"]["attempts"], letter.data["inputs"]["exit-code"]) == ("4", "1")
    assert (s.dead_letters, s.status["dispatch"]["retried"], s.status["failed"]) == (1, 3, 4)


def test_an_eviction_uses_up_no_attempt():
    s = Scenario(dispatch={})
    s.publish()
    s.job(1).behaviour = replace(s.job(1).behaviour, restarts=True)  # so its Job counts the eviction
    s.fail(1, evicted=True)
    s.wait(2)
    assert (s.job(2).record.message.attempt, s.dead_letters, s.status["conditions"][0]["status"]) == (
        1,
        0,
        "True",
    )


def test_the_first_of_each_key_start_together():
    s = Scenario(dispatch={"orderBy": "key"}, maxReplicaCount=3)
    for key in "abc":
        s.publish(4, key=key)
    s.wait(1)
    assert [s.job(number).record.message.order for number in (1, 2, 3)] == ["a", "b", "c"]
    s.restart()
    s.succeed(2)
    s.wait(2)
    assert (s.created, s.job(4).record.message.order, s.job(4).record.message.place) == (4, "b", 1)


def test_what_is_held_for_a_key_is_bounded():
    s = Scenario(dispatch={"orderBy": "key"})
    s.publish(150, key="a")
    s.wait(5)
    assert (s.status["dispatch"]["awaitingOrder"], s.status["waiting"], s.status["activity"]) == (
        100,
        49,
        "KeyBusy",
    )


def test_the_times_run_from_the_publishing():
    world = flowing(10, maxReplicaCount=1)
    for _ in range(2):
        world.publish()
    world.agenda.run_for(30)
    tally = world.cluster.manifest["status"]["dispatch"]
    assert (tally["startSecondsP95"], tally["finishSecondsP95"]) == pytest.approx((12, 23), abs=0.2)


def test_the_work_deadline_runs_from_the_start_of_the_pod():
    s = Scenario(dispatch={}, workDeadline="1m")
    s.publish()
    s.wait(30)
    assert s.job(1).deadline_s is None
    s.start(1)
    assert s.job(1).deadline_s == 91
