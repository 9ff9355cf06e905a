import pytest
from aiokafka import AIOKafkaConsumer

from jobtide.connectors.hosts import AllowedHosts
from jobtide.connectors.kafka.courier import KafkaCourier
from jobtide.pipeline.records.problem import ProblemError
from jobtide.pipeline.specs.kafka import KafkaSettings
from tests.servers.waiting import eventually


@pytest.fixture
async def intake_of(kafka):
    """The group has the topic's name."""
    courier = KafkaCourier(AllowedHosts())

    def make(topic):
        parameters = {"bootstrapServers": kafka.address, "consumerGroup": topic, "topic": topic}
        return courier.intake(KafkaSettings.model_validate(parameters), parameters, 0.0)

    yield make
    await courier.aclose()


async def test_the_commit_stops_at_the_first_record_that_is_not_acked(intake_of, topics):
    topic = await topics.create()
    await topics.produce(topic, [b"aborted"], transaction="abort")
    await topics.produce(topic, [b"a", b"b", b"c"], transaction="commit", compression="zstd")
    intake = intake_of(topic)

    a, b, c = await intake.take(5, ())
    for step in (a.ack, b.requeue, c.ack):
        await step()
    assert await topics.committed(topic, topic) == {0: 3}
    [after_a_crash] = await intake_of(topic).take(1, [c.key])
    assert (after_a_crash.parcel.body, after_a_crash.again) == (b"c", True)

    [again] = await intake.take(5, ())
    await again.ack()
    assert (again.key, await topics.committed(topic, topic)) == (b.key, {0: 6})


async def test_nothing_is_taken_while_the_group_has_members(intake_of, kafka, topics):
    topic = await topics.create()
    await topics.produce(topic)
    intake = intake_of(topic)
    options = {"bootstrap_servers": kafka.address, "group_id": topic, "enable_auto_commit": False}
    async with AIOKafkaConsumer(topic, **options) as worker:
        await eventually(worker.assignment)
        with pytest.raises(ProblemError, match="has members"):
            await intake.take(5, ())
    assert len(await intake.take(5, ())) == 1
    assert await topics.was_joined(topic)
