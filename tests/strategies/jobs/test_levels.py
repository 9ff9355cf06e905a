"""Triggers that give a number of Jobs to keep unfinished: cron, and RabbitMQ's rates."""

from itertools import pairwise

import pytest

from jobtide.pipeline.events.queues import Level, Reading
from jobtide.tools.simulator import controller
from jobtide.tools.simulator.broker import QueueMonitor
from jobtide.tools.simulator.scenario import Scenario
from jobtide.tools.simulator.world import scaled_job

QUEUE = scaled_job()["spec"]["triggers"][0]
CRON = {
    "type": "cron",
    "metadata": {"timezone": "UTC", "start": "0 8 * * *", "end": "5 8 * * *", "desiredReplicas": 1},
}
RATE = QUEUE | {"metadata": QUEUE["metadata"] | {"queueName": "rate", "mode": "MessageRate", "value": 2.5}}
STRATEGIES = pytest.mark.parametrize("strategy", ["exact", "default"])


class Dial:
    """Stands in for the monitor of every trigger but the queue `work`."""

    def __init__(self):
        self._level, self._gap_s = Level(0, False), None

    def monitor(self, agenda, queue, reporter, tap):
        if reporter.trigger.endswith(":work"):
            return QueueMonitor(agenda, queue, reporter, tap=tap)
        self._agenda, self._reporter, self._gap_s = agenda, reporter, None
        self.measure(closely=False)
        return self

    def set(self, metric, active=None):
        self._level = Level(metric, bool(metric) if active is None else active)
        self.measure(closely=False)

    def measure(self, *, closely):
        self._agenda.after(0.001, self._read)

    def _read(self):
        gap_s, self._gap_s = self._gap_s, 1.0
        self._reporter.read(Reading.of_level(self._agenda.now, self._level, gap_s))

    def close(self):
        pass


@pytest.fixture
def dial(monkeypatch):
    made = Dial()
    monkeypatch.setattr(controller, "QueueMonitor", made.monitor)
    return made


def active(scenario):
    return next(
        (each["status"], each["reason"]) for each in scenario.status["conditions"] if each["type"] == "Active"
    )


@STRATEGIES
def test_case_13_only_the_polling_interval_paces_repeats_in_a_window(dial, strategy):
    scenario = Scenario(triggers=[CRON], maxReplicaCount=1, scalingStrategy={"strategy": strategy})
    scenario.wait(29.8)
    assert (scenario.created, active(scenario)) == (0, ("False", "NoJobsWanted"))
    dial.set(1)
    finished = 0
    for _ in range(290):
        scenario.wait(0.75)
        if scenario.created > finished:
            finished += 1
            scenario.start(finished)
            scenario.succeed(finished)
        else:
            scenario.wait(0.25)
    assert active(scenario) == ("True", "JobsWanted")
    dial.set(0)
    scenario.wait(600)
    creates = [each for each in scenario.decisions if each.type == "jobs.create"]
    assert {each.data["reason"] for each in creates} == {"BelowLevel"}
    assert len(creates) == scenario.created == 10
    assert all(round(later.time - earlier.time) == 30 for earlier, later in pairwise(creates))


@STRATEGIES
def test_a_rate_is_divided_by_the_value_and_counts_only_while_active(dial, strategy):
    scenario = Scenario(triggers=[RATE], pollingInterval=1, scalingStrategy={"strategy": strategy})
    dial.set(9, active=False)
    scenario.wait(3)
    assert scenario.created == 0
    dial.set(5.001)
    scenario.wait(3)
    assert scenario.created == 3
    assert scenario.status["waiting"] is None


def test_a_rise_gets_its_jobs_at_once_and_a_fall_is_no_take(dial):
    scenario = Scenario(triggers=[RATE, QUEUE])
    dial.set(5)
    scenario.wait()
    dial.set(10)
    scenario.wait()
    scenario.start(1, 2, 3, 4)
    dial.set(2)
    scenario.publish(4, "work")
    scenario.wait(5)
    assert (scenario.created, scenario.status["unclaimed"], scenario.status["counting"]) == (4, 4, "Exact")
    scenario.publish(1, "work")
    assert scenario.created == 5


def test_jobs_that_have_not_started_are_withdrawn_only_when_the_level_falls(dial):
    scenario = Scenario(triggers=[CRON])
    dial.set(2)
    scenario.wait(60)
    assert len(scenario.world.cluster.jobs) == 2
    scenario.start(1)
    dial.set(0)
    scenario.wait(15)
    assert list(scenario.world.cluster.jobs) == [scenario.job(1).record.name]


def test_failing_jobs_back_off_until_one_succeeds(dial):
    scenario = Scenario(triggers=[CRON], pollingInterval=1)
    dial.set(1)
    scenario.wait()
    for number in range(1, 7):
        scenario.fail(number)
        scenario.wait(2 ** (number - 1) + 1.5)
    scenario.fail(7)
    scenario.wait(60)
    assert scenario.created == 7
    scenario.wait(6)
    scenario.succeed(8)
    scenario.wait(2)
    scenario.fail(9)
    scenario.wait(3)
    assert scenario.created == 10


def test_under_fit_a_level_counts_jobs(dial):
    template = scaled_job()["spec"]["jobTargetRef"] | {"parallelism": 30}
    scenario = Scenario(triggers=[CRON], parallelismMode="fit", jobTargetRef=template)
    dial.set(3)
    scenario.wait(100)
    assert [each.data["inputs"]["pods"] for each in scenario.decisions] == [[1, 1, 1]]
