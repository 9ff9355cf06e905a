import asyncio
import random
from contextlib import AsyncExitStack
from urllib.parse import quote

import pytest

from jobtide.connectors.kafka import connection
from jobtide.connectors.kafka.topic import KafkaTopic
from jobtide.connectors.topics import Letter
from jobtide.pipeline.records.problem import ProblemError
from tests.servers.waiting import eventually


@pytest.fixture
async def open_topic(kafka, topics, quiet):
    async with AsyncExitStack() as cleanup:

        def open_topic(name, address=kafka.address, query=""):
            topic = KafkaTopic.from_url(f"kafka://{address}/{name}?{query}")
            cleanup.push_async_callback(topic.aclose)
            return topic

        yield open_topic


def letters(*bodies, key="key"):
    return [Letter(body, "id", key, "route") for body in bodies]


async def take(bodies, count):
    async with asyncio.timeout(15):
        return [await anext(bodies) for _ in range(count)]


async def test_letters_with_one_key_stay_in_order_on_one_partition(topics, open_topic):
    name = await topics.create(4)
    topic = open_topic(name)
    sent = [Letter(b"%d " % number * 400, "id", f"key-{number % 7}", "") for number in range(1500)]
    await topic.publish(sent[:1000])
    await topic.publish(sent[1000:])

    records = await topics.read(name)
    assert len({each.partition for each in records}) > 1
    for key in {each.key for each in sent}:
        with_key = [each for each in records if each.key == key.encode()]
        assert [each.value for each in with_key] == [each.body for each in sent if each.key == key]
        assert len({each.partition for each in with_key}) == 1


async def test_publishing_creates_the_topic(topics, open_topic):
    name = topics.name()
    await open_topic(name).publish(letters(b"first"))

    assert [each.value for each in await topics.read(name)] == [b"first"]


async def test_a_topic_that_may_not_be_created_is_named(kafka, topics, open_topic):
    name = topics.name()
    await topics.allow(kafka.user, "describe", "topic", name)
    await topics.allow("somebody", "create", "cluster", "kafka-cluster")
    topic = open_topic(name, f"{kafka.user}:{kafka.password}@{kafka.sasl_address}", "sasl=plaintext")

    with pytest.raises(ProblemError, match=f"topic '{name}' is refused: the user needs the Write or Create"):
        await topic.publish(letters(b"first"))


async def test_a_letter_is_as_large_as_it_compresses(topics, open_topic):
    name = await topics.create()
    topic = open_topic(name)
    with pytest.raises(ProblemError, match=r"max\.message\.bytes"):
        await topic.publish(letters(random.randbytes(2**21)))
    await topic.publish(letters(b"a" * 2**22))

    assert [len(body) async for _, body in topic.read_all()] == [2**22]


async def test_a_batch_that_is_sent_again_is_stored_once(topics, open_topic, monkeypatch):
    name = await topics.create()
    ask, lost = connection.Connection.ask, []

    async def lose_first_confirmation(self, request, **options):
        reply = await ask(self, request, **options)
        if type(request).__name__ == "ProduceRequest" and not lost:
            lost.append(reply)
            raise ProblemError("BrokerUnreachable", "the reply was lost")
        return reply

    monkeypatch.setattr(connection.Connection, "ask", lose_first_confirmation)
    await open_topic(name).publish(letters(b"once"))

    assert lost and [each.value for each in await topics.read(name)] == [b"once"]


async def test_publishing_fails_while_the_broker_is_down_or_frozen(kafka, topics, open_topic, impatient):
    name = await topics.create()
    async with kafka.proxy() as proxy:
        topic = open_topic(name, kafka.proxied_address)
        await topic.publish(letters(b"before"))
        await proxy.down()
        with pytest.raises(ProblemError, match="connection refused"):
            await topic.publish(letters(b"lost"))
        await proxy.up()
        proxy.freeze()
        with pytest.raises(ProblemError, match="doesn't answer"):
            await topic.publish(letters(b"lost"))
        proxy.thaw()
        await topic.publish(letters(b"after"))

    assert [each.value for each in await topics.read(name)] == [b"before", b"after"]


async def test_a_subscription_hears_what_is_committed_after_it_began(topics, open_topic):
    name = await topics.create(2)
    await topics.produce(name, [b"old"])
    groups = await topics.groups()
    async with open_topic(name).subscription() as bodies:
        await topics.produce(name, [b"aborted"], transaction="abort")
        await topics.produce(name, [b"committed"], transaction="commit")
        for codec in ("gzip", "snappy", "lz4", "zstd"):
            await topics.produce(name, [codec.encode() * 100], compression=codec)
        heard = await take(bodies, 5)
        await topics.grow(name, 3)
        await topics.produce(name, [b"new partition"], partition=2)

        assert heard == [b"committed", b"gzip" * 100, b"snappy" * 100, b"lz4" * 100, b"zstd" * 100]
        assert await take(bodies, 1) == [b"new partition"]
        assert await topics.groups() == groups


