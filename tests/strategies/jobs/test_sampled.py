"""Counting on the management API's readings, which for a quorum queue are up to 5 s old."""

from functools import partial
from random import Random

import pytest

from jobtide.pipeline.events.queues import Reading
from jobtide.tools.simulator import controller
from jobtide.tools.simulator.agenda import START
from jobtide.tools.simulator.scenario import Scenario
from jobtide.tools.simulator.workers import WorkerModel
from jobtide.tools.simulator.world import World, scaled_job

TICK_S, POLL_S, STALE_S = 5, 1, 6


class TickingMonitor:
    """The queue leaves its counts at every tick, and the monitor fetches the latest."""

    def __init__(self, worlds, agenda, queue, reporter, tap):
        self._world, self._agenda, self._queue, self._reporter = worlds[0], agenda, queue, reporter
        self._gap_s, self._closed = None, False
        if not hasattr(queue, "counts"):
            self._tick()
        agenda.after(0.01, self._poll)

    def _tick(self):
        kubelet = self._world.kubelet
        held = sum(len(worker.messages) for worker in kubelet.workers.values())
        self._queue.counts = len(self._queue.ready), held if kubelet.model.ack == "late" else 0
        self._agenda.after(TICK_S, self._tick)

    def _poll(self):
        if not self._closed:
            ready, unacked = self._queue.counts
            asked_at = self._agenda.now - STALE_S
            self._reporter.read(Reading(asked_at, ready, gap_s=self._gap_s, unacked=unacked, stale=True))
            self._gap_s = POLL_S
            self._agenda.after(POLL_S, self._poll)

    def measure(self, *, closely):
        pass

    def close(self):
        self._closed = True


@pytest.fixture
def ticking(monkeypatch):
    """Every world of the test is read that way."""
    worlds = []
    monkeypatch.setattr(controller, "QueueMonitor", partial(TickingMonitor, worlds))
    start = World.start_controller
    monkeypatch.setattr(World, "start_controller", lambda world: (worlds.insert(0, world), start(world)))


def run(world, times, for_s=400):
    for time in times:
        world.agenda.at(START + time, world.publish)
    world.agenda.run_for(max(times) + for_s)
    assert all(message.done for message in world.messages)
    return max(message.taken_at - message.published_at for message in world.messages)


@pytest.mark.parametrize("ack", ["early", "late"])
@pytest.mark.parametrize("work_s", [0.3, 3, 40])
@pytest.mark.parametrize("jobs_max", [4, 100])
def test_a_burst_gets_one_job_a_message(ticking, ack, work_s, jobs_max):
    model = WorkerModel(pull_s=1, boot_s=1, work_s=work_s, jitter=0.5, ack=ack)
    world = World(scaled_job(maxReplicaCount=jobs_max), model)
    run(world, [1] * 20)
    assert world.cluster.created == 20


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize(
    ("ack", "work_s"), [("late", 0.3), ("late", 3), ("late", 60), ("early", 0.3), ("early", 3)]
)
def test_a_stream_is_served_while_jobs_keep_ending(ticking, ack, work_s, seed):
    random = Random(seed)
    model = WorkerModel(pull_s=2, boot_s=random.choice([0, 4]), work_s=work_s, jitter=0.5, ack=ack)
    world = World(scaled_job(maxReplicaCount=500), model, seed=seed)
    longest_wait_s = run(world, [random.uniform(1, 120) for _ in range(100)])
    assert world.cluster.created == 100
    assert longest_wait_s < 35
    assert not [each for each in world.decisions if each.data["reason"] == "BackingOff"]


def test_long_jobs_that_ack_early_are_written_off_by_their_boot_time(ticking):
    random = Random(1)
    world = World(scaled_job(), WorkerModel(pull_s=2, boot_s=2, work_s=60, jitter=0.5, ack="early"), seed=1)
    assert run(world, [random.uniform(1, 120) for _ in range(100)]) < 60
    assert world.cluster.created <= 103


def test_a_restart_waits_for_counts_that_are_newer_than_itself(ticking):
    scenario = Scenario()
    scenario.publish(3)
    scenario.wait(5.3)
    scenario.take(1, 2, 3)
    scenario.succeed(1, 2, 3)
    scenario.restart()
    scenario.wait(20)
    assert scenario.created == 3
    scenario.publish()
    scenario.wait(6)
    assert scenario.created == 4


@pytest.mark.parametrize(("idle_s", "jobs"), [(3600, 4), (0, 3)])
def test_a_restart_waits_only_for_counts_from_after_the_last_jobs_end(ticking, monkeypatch, idle_s, jobs):
    monkeypatch.setattr(f"{__name__}.STALE_S", 60)
    scenario = Scenario()
    scenario.publish(3)
    scenario.wait(10.3)
    scenario.take(1, 2, 3)
    scenario.succeed(1, 2, 3)
    scenario.wait(idle_s)
    scenario.restart()
    scenario.publish()
    scenario.wait(7)
    assert scenario.created == jobs
    scenario.wait(100)
    assert scenario.created == 4


def test_another_consumers_unacked_messages_are_no_claims(ticking, monkeypatch):
    tick = TickingMonitor._tick

    def with_stranger(monitor):
        tick(monitor)
        ready, unacked = monitor._queue.counts
        monitor._queue.counts = ready, unacked + 7

    monkeypatch.setattr(TickingMonitor, "_tick", with_stranger)
    world = World(scaled_job(), WorkerModel(boot_s=20))
    run(world, [1] * 3)
    assert world.cluster.created == 3


@pytest.mark.parametrize(("exclude", "jobs"), [(False, 5), (True, 3)])
def test_kedas_formulas_count_unacked_messages_unless_told_not_to(ticking, exclude, jobs):
    manifest = scaled_job(scalingStrategy={"strategy": "default"}, pollingInterval=1)
    manifest["spec"]["triggers"][0]["metadata"]["excludeUnacknowledged"] = exclude
    scenario = Scenario(manifest)
    scenario.publish(3)
    scenario.wait(8)
    scenario.take(1, 2, 3)
    scenario.publish(2)
    scenario.wait(20)
    assert scenario.created == jobs


def test_kedas_formulas_replace_no_job_on_a_count_from_before_its_end(ticking):
    world = World(
        scaled_job(scalingStrategy={"strategy": "default"}, pollingInterval=1), WorkerModel(work_s=2)
    )
    run(world, [1] * 5)
    assert world.cluster.created == 5


@pytest.mark.parametrize("ack", ["early", "late"])
@pytest.mark.parametrize("work_s", [0.3, 40, 200])
def test_counts_that_lag_by_a_minute_double_no_job(ticking, monkeypatch, ack, work_s):
    """As SQS's may."""
    for name, seconds in (("TICK_S", 59), ("STALE_S", 60)):
        monkeypatch.setitem(globals(), name, seconds)
    world = World(scaled_job(), WorkerModel(pull_s=2, boot_s=3, work_s=work_s, ack=ack))
    run(world, [1] * 5 + [70] * 3, for_s=900)
    assert world.cluster.created == 8
