"""Brokers that are older, stricter or larger in their replies than the usual one."""

import asyncio
import secrets

import pytest
from aiokafka import AIOKafkaProducer
from aiokafka.protocol.admin import DescribeConfigsRequest
from aiokafka.protocol.api import RequestStruct, Response
from aiokafka.protocol.types import CompactArray, CompactString, Int16, Int32, Schema

from jobtide.connectors.hosts import AllowedHosts
from jobtide.connectors.kafka import connection, fetching
from jobtide.connectors.kafka.client import Client
from jobtide.connectors.kafka.settings import KafkaSettings, parse_endpoint
from jobtide.connectors.mailbox import Message
from jobtide.pipeline.events.queues import Partitions
from jobtide.pipeline.records.problem import ProblemError
from tests.connectors.watch import mailboxes
from tests.servers.ports import LOOPBACK
from tests.servers.waiting import eventually

TEXT = CompactString("utf-8")


class Joined(Response):
    API_KEY, API_VERSION = 76, 1
    SCHEMA = Schema(("throttle_time_ms", Int32), ("error_code", Int16))


class JoinShareGroup(RequestStruct):
    API_KEY, API_VERSION, RESPONSE_TYPE = 76, 1, Joined
    SCHEMA = Schema(
        *(
            ("group", TEXT),
            ("member", TEXT),
            ("epoch", Int32),
            ("rack", TEXT),
            ("topics", CompactArray(TEXT)),
        ),
        tagged_fields=(),
    )

    def prepare(self, versions):
        return self


class JoinConsumerGroup(RequestStruct):
    """By the protocol of Kafka 4."""

    API_KEY, API_VERSION, RESPONSE_TYPE = 68, 0, Joined
    SCHEMA = Schema(
        *(("group", TEXT), ("member", TEXT), ("epoch", Int32), ("instance", TEXT), ("rack", TEXT)),
        *(
            ("timeout_ms", Int32),
            ("topics", CompactArray(TEXT)),
            ("assignor", TEXT),
            ("has", CompactArray(Int32)),
        ),
        tagged_fields=(),
    )
    prepare = JoinShareGroup.prepare


async def join(kafka, request):
    client = Client(parse_endpoint({"bootstrapServers": kafka.address}), AllowedHosts())
    assert (await client.ask_any(request)).error_code == 0
    await client.aclose()


def login(kafka, sasl="plaintext"):
    return {"sasl": sasl, "username": kafka.user, "password": kafka.password}


@pytest.fixture
async def mailbox_of(kafka):
    async with mailboxes() as open_mailbox:

        def make(topic, **more):
            keys = {"bootstrapServers": kafka.address, "consumerGroup": topic, "topic": topic, **more}
            return open_mailbox(KafkaSettings.model_validate(keys | {"offsetResetPolicy": "earliest"}), keys)

        yield make


@pytest.mark.parametrize("version", [4, 5, 6, 7, 9])
async def test_older_versions_of_fetch_ring_and_leave_out_what_is_aborted(
    version, topics, watch, monkeypatch
):
    prepare, used = fetching._Fetch.prepare, set()

    def as_if_older(self, versions):
        used.add((request := prepare(self, versions | {1: (0, version)})).API_VERSION)
        return request

    monkeypatch.setattr(fetching._Fetch, "prepare", as_if_older)
    topic = await topics.create()
    watched = watch(topic)
    await watched.reads(ready=0)
    await topics.produce(topic, 3, transaction="abort")
    await topics.produce(topic, 2)
    await watched.reads(ready=2)
    assert (used, watched.problems) == ({version}, [])


async def test_a_login_is_renewed_before_the_broker_hangs_up(kafka, topics, watch, mailbox_of):
    topic = await topics.create()
    watched = watch(topic, bootstrapServers=kafka.brief_login_address, **login(kafka, "scram_sha256"))
    mailbox = mailbox_of(topic, bootstrapServers=kafka.brief_login_address, **login(kafka))
    for _ in range(8):
        await topics.produce(topic)
        await watched.reads(ready=1)
        [delivery] = await mailbox.take(1, ())
        await asyncio.sleep(0.3)
        await delivery.ack()
        assert (await watched.measured()).ready == 0
    assert watched.problems == []


