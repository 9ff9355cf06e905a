"""What SQS and Azure's queues must do alike."""

import asyncio
import gzip
from contextlib import AsyncExitStack

import pytest

from jobtide import ProblemError
from jobtide.connectors import hiding
from jobtide.connectors.azure_queue import queue as azure_queue
from jobtide.connectors.sqs import queue as sqs_queue
from tests.servers.clouds import Azurite
from tests.servers.liars import liar
from tests.servers.ports import LOOPBACK, reserved_port
from tests.servers.proxy import Proxy

OK = b"HTTP/1.1 200 OK\r\n"


async def test_a_held_message_stays_hidden_and_can_still_be_acked(
    sqs, new_azure_feed, open_mailbox, monkeypatch
):
    monkeypatch.setattr(hiding, "RENEW_S", 0.2)
    for module in (hiding, sqs_queue, azure_queue):
        monkeypatch.setattr(module, "HIDE_S", 2)

    async def check(feed):
        await feed.publish(2)
        mailbox = open_mailbox(feed)
        acked, requeued = await mailbox.take(2, ())
        await asyncio.sleep(3)
        assert not await feed.take()
        await acked.ack()
        await requeued.requeue()
        await asyncio.sleep(2.2)
        assert ((await feed.take())[0], await feed.take()) == (requeued.message.body, None)

    await asyncio.gather(check(await sqs.new_feed()), check(await new_azure_feed()))


async def test_a_bad_server_gives_a_reason(servers, sqs, new_azure_feed, watch, open_mailbox, monkeypatch):
    for module in (sqs_queue, azure_queue):
        monkeypatch.setattr(module, "TIMEOUT_S", 2)
    feeds = await sqs.new_feed(), await new_azure_feed()

    async def check(address, words):
        changes = (
            {"awsEndpoint": f"http://{address}"},
            {"connection": servers[Azurite].connection(url=f"http://{address}/a")},
        )
        for feed, change in zip(feeds, changes, strict=True):
            watched = watch(feed, **change)
            message = (await watched.fails("BrokerUnreachable")).message
            watched.monitor.close()
            assert any(each in message for each in words) and not watched.readings, message
        return changes

    async with AsyncExitStack() as stack:
        elsewhere = await stack.enter_async_context(Proxy(servers[Azurite].port))
        redirect = (
            f"HTTP/1.1 307 Go\r\nLocation: http://{LOOPBACK}:{elsewhere.port}/\r\nContent-Length: 0\r\n\r\n"
        )
        cases = {
            (b"\x00\xff junk\r\n\r\n",): ("the request failed", "isn't Azure's"),
            (OK + b"Connection: close\r\nContent-Length: 2\r\n\r\n{}",): ("isn't SQS's", "isn't Azure's"),
            (OK + b"\r\n", b"x"): ("too long",),
            (OK + b"Content-Length: 9\r\n\r\n",): ("doesn't answer",),
            (redirect.replace("Go\r\n", "Go\r\nConnection: close\r\n").encode(),): ("answered 307",),
        }
        counted = OK + b"Connection: close\r\nx-ms-approximate-messages-count: 0\r\n"
        for header, body in (
            (b"Content-Encoding: gzip", gzip.compress(b"<a/>")),
            (b"Content-Type: application/xml", b'<!DOCTYPE a [<!ENTITY b "c">]><a>&b;</a>'),
            (b"Content-Type: application/xml", b"<a>" + b"<b/>" * 2000 + b"</a>"),
        ):
            reply = counted + b"%b\r\nContent-Length: %d\r\n\r\n%b" % (header, len(body), body)
            cases[reply,] = ("isn't SQS's", "isn't Azure's")
        checks = [check(await stack.enter_async_context(liar(*said)), words) for said, words in cases.items()]
        with reserved_port() as dead:
            *_, changes = await asyncio.gather(*checks, check(f"{LOOPBACK}:{dead}", ("connection refused",)))
            for feed, change in zip(feeds, changes, strict=True):
                with pytest.raises(ProblemError, match="connection refused"):
                    await open_mailbox(feed, **change).take(1, ())
        assert elsewhere.accepted == 0
