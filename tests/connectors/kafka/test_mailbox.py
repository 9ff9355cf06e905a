import pytest
from aiokafka import AIOKafkaConsumer

from jobtide.connectors.kafka.settings import KafkaSettings
from jobtide.pipeline.records.problem import ProblemError
from tests.connectors.watch import mailboxes
from tests.servers.waiting import eventually


@pytest.fixture
async def mailbox_of(kafka):
    """The group has the topic's name."""
    async with mailboxes() as open_mailbox:

        def make(topic):
            parameters = {"bootstrapServers": kafka.address, "consumerGroup": topic, "topic": topic}
            settings = KafkaSettings.model_validate(parameters | {"offsetResetPolicy": "earliest"})
            return open_mailbox(settings, parameters)

        yield make


async def test_the_commit_stops_at_the_first_record_that_is_not_acked(mailbox_of, topics):
    topic = await topics.create()
    await topics.produce(topic, [b"aborted"], transaction="abort")
    await topics.produce(topic, [b"a", b"b", b"c"], transaction="commit", compression="zstd")
    mailbox = mailbox_of(topic)

    a, b, c = await mailbox.take(5, ())
    for step in (a.ack, b.requeue, c.ack):
        await step()
    assert await topics.committed(topic, topic) == {0: 3}
    [after_a_crash] = await mailbox_of(topic).take(1, [c.key])
    assert (after_a_crash.message.body, after_a_crash.again) == (b"c", True)

    [again] = await mailbox.take(5, ())
    await again.ack()
    assert (again.key, await topics.committed(topic, topic)) == (b.key, {0: 6})


async def test_nothing_is_taken_while_the_group_has_members(mailbox_of, kafka, topics):
    topic = await topics.create()
    await topics.produce(topic)
    mailbox = mailbox_of(topic)
    options = {"bootstrap_servers": kafka.address, "group_id": topic, "enable_auto_commit": False}
    async with AIOKafkaConsumer(topic, **options) as worker:
        await eventually(worker.assignment)
        with pytest.raises(ProblemError, match="has members"):
            await mailbox.take(5, ())
    assert len(await mailbox.take(5, ())) == 1
    assert await topics.was_joined(topic)
