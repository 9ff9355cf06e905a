"""Testing your own ScaledJobs and recordings. No cluster or broker is needed: `pytest test_scaling.py`."""

from pathlib import Path

from jobtide import Scenario, replay

HERE = Path(__file__).parent


def test_slow_workers_are_not_doubled():
    scenario = Scenario(HERE / "rabbitmq.yaml")
    scenario.publish(3)
    scenario.start(1, 2, 3)
    assert scenario.wait(120) == []

    scenario.take(1, 2, 3)
    (decision,) = scenario.publish(2)
    assert (decision.type, len(decision.data["jobs"])) == ("jobs.create", 2)


def test_a_flood_stops_at_the_maximum():
    scenario = Scenario(HERE / "rabbitmq.yaml")
    scenario.publish(1000)
    assert scenario.created == 40
    assert scenario.decisions[-1].data["reason"] == "AtMaximum"


def test_a_recorded_run_made_one_job_a_message():
    result = replay(HERE / "run.jsonl")
    jobs = [job for each in result.decisions if each.type == "jobs.create" for job in each.data["jobs"]]
    assert len(jobs) == 3