async def test_a_share_group_is_refused(kafka, topics, watch):
    topic = await topics.create()
    await topics.produce(topic, 2)
    await join(kafka, JoinShareGroup(topic, secrets.token_urlsafe(16), 0, None, [topic]))
    assert "share group" in (await watch(topic).fails("GroupNotSupported")).message
    await watch(topic, consumerGroup=f"{topic}-other").reads(ready=2)


async def test_members_by_the_newer_protocol_are_seen(kafka, topics, watch):
    topic = await topics.create()
    await topics.produce(topic)
    watched = watch(topic)
    await watched.reads(partitions=Partitions(1, 1))
    await join(kafka, JoinConsumerGroup(topic, "", 0, None, None, 30_000, [topic], None, []))
    await watched.reads(partitions=Partitions(1, 1, held=True))


async def test_a_dead_letter_topic_never_expires_and_has_the_sources_limit(topics, mailbox_of):
    topic, dead = await topics.create(config={"max.message.bytes": "3000000"}), topics.name()
    await mailbox_of(topic).dead_letter(dead, Message(secrets.token_bytes(2_999_000), b""), {"why": "test"})
    wanted = {"max.message.bytes": str(3_000_000 + 2**16), "retention.ms": "-1", "retention.bytes": "-1"}
    reply = await topics._ask(DescribeConfigsRequest([(2, dead, list(wanted))]))
    assert {name: value for name, value, *_ in reply.resources[0][-1]} == wanted


async def test_a_refused_dead_letter_topic_is_not_made_by_publishing(topics, mailbox_of, monkeypatch):
    """The broker refuses this limit, as a policy might, and would create the topic on first use."""
    monkeypatch.setattr("jobtide.connectors.kafka.mailbox._HEADERS_BYTES", -(2**30))
    topic, dead = await topics.create(), topics.name()
    with pytest.raises(ProblemError, match="INVALID_CONFIG; or create it"):
        await mailbox_of(topic).dead_letter(dead, Message(b"body", b""), {})
    assert not await topics.exists(dead)


async def test_a_batch_is_unpacked_only_within_the_limit(kafka, topics, mailbox_of, monkeypatch):
    monkeypatch.setattr(fetching, "UNPACKED_BYTES_MAX", 2**20)
    for codec in ("gzip", "snappy", "lz4", "zstd"):
        topic = await topics.create()
        options = {"bootstrap_servers": kafka.address, "compression_type": codec, "max_request_size": 2**22}
        async with AIOKafkaProducer(**options) as producer:
            await producer.send_and_wait(topic, bytes(2**19))
            mailbox = mailbox_of(topic)
            assert [len(each.message.body) for each in await mailbox.take(5, ())] == [2**19]
            await producer.send_and_wait(topic, bytes(2**21))
        with pytest.raises(ProblemError, match="unpacks to more than 1 MiB"):
            await mailbox.take(5, ())


async def test_a_batch_that_is_too_large_to_read_still_counts(topics, watch, monkeypatch):
    monkeypatch.setattr(fetching._Fetch, "reply_bytes_max", 2**16)
    topic = await topics.create()
    await topics.produce(topic, [bytes(2**17), b"small"])
    watched = watch(topic)
    await watched.reads(ready=2)
    assert watched.problems == []


async def test_an_endless_reply_is_refused_by_its_size(watch):
    ended = []

    async def answer(reader, writer):
        request = await reader.readexactly(12)
        writer.write((connection.REPLY_BYTES_MAX + 1).to_bytes(4) + request[8:])
        ended.append(await asyncio.gather(reader.read(), return_exceptions=True))
        writer.close()

    async with await asyncio.start_server(answer, LOOPBACK, 0) as server:
        watched = watch("any", bootstrapServers=f"{LOOPBACK}:{server.sockets[0].getsockname()[1]}")
        assert "over 4 MiB" in (await watched.fails("MessageTooLarge")).message
        watched.monitor.close()
        await eventually(lambda: ended)