async def test_a_subscription_waits_for_its_topic_and_never_creates_it(topics, open_topic):
    name = topics.name()
    async with open_topic(name).subscription() as bodies:
        for body in (b"created", b"created again"):
            taking = asyncio.create_task(take(bodies, 2))
            await asyncio.sleep(1.2)
            assert not await topics.exists(name)
            await topics.create(name=name)
            await topics.produce(name, [body, body])
            assert await taking == [body, body]
            await topics.delete(name)


async def test_a_subscription_does_not_begin_without_the_right_to_read(kafka, topics, open_topic):
    name = await topics.create()
    await topics.allow(kafka.user, "describe", "topic", name)
    topic = open_topic(name, f"{kafka.user}:{kafka.password}@{kafka.sasl_address}", "sasl=plaintext")

    with pytest.raises(ProblemError, match=f"topic '{name}' is refused: the user needs the Read"):
        async with topic.subscription():
            pass


async def test_a_subscription_resumes_after_a_failure(kafka, topics, open_topic):
    name = await topics.create()
    topic = open_topic(name, kafka.proxied_address)
    async with kafka.proxy() as proxy:
        with pytest.raises(ProblemError):
            async with topic.subscription() as bodies:
                await topics.produce(name, [b"before"])
                assert await take(bodies, 1) == [b"before"]
                await proxy.down()
                await topics.produce(name, [b"expired", b"during"])
                await topics.expire(name, 2)
                await take(bodies, 1)
        with pytest.raises(ProblemError):
            async with topic.subscription():
                pass
        await proxy.up()

        async def resumed():
            try:
                async with topic.subscription() as bodies:
                    return await take(bodies, 1)
            except ProblemError:
                return None

        assert await eventually(resumed) == [b"during"]


async def test_read_all_gives_each_partition_up_to_its_end_at_the_time(topics, open_topic):
    name = await topics.create(3)
    many = [b"%1000d" % number for number in range(600)]
    await topics.produce(name, [b"expired", *many], key=b"k")
    await topics.expire(name, 1)
    await topics.produce(name, [b"last"], partition=2)
    await topics.produce(name, [b"aborted"], partition=2, transaction="abort")

    records = open_topic(name).read_all()
    first = await anext(records)
    await topics.produce(name, [b"too late"], partition=2)

    assert [first] + [each async for each in records] == [*((b"k", body) for body in many), (None, b"last")]


async def test_read_all_names_a_missing_topic(topics, open_topic):
    name = topics.name()
    with pytest.raises(ProblemError, match=f"'{name}' doesn't exist"):
        await anext(open_topic(name).read_all())
    assert not await topics.exists(name)


async def test_credentials_come_from_the_url_or_from_files(kafka, topics, open_topic, tmp_path):
    name = await topics.create()
    files = {"ca": kafka.ca_pem, "cert": kafka.client_cert_pem, "key": kafka.client_key_pem}
    for key, text in {**files, "password": f"{kafka.password}\n"}.items():
        (tmp_path / key).write_text(text)
    scram = f"tls=enable&ca={quote(kafka.ca_pem)}&sasl=scram_sha512"
    ways = [
        (kafka.mtls_address, "tls=enable&" + "&".join(f"{key}File={tmp_path / key}" for key in files)),
        (kafka.sasl_tls_address, f"{scram}&username={kafka.user}&passwordFile={tmp_path}/password"),
        (f"{kafka.user}:{kafka.password}@{kafka.sasl_address}", "sasl=plaintext"),
    ]
    for address, query in ways:
        topic = open_topic(name, address, query)
        await topic.publish(letters(b"hello"))
        assert topic.name == f"kafka://{address.rpartition('@')[2]}/{name}"

    assert len(await topics.read(name)) == len(ways)


@pytest.mark.parametrize(
    ("url", "message"),
    [
        ("amqp://u:hunter2@broker/t", "must be kafka://"),
        ("kafka://broker:9092", "must be kafka://"),
        ("kafka://u:hunter2/x@broker/t", "percent-escaped"),
        ("kafka://u:hunter2/t", "the servers must be HOST:PORT"),
        ("kafka://broker/a,b", "the topic must be one name"),
        ("kafka://broker/t?acks=hunter2", "unknown query key 'acks'"),
        ("kafka://broker/t?sasl=plaintext&password=a&hunter2", "unknown query key:"),
        ("kafka://u:hunter2@broker/t", "username has no effect without sasl="),
        ("kafka://broker/t?ca=hunter2", "ca has no effect without tls="),
        ("kafka://broker/t?tls=true", "tls must be enable or disable"),
        ("kafka://broker/t?tls=enable&unsafeSsl=hunter2", "unsafeSsl must be true or false"),
        ("kafka://broker/t?tls=enable&ca=hunter2", "ca must be certificates"),
        ("kafka://broker/t?sasl=gssapi", "gssapi"),
        ("kafka://u:hunter2@broker/t?sasl=plaintext&password=hunter2", "password is given twice"),
        ("kafka://u@broker/t?sasl=plaintext&passwordFile=absent/hunter2", "passwordFile can't be read"),
    ],
)
def test_a_bad_url_is_refused_in_one_line_without_its_secrets(url, message):
    with pytest.raises(ValueError, match=message) as refusal:
        KafkaTopic.from_url(url)
    assert "hunter2" not in str(refusal.value) and "\n" not in str(refusal.value)
