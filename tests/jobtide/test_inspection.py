"""`explain` on statuses that the real engine wrote, and on some that it would never write."""

import orjson
import pytest

from jobtide.pipeline.records.problem import Problem
from jobtide.strategies.conditions import timestamp
from jobtide.tools.inspection.answers import explain_scaled_job, lease_warnings, read_leases, summarize
from jobtide.tools.simulator.world import scaled_job
from jobtide.views.terminal.inspection import explanation_text
from jobtide.views.terminal.text import as_json
from jobtide.views.words import arithmetic
from tests.faulty.world import Scenario

QUEUE = scaled_job()["spec"]["triggers"][0]


def queue(name, value):
    return QUEUE | {"metadata": QUEUE["metadata"] | {"queueName": name, "value": value}}


def explained(scenario):
    scenario.wait(1.5)
    # As the API server does.
    return explain_scaled_job(orjson.loads(orjson.dumps(scenario.world.cluster.manifest)))


def last_create(scenario):
    return next(each for each in explained(scenario)["decisions"] if each["type"] == "jobs.create")[
        "arithmetic"
    ]


def test_room_that_is_left_is_taken_off():
    scenario = Scenario(triggers=[queue("work", 3)])
    scenario.publish(1)
    scenario.publish(3)
    assert last_create(scenario) == [
        "(4 waiting - 3 that earlier Jobs had room for) / 3 a Job, rounded up = 1 needed",
        "maxReplicaCount 100 - 1 unfinished = room for 99",
        "so create 1",
    ]


def test_the_minimum():
    assert last_create(Scenario(minReplicaCount=2))[1::2] == [
        "minReplicaCount is 2, which lacks 2",
        "so create 2",
    ]


def test_no_sum_is_shown_that_does_not_add_up():
    scenario = Scenario(triggers=[queue("a", 2), queue("b", 3)])
    scenario.publish(3, "a")
    assert last_create(scenario)[0] == (
        "3 waiting, weighed by each trigger's settings, against room for 0 at 6 a Job: 2 needed"
    )


def test_a_formula_is_spelled_out():
    scenario = Scenario(scalingStrategy={"strategy": "accurate"})
    scenario.publish()
    assert last_create(scenario)[0].startswith(
        "the accurate formula, demand - pending, with 1 waiting and 0 pending"
    )


def test_a_create_that_a_refusal_has_cut_says_so():
    scenario = Scenario()
    scenario.world.cluster.refusal = Problem("QuotaExceeded", "no more Jobs")
    scenario.publish(3)
    scenario.wait(5)
    assert last_create(scenario)[-1] == "so create 1, the most that the other limits allow at once"


def test_a_hold_under_dispatch_comes_before_its_creates():
    inputs = {"ready": 3, "spare": 0, "unfinished": 0, "min": 0, "max": 2}
    assert arithmetic({"type": "jobs.held", "inputs": inputs}) == [
        "3 waiting, one Job each",
        "maxReplicaCount 2 - 0 unfinished = room for 2",
    ]


@pytest.mark.parametrize("inputs", [{"ready": "x", "max": [], "level": {}}, {"strategy": {}, "pods": [2, 1]}])
def test_inputs_that_are_unknown_are_shown_as_they_are(inputs):
    assert arithmetic({"inputs": inputs}) == [", ".join(f"{key} {value}" for key, value in inputs.items())]


def test_no_text_of_a_status_steers_the_terminal():
    scenario = Scenario()
    scenario.publish()
    scenario.wait(2)
    status, evil = scenario.world.cluster.manifest["status"], "\x1b]0;x\x07\x9b2J\x7f\nNow"
    status |= {"activity": evil, "explanation": evil}
    status["triggers"] = [{"type": evil, "queue": evil, "reason": evil, "message": evil}, {}]
    status["decisions"] = [{"type": evil, "time": evil, "message": evil, "inputs": {evil: evil}}, {}]
    answer = explain_scaled_job(scenario.world.cluster.manifest) | {"leases": None}
    for text in (explanation_text(answer, 0.0), as_json(answer)):
        assert text.replace("\n", "").isprintable()
        assert "\nNow" not in text
    assert orjson.loads(as_json(answer))["reason"] == evil


def test_a_status_of_the_last_release_is_not_taken_for_an_explanation():
    manifest = Scenario().world.cluster.manifest | {"status": {"observedGeneration": 1, "running": 3}}
    assert (summarize(manifest)["reason"], summarize(manifest)["running"]) == ("Unexplained", 3)
    assert explain_scaled_job(manifest)["jobs"] is None


@pytest.mark.parametrize(
    ("holder", "age_s", "state"), [("a", 20, "held"), ("a", 40, "expired"), ("", 1, "released")]
)
async def test_a_lease_that_nobody_renews_is_warned_of(holder, age_s, state):
    spec = {"holderIdentity": holder, "leaseDurationSeconds": 13, "renewTime": timestamp(1000)}

    class Client:
        async def pages(self, path, query):
            lease = {"metadata": {"namespace": "ns", "name": "jobtide"}, "spec": spec}
            yield {"items": [lease]}

    leases = await read_leases(Client(), "", 1000 + age_s)
    assert (leases[0]["state"], bool(lease_warnings(leases))) == (state, state != "held")
