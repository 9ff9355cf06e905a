import struct

import aiormq
import pytest

from jobtide.connectors.rabbitmq.settings import RabbitSettings
from jobtide.pipeline.records.problem import ProblemError
from tests.connectors.watch import mailboxes
from tests.servers.proxy import Proxy
from tests.servers.waiting import eventually

Properties = aiormq.spec.Basic.Properties


@pytest.fixture
async def open_mailbox():
    async with mailboxes() as made:
        yield made


def settings_of(queue):
    return RabbitSettings.model_validate({"queueName": queue.name})


async def test_a_dead_letter_keeps_what_is_safe_to_keep(open_mailbox, rabbitmq, queues, channel):
    class Unreadable(Properties):
        def marshal(self):
            flags = self.flags["correlation_id"] | self.flags["message_id"] | self.flags["timestamp"]
            return struct.pack(">HB2sB1sQ", flags, 2, b"\xff\xfe", 1, b"2", 2**63)

    queue, dead, copied = await queues.declare(), await queues.declare("quorum"), await queues.declare()
    plain = Properties(message_id="1", expiration="60000", headers={"trace": "abc", "CC": [copied.name]})
    for properties in (plain, Unreadable()):
        await channel.basic_publish(b"body", routing_key=queue.name, properties=properties)
    await eventually(lambda: _has(queues, queue, 2))
    mailbox = open_mailbox(settings_of(queue), {"host": rabbitmq.url})

    for delivery in await mailbox.take(5, ()):
        await mailbox.dead_letter(dead.name, delivery.message, {"why": "test"})

    first, second = [(await channel.basic_get(dead.name, no_ack=True)).header.properties for _ in range(2)]
    assert (first.message_id, first.expiration, first.delivery_mode) == ("1", None, 2)
    assert (first.headers["trace"], first.headers["why"], second.message_id) == ("abc", "test", "2")
    assert await queues.depth(copied) == 1


async def test_a_message_comes_again_under_its_key_after_a_lost_connection(open_mailbox, rabbitmq, queues):
    queue = await queues.declare("quorum")
    await queues.publish(queue)
    async with Proxy(rabbitmq.port) as proxy:
        mailbox = open_mailbox(settings_of(queue), {"host": proxy.reroute(rabbitmq.url)})
        [first] = await mailbox.take(5, ())
        await proxy.down()
        await eventually(lambda: _has(queues, queue, 1))
        for attempt in (first.ack, lambda: mailbox.take(5, ())):
            with pytest.raises(ProblemError):
                await attempt()
        await proxy.up()

        [second] = await mailbox.take(5, ())
        await second.ack()
        await mailbox.aclose()
    assert (second.key, first.again, second.again, await queues.depth(queue)) == (first.key, False, True, 0)


async def _has(queues, queue, count):
    return await queues.depth(queue) == count
