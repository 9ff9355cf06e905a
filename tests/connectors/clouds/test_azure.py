import asyncio
from datetime import UTC, datetime, timedelta

import pytest
from azure.storage.queue import generate_queue_sas

from jobtide import ProblemError, check_mailbox
from jobtide.connectors.azure_queue.settings import AzureQueueSettings
from tests.servers.clouds import Azurite


async def test_it_conforms(servers, new_azure_feed, watch):
    read, dispatched, other = [await new_azure_feed() for _ in range(3)]
    server = servers[Azurite]
    wrong, absent = {"connection": server.connection(key="d3Jvbmc=")}, {"queueName": "absent"}
    expiry = datetime.now(UTC) + timedelta(hours=1)
    signature = generate_queue_sas(server.account, other.name, server.key, "r", expiry)
    await other.publish(2)
    await asyncio.gather(
        read.check(wrong, absent, binary=False),
        check_mailbox(
            AzureQueueSettings,
            dispatched.keys,
            publish=dispatched.send,
            dead_letter=f"{other.name}-dead",
            binary=False,
        ),
        watch(other, **wrong).fails("AccessRefused"),
        watch(other, **absent).fails("QueueNotFound"),
        watch(other, connection=f"QueueEndpoint={server.url};SharedAccessSignature={signature}").reads(
            ready=2
        ),
    )


async def test_hidden_messages_stay_apart_when_more_wait_than_a_peek_shows(new_azure_feed, watch):
    feed = await new_azure_feed()
    await feed.publish(5)
    acks = [(await feed.take())[1] for _ in range(3)]
    watched = watch(feed)
    await watched.reads(ready=2, unacked=3)
    await feed.publish(40)
    await watched.reads(ready=42, unacked=3)
    await acks.pop()()
    await watched.reads(ready=42, unacked=2)
    for _ in range(11):
        await feed.take()
    await watched.reads(ready=31, unacked=13)


async def test_the_largest_message_is_dead_lettered_whole(new_azure_feed, open_mailbox):
    feed, letters = await new_azure_feed(), await new_azure_feed()
    mailbox = open_mailbox(feed)
    await feed.send(body := b"x" * 2**16)
    [taken] = await mailbox.take(1, ())
    await mailbox.dead_letter(letters.name, taken.message, {"x-jobtide-reason": "Failed"})
    assert (await letters.take())[0] == body


def test_connection_strings():
    locate = AzureQueueSettings.model_validate({"queueName": "work"}).locate
    usual = "DefaultEndpointsProtocol=https;AccountName=abc;AccountKey=AAAA;EndpointSuffix=core.windows.net"
    assert locate({"connection": usual}).url == "https://abc.queue.core.windows.net"
    for text in (
        "UseDevelopmentStorage=true",
        "hidden",
        f"{usual};QueueEndpoint=http://a:hidden@b.invalid",
        "",
    ):
        with pytest.raises(ProblemError, match=r"^connection ") as raised:
            locate({"connection": text})
        assert "hidden" not in str(raised.value)
