import json

import jsonschema
import pytest

from jobtide.pipeline.codec.envelope import decode_decision, encode_decision, routing_key
from jobtide.pipeline.codec.schemas import schemas
from jobtide.pipeline.records.problem import Problem
from tests.commands import ROOT
from tests.faulty.world import Scenario
from tests.schemas import check_event


def test_the_published_schemas_are_current():
    published = {path.stem: json.loads(path.read_text()) for path in (ROOT / "schemas").iterdir()}
    assert published == schemas(), "run scripts/write-schemas"
    for schema in published.values():
        jsonschema.Draft202012Validator.check_schema(schema)


def test_each_decision_about_jobs_fits_its_schema_and_survives_the_wire():
    scenario = Scenario(maxReplicaCount=1, successfulJobsHistoryLimit=0)
    scenario.publish(2)
    scenario.take(1)
    scenario.world.cluster.refusal = Problem("Forbidden", "no")
    scenario.succeed(1)
    scenario.wait(5)

    assert {each.type for each in scenario.decisions} == {
        "jobs.create",
        "jobs.held",
        "jobs.delete",
        "command.failed",
    }
    for decision in scenario.decisions:
        assert decode_decision(check_event(encode_decision(decision))) == decision
    with pytest.raises(jsonschema.ValidationError):
        check_event(encode_decision(scenario.decisions[0]).replace(b'"jobs":', b'"names":'))


def test_a_routing_key_fits_amqp():
    assert routing_key("jobs.create", "ns/worker") == "jobs.create.ns.worker"
    assert len(routing_key("queue.depth", "ns/" + "é" * 255).encode()) == 255
