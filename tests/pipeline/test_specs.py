import pytest

from jobtide.connectors.trigger_types import read_scaled_job
from jobtide.pipeline.records.scaled_job import SavedStatus
from jobtide.pipeline.specs.notation import format_ranges, parse_duration, parse_ranges
from jobtide.tools.simulator.world import scaled_job

HOST = "amqp://user:hunter2@broker.invalid"


def read(status=None, group="jobtide.dev", **spec):
    manifest = scaled_job(**spec) | {"apiVersion": f"{group}/v1alpha1", "status": status}
    manifest["metadata"] |= {"namespace": "default", "uid": "uid"}
    return read_scaled_job(manifest)


def trigger(type="rabbitmq", extra=None, **metadata):
    return {"type": type, "metadata": {"host": HOST, "queueName": "work", **metadata}, **(extra or {})}


@pytest.mark.parametrize(
    ("metadata", "value"),
    [
        ({}, 20),
        ({"mode": "QueueLength", "value": "3"}, 3),
        ({"mode": " QueueLength ", "value": 3, "unsafeSsl": False, "exchange": None, "unknown": "x"}, 3),
        ({"mode": "QueueLength", "value": 2.5}, 2.5),
        ({"queueLength": "5", "value": ""}, 5),
    ],
)
def test_the_target_as_people_write_it(metadata, value):
    record, _ = read(triggers=[trigger(**metadata)])
    rules = record.rules
    assert rules.triggers[0].value == rules.capacity / rules.triggers[0].weight == value


@pytest.mark.parametrize(
    ("spec", "cause"),
    [
        ({"triggers": []}, "spec.triggers: "),
        ({"maxReplicaCount": -1}, "spec.maxReplicaCount: "),
        ({"claimTimeout": 300}, "spec.claimTimeout: must be a duration with a unit"),
        ({"claimTimeout": "0"}, "spec.claimTimeout: "),
        ({"workDeadline": "0"}, "spec.workDeadline: "),
        ({"parallelismMode": "fit", "scalingStrategy": {"strategy": "eager"}}, "needs the strategy exact"),
        ({"jobTargetRef": {"template": {"spec": []}}}, "spec.jobTargetRef.template.spec.containers: "),
        ({"scalingStrategy": {"strategy": "best"}}, "spec.scalingStrategy.strategy: "),
        ({"triggers": [trigger("beanstalkd")]}, "spec.triggers[0].type: 'beanstalkd' is not one of"),
        ({"triggers": [trigger(), trigger(host="")]}, "spec.triggers[1].metadata.host: required"),
        ({"triggers": [trigger(queueName="")]}, "metadata.queueName: "),
        ({"triggers": [trigger(queueName="q" * 256)]}, "metadata.queueName: must be at most 255 bytes"),
        ({"triggers": [trigger(mode="QueueLength", value=0)]}, "metadata.value: "),
        ({"triggers": [trigger(mode="QueueLength", value="NaN")]}, "metadata.value: "),
        ({"triggers": [trigger(mode="Rate", value=1)]}, "metadata.mode: "),
        ({"triggers": [trigger(mode="MessageRate", value=1, protocol="amqp")]}, "needs protocol http"),
        ({"triggers": [trigger(useRegex=True, exchange="a")]}, "exchange needs protocol amqp"),
        ({"triggers": [trigger(timeout="soon")]}, "metadata.timeout: "),
        ({"triggers": [trigger(operation="min")]}, "metadata.operation: "),
        ({"triggers": [trigger(value=1)]}, "mode and value go together"),
        ({"triggers": [trigger(routingKey="a")]}, "routingKey needs exchange"),
        ({"triggers": [trigger(host={"url": HOST})]}, "metadata.host: "),
        ({"triggers": [trigger(extra={"name": "a"})] * 2}, "the name 'a' is used twice"),
        ({"triggers": [trigger(extra={"authenticationRef": {"name": "a", "kind": "Secret"}})]}, "Ref.kind: "),
    ],
)
def test_an_invalid_spec_names_its_field_and_no_credential(spec, cause):
    record, blueprint = read(**spec)
    assert (record.problem.reason, blueprint) == ("InvalidSpec", None)
    assert cause in record.problem.message
    assert "hunter2" not in repr(record)


@pytest.mark.parametrize(
    ("group", "given", "expected"),
    [
        ("jobtide.dev", {}, ("exact", False, False)),
        ("keda.sh", {}, ("default", True, True)),
        ("keda.sh", {"scalingStrategy": {}, "rolloutStrategy": "gradual"}, ("default", False, True)),
        ("keda.sh", {"scalingStrategy": {"strategy": "eager"}, "rollout": None}, ("eager", True, True)),
    ],
)
def test_each_group_has_its_own_defaults(group, given, expected):
    rules = read(group=group, minReplicaCount=2, **given)[0].rules
    assert (rules.strategy, rules.rollout_immediate, rules.buffer) == expected


def test_the_record_holds_no_credential_or_template():
    record, blueprint = read(triggers=[trigger()])
    assert "hunter2" not in repr(blueprint)
    assert "containers" not in repr(record)


def test_only_the_template_changes_its_hash():
    template = read()[0].rules.template
    reordered = dict(reversed(scaled_job()["spec"]["jobTargetRef"].items()))
    assert read(maxReplicaCount=3, jobTargetRef=reordered)[0].rules.template == template
    assert read(jobTargetRef=reordered | {"backoffLimit": 1})[0].rules.template != template


def test_a_status_that_cannot_be_read_is_as_good_as_none():
    assert read({"ledger": {"sequence": 9, "unclaimed": "7-9"}})[0].saved == SavedStatus(9, ((7, 9),))
    assert read({"ledger": {"sequence": 9, "unclaimed": "9-7"}})[0].saved == SavedStatus()


@pytest.mark.parametrize(
    ("text", "seconds"), [("0", 0), ("90s", 90), ("1h30m", 5400), ("1.5m", 90), ("20ms", 0.02)]
)
def test_durations(text, seconds):
    assert parse_duration(text) == seconds


@pytest.mark.parametrize("text", ["", "5", "5 m", "-1s", "1d", "s", "1s\n", "9" * 400 + "h"])
def test_what_is_no_duration(text):
    with pytest.raises(ValueError, match="such as 90s"):
        parse_duration(text)


def test_ranges():
    assert format_ranges([9, 3, 5, 4, 4]) == "3-5,9"
    assert parse_ranges("9, 3-5") == ((3, 5), (9, 9))
    assert parse_ranges(format_ranges([])) == ()
