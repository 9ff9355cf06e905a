"""`targetWait` and warm dispatch, with simulated pods: a 20 s pull, a 15 s boot and 90 s of work."""

import math
import random

import pytest

from jobtide.pipeline.records.problem import Problem
from jobtide.strategies.jobs.warm.pool import Pool
from jobtide.tools.simulator.run import Arrival, run_arrivals
from jobtide.tools.simulator.workers import WorkerModel
from jobtide.tools.simulator.world import scaled_job
from tests.faulty.pods import Behaviour
from tests.faulty.world import Scenario, World
from tests.pipeline.snapshots import through_snapshot

WORKER = WorkerModel(20, 15, 90, patience_s=30)
MODES = pytest.mark.parametrize("mode", [{}, {"dispatch": {}}], ids=["exact", "dispatch"])


def aimed(worker=WORKER, tap=True, **spec):
    return World(scaled_job(**{"targetWait": "5s", "maxReplicaCount": 1000} | spec), worker, tap=tap)


def poisson(per_s, span_s, seed=1):
    """`per_s` is a function of the time, and at most 4."""
    draw, time_s, arrivals = random.Random(seed), 1.0, []
    while (time_s := time_s + draw.expovariate(4)) < span_s:
        arrivals += [Arrival(time_s)] * (draw.random() < per_s(time_s) / 4)
    return arrivals


def stream(world, seconds, per_s=1):
    for _ in range(seconds * per_s):
        world.agenda.run_for(1 / per_s)
        world.publish()


def warm(world):
    return world.cluster.manifest["status"]["warm"]


@MODES
def test_a_rise_and_fall_meets_the_target(mode):
    arrivals = poisson(lambda time_s: 0.1 + math.sin(math.pi * time_s / 2400) ** 2, 2400)
    summary = run_arrivals(aimed(**mode), arrivals)
    assert summary.wait_s(0.95) <= 5
    assert summary.pod_s <= 1.25 * 125 * len(arrivals)


@MODES
def test_the_pool_goes_when_the_traffic_does_and_nothing_is_alarmed(mode):
    world = aimed(minReplicaCount=1, **mode)
    stream(world, 200)
    assert warm(world)["startSeconds"] == pytest.approx(35, abs=0.5)
    assert 32 <= warm(world)["size"] <= 45
    assert through_snapshot(world.controller.engine.store) == world.controller.engine.store
    world.agenda.run_for(200)
    assert (warm(world)["size"], world.cluster.unfinished, world.kubelet.killed_at_work) == (0, 1, [])
    assert all(each.done for each in world.messages)
    assert [each.data["reason"] for each in world.decisions if each.type == "jobs.held"] == []
    assert world.cluster.manifest["status"]["conditions"][0]["reason"] == "Ready"


def test_a_rise_is_followed_within_seconds():
    world = aimed()
    stream(world, 200)
    stream(world, 8, per_s=5)
    assert warm(world)["size"] >= 5 * 30


@MODES
def test_one_batch_warms_nothing(mode):
    world = aimed(**mode)
    for _ in range(2):
        for _ in range(100):
            world.publish()
        world.agenda.run_for(3600)
    assert world.cluster.created == 200


@MODES
def test_a_restart_keeps_the_pool(mode):
    world = aimed(**mode)
    stream(world, 200)
    world.controller.kill()
    world.start_controller()
    stream(world, 300)
    world.agenda.run_for(40)
    assert max(each.taken_at - each.published_at for each in world.messages[200:]) <= 5


@pytest.mark.parametrize(
    ("before", "edit"),
    [
        ({"dispatch": {}, "targetWait": None}, {"targetWait": "5s"}),
        ({"targetWait": None}, {"targetWait": "5s"}),
        ({}, {"dispatch": {}}),
        ({"dispatch": {}}, {"dispatch": None}),
    ],
)
def test_earlier_messages_neither_swell_the_pool_nor_hide_new_ones_after_an_edit(before, edit):
    world = aimed(dispatch={})
    [workload] = world.workloads.values()
    workload.autopilot.queue_for = lambda slot: (
        world.dispatcher.volume_of(slot) if slot.job.record.dispatched_by else world.queue()
    )
    world.cluster.edit({"dispatch": None} | before, {})
    stream(world, 200)
    world.cluster.edit(edit, {})
    stream(world, 20)
    assert warm(world)["size"] <= 60
    stream(world, 130)
    assert 32 <= warm(world)["size"] <= 60


