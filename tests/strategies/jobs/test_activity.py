"""What the status says of why no Job is being created."""

import pytest

from jobtide.pipeline.commands import WriteStatus
from jobtide.pipeline.records.problem import Problem
from jobtide.tools.simulator.world import scaled_job
from tests.faulty.world import Scenario

QUEUE = scaled_job()["spec"]["triggers"][0]


def activity(scenario):
    scenario.wait(1.5)
    return scenario.status["activity"], scenario.status["explanation"]


def test_from_an_empty_queue_to_the_maximum_and_back():
    scenario = Scenario(maxReplicaCount=3)
    assert activity(scenario) == ("QueueEmpty", "no message waits")
    scenario.publish(2)
    assert activity(scenario) == ("JobsOnTheWay", "2 waiting; 2 on the way for them (2 waiting for a node)")
    scenario.take(1, 2)
    scenario.publish(4)
    assert activity(scenario) == (
        "AtMaximum",
        "3 unfinished (1 waiting for a node), and maxReplicaCount is 3",
    )
    assert scenario.status["triggers"] == [{"type": "rabbitmq", "queue": "work", "ready": 4}]
    scenario.edit({"jobtide.dev/paused": "true"}, maxReplicaCount=10)
    scenario.succeed(1)
    assert activity(scenario)[0] == "Paused"
    assert [scenario.status[key] for key in ("unscheduled", "running", "complete", "failed")] == [1, 1, 1, 0]
    scenario.edit({"jobtide.dev/paused": "false"})
    assert activity(scenario)[0] == "JobsOnTheWay"


def test_a_back_off_says_when_it_ends():
    scenario = Scenario()
    scenario.publish()
    for number in (1, 2, 3):
        scenario.wait(8)
        scenario.take(number)
        scenario.fail(number)
    scenario.wait(1)
    assert activity(scenario) == ("BackingOff", "Jobs keep failing; the next try is at 2027-01-15T08:00:29Z")


def test_a_depth_that_cannot_be_read_is_unknown():
    scenario = Scenario()
    scenario.world.queue().outage = Problem("BrokerUnreachable", "connection refused")
    scenario.publish()
    assert activity(scenario) == ("DepthUnknown", "the depth of work is unknown: connection refused")
    assert scenario.status["triggers"] == [
        {"type": "rabbitmq", "queue": "work", "reason": "BrokerUnreachable", "message": "connection refused"}
    ]


def test_messages_below_the_activation_value():
    scenario = Scenario(triggers=[QUEUE | {"metadata": QUEUE["metadata"] | {"activationValue": "2"}}])
    scenario.publish(2)
    assert activity(scenario) == ("BelowActivation", "2 waiting, which is not above the activation value")


def test_a_formula_that_leaves_a_message_behind_a_long_job():
    scenario = Scenario(scalingStrategy={"strategy": "default"})
    scenario.publish()
    scenario.take(1)
    scenario.publish()
    assert activity(scenario) == (
        "AwaitingPoll",
        "the default formula gives no more with 1 unfinished; it runs again every 30 s",
    )


def test_a_custom_stage_gives_its_own_reason():
    def budget(turn):
        if turn.plan:
            turn.plan.limit(0, "OverBudget", "the month's money is spent")

    scenario = Scenario(stages=[budget])
    scenario.publish()
    assert activity(scenario) == ("OverBudget", "the month's money is spent")


def test_jobs_whose_pods_are_refused():
    scenario = Scenario()
    scenario.world.cluster.pod_refusal = Problem("QuotaExceeded", "no more CPU")
    scenario.publish()
    scenario.wait(3)
    message = f"Job {scenario.job(1).name} gets no pod: no more CPU (since 2027-01-15T08:00:02Z)"
    assert activity(scenario) == ("QuotaExceeded", message)


@pytest.mark.parametrize("strategy", ["exact", "default", "accurate"])
@pytest.mark.parametrize("messages", [0, 1, 5])
def test_a_status_is_not_written_while_nothing_changes(strategy, messages):
    scenario = Scenario(maxReplicaCount=2, scalingStrategy={"strategy": strategy})
    scenario.publish(messages)
    scenario.wait(5)
    commands = []
    scenario.world.on_step = lambda event, output: commands.extend(output.commands)
    scenario.wait(100)
    assert not [each for each in commands if isinstance(each, WriteStatus)]


def test_the_last_decision_of_each_type_is_shown_and_a_successor_leaves_it_there():
    scenario = Scenario(maxReplicaCount=2)
    scenario.publish(3)
    scenario.take(1, 2)
    scenario.wait(2)
    shown = {each["type"]: each for each in scenario.status["decisions"]}
    latest = {each.type: each for each in scenario.decisions}
    assert set(shown) == {"jobs.create", "jobs.held"}
    for type, decision in latest.items():
        assert (shown[type]["id"], shown[type]["inputs"]) == (decision.id, decision.data["inputs"])
    scenario.edit(maxReplicaCount=3)
    scenario.wait(2)
    scenario.restart()
    scenario.wait(2)
    assert "decisions" not in scenario.status  # a patch without the key keeps what is there
