import pytest

from tests.pipeline.test_specs import read, trigger


def kafka(**metadata):
    keys = {"bootstrapServers": "broker.invalid:9092", "consumerGroup": "workers", "topic": "work"}
    return {"type": "kafka", "metadata": keys | metadata}


def sqs(url):
    return {"type": "aws-sqs-queue", "metadata": {"queueURL": url}}


@pytest.mark.parametrize("source", [trigger(), kafka()])
@pytest.mark.parametrize(("dispatch", "name"), [({}, "work.dead-letter"), ({"deadLetter": "dead"}, "dead")])
def test_dead_letters_always_have_a_place(source, dispatch, name):
    _, blueprint = read(triggers=[source], dispatch=dispatch)
    assert blueprint.spec.dispatch.dead_letter_of(blueprint.triggers[0].settings, "work") == name


@pytest.mark.parametrize(
    ("source", "name"),
    [
        (sqs("https://sqs.eu-west-1.amazonaws.com/1/work"), "work-dead-letter"),
        (sqs("work.fifo"), "work-dead-letter.fifo"),
        ({"type": "azure-queue", "metadata": {"queueName": "work"}}, "work-dead-letter"),
    ],
)
def test_the_default_is_a_name_that_the_broker_takes(source, name):
    _, blueprint = read(triggers=[source], dispatch={"orderBy": "key"})
    settings = blueprint.triggers[0].settings
    assert blueprint.spec.dispatch.dead_letter_of(settings, settings.queue) == name


@pytest.mark.parametrize(
    ("spec", "field"),
    [
        ({"triggers": [trigger(), kafka()]}, "spec.triggers"),
        ({"triggers": [{"type": "event", "metadata": {"queue": "work"}}]}, "spec.triggers[0].type"),
        ({"triggers": [trigger(host="https://broker.invalid")]}, "spec.triggers[0].metadata.host"),
        ({"triggers": [kafka(topic="")]}, "spec.triggers[0].metadata.topic"),
        ({"triggers": [sqs("work.fifo")]}, "spec.dispatch.orderBy"),
        ({"triggers": [sqs("work")], "dispatch": {"deadLetter": "a.b"}}, "spec.dispatch.deadLetter"),
        ({"parallelismMode": "fit"}, "spec.parallelismMode"),
        ({"dispatch": {"retry": {"attempts": 0}}}, "spec.dispatch.retry.attempts"),
        ({"dispatch": {"retry": {"delay": 10}}}, "spec.dispatch.retry.delay"),
        ({"dispatch": {"orderBy": "header:"}}, "spec.dispatch.orderBy"),
        ({"dispatch": {"headers": [{"name": "a"}]}}, "spec.dispatch.headers[0]"),
        ({"dispatch": {"headers": [{"name": "a", "env": "A=B"}]}}, "spec.dispatch.headers[0].env"),
        ({"dispatch": {"headers": [{"name": "a", "label": "job-name"}]}}, "spec.dispatch.headers[0].label"),
        (
            {"dispatch": {"headers": [{"name": "a", "label": "jobtide.dev/x"}]}},
            "spec.dispatch.headers[0].label",
        ),
        ({"scalingStrategy": {"strategy": "accurate"}}, "spec.scalingStrategy.strategy"),
        ({"dispatch": {"deadLetter": "work"}}, "spec.dispatch.deadLetter"),
        ({"dispatch": {"deadLetter": "amq.dead"}}, "spec.dispatch.deadLetter"),
        ({"triggers": [trigger(queueName="q" * 250)]}, "spec.dispatch.deadLetter"),
        ({"triggers": [kafka()], "dispatch": {"deadLetter": "no spaces"}}, "spec.dispatch.deadLetter"),
    ],
)
def test_what_dispatch_cannot_be_combined_with(spec, field):
    record, _ = read(**{"triggers": [trigger()], "dispatch": {}} | spec)
    assert record.problem.message.startswith(f"{field}: ")