def test_a_purged_backlog_hides_no_new_messages():
    world = aimed(dispatch={}, maxReplicaCount=1)
    for _ in range(1000):
        world.publish()
    world.agenda.run_for(5)
    world.queue().ack(world.queue().take(1000))
    world.agenda.run_for(5)
    world.cluster.edit({"maxReplicaCount": 1000}, {})
    stream(world, 200)
    assert warm(world)["size"] >= 32


@pytest.mark.parametrize(
    ("reason", "world"),
    [
        ("AtMaximum", lambda: aimed(maxReplicaCount=100)),
        ("ArrivalsUnseen", lambda: aimed(tap=False)),
        ("WorkersExitAtOnce", lambda: aimed(WorkerModel(20, 15, 90, patience_s=0.0))),
    ],
)
def test_the_status_says_why_a_target_is_not_met(reason, world):
    stream(world := world(), 300)
    assert warm(world)["reason"] == reason


def test_a_message_goes_to_the_pod_that_has_been_ready_for_longest():
    s = Scenario(dispatch={}, minReplicaCount=3, minReplicaMode="buffer", workDeadline="1m")
    s.take(2)
    s.take(1)
    s.wait(100)
    assert s.job(2).deadline_s is None
    s.publish()
    assert ([s.job(number).record.holds_payload for number in (1, 2, 3)], s.created) == (
        [False, True, False],
        4,
    )
    assert s.job(2).deadline_s == pytest.approx(161, abs=1)


@pytest.mark.parametrize("end", ["fail", "succeed"])
def test_a_pod_that_ends_at_the_hand_over_costs_its_message_nothing(end):
    s = Scenario(dispatch={}, minReplicaCount=1, maxReplicaCount=1)
    s.take(1)
    s.world.network.stalled = "pods"
    getattr(s, end)(1)
    s.publish()
    s.world.controller.resume_watch()
    s.restart()
    s.wait(3)
    assert (s.job(2).record.holds_payload, s.job(2).record.message.attempt, s.dead_letters) == (True, 1, 0)
    assert s.status["dispatch"]["succeeded"] == 0


def test_warm_jobs_that_crash_are_replaced_ever_more_slowly_and_an_edit_replaces_them_all():
    world = aimed(WorkerModel(1, 1, 1), dispatch={}, minReplicaCount=2)
    world.cluster.behaviour = Behaviour(crash_s=0.1)
    world.agenda.run_for(600)
    assert world.cluster.created <= 24
    assert world.cluster.manifest["status"]["conditions"][0]["reason"] == "JobsFailing"
    world.cluster.behaviour = Behaviour()
    for limit in (1, 2):
        world.cluster.edit(
            {"jobTargetRef": scaled_job()["spec"]["jobTargetRef"] | {"backoffLimit": limit}}, {}
        )
        world.agenda.run_for(3)
        assert [job.retries for job in world.cluster.jobs.values() if not job.record.ended] == [limit] * 2


def test_warm_jobs_that_are_refused_during_a_pause_are_forgotten():
    s = Scenario(dispatch={})
    s.world.cluster.refusal = Problem("Paused", "the ScaledJob is paused")
    s.world.cluster.edit({"minReplicaCount": 2}, {})
    s.edit({"jobtide.dev/paused": "true"})
    s.world.cluster.refusal = None
    s.edit({"jobtide.dev/paused": "false"})
    s.wait(2)
    assert (s.created, s.status["unclaimed"]) == (2, 2)


def test_no_warm_job_is_written_off_while_the_queue_gives_no_answer():
    """As when a connector holds back a sudden zero: the message that seems to wait has been taken."""
    world = aimed(WorkerModel(10, 1, 900))
    stream(world, 60)
    world.agenda.run_for(15)
    state = world.controller.engine.store.scaled_jobs["simulated"]
    waiting, world.queue().takers = world.queue().takers, {}
    world.publish()
    world.agenda.run_for(0.5)
    next(iter(waiting.values()))()
    world.queue().halted = True
    with_room = set(state.ledger.open)
    world.agenda.run_for(20)
    assert with_room and with_room <= set(state.ledger.open)


@pytest.mark.parametrize("burst", [10, 40])
def test_dispatch_counts_each_message_of_a_burst_once(burst):
    world = World(scaled_job(dispatch={}, targetWait="3s"), WorkerModel(pull_s=10, boot_s=5, work_s=20))
    world.agenda.run_for(5)
    for _ in range(burst):
        world.publish()
    world.agenda.run_for(60)
    [state] = world.controller.engine.store.scaled_jobs.values()
    assert state.parts[Pool].came == burst
