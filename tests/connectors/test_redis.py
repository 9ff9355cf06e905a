"""The Redis types on real servers. With the safety readings put off, only a bell can bring a reading."""

import asyncio
import time
from contextlib import AsyncExitStack

import orjson
import pytest

from jobtide import ProblemError, Queue, check_mailbox
from jobtide.connectors.hosts import AllowedHosts, HostPattern
from jobtide.connectors.redis.client import slot_of
from jobtide.connectors.trigger_types import TRIGGER_TYPES
from tests.connectors.watch import mailboxes, repace, split, watching
from tests.feeds.feed import new_name
from tests.feeds.redis import KINDS, reach
from tests.servers.liars import liar
from tests.servers.ports import LOOPBACK, reserved_port
from tests.servers.redis import Redis, RedisCluster, RedisSentinel
from tests.servers.waiting import eventually


@pytest.fixture
def only_bells(monkeypatch):
    repace(monkeypatch, Queue, active_s=600, idle_s=600)


@pytest.fixture
async def single(servers):
    """A client, and the keys of a trigger on a new list or stream."""
    client, metadata, secrets = reach(servers[Redis])
    async with client:
        name = new_name()
        yield client, name, metadata | secrets | {"listName": name, "stream": name, "consumerGroup": "g"}


async def test_every_form_conforms(servers, monkeypatch):
    repace(monkeypatch, Queue, active_s=0.05)  # Redis rings for no take or ack on a stream

    async def check(type, new_feed):
        feed = await new_feed()
        broken = [{"password": "hunter2"}, dict.fromkeys(("address", "addresses"), dead)]
        broken += [{"stream": "absent"}] * ("streams" in type)
        broken += [{"sentinelMaster": "absent"}, {"sentinelPassword": "hunter2"}] * ("sentinel" in type)
        await feed.check(*broken)
        if "streams" in type:
            feed = await new_feed()
            await check_mailbox(TRIGGER_TYPES[type], feed.keys, publish=feed.send, dead_letter=new_name())

    async with AsyncExitStack() as stack:
        dead = f"{LOOPBACK}:{stack.enter_context(reserved_port())}"
        for type, kind in KINDS.items():
            await check(type, await stack.enter_async_context(kind.open(servers)))


async def test_any_collection_counts_and_rings(single, only_bells):
    client, name, keys = single
    async with watching("redis", keys) as watch:
        await watch.reads(ready=0)
        for count, command in enumerate(
            ("RPUSH {} a", "SADD {} a b", "ZADD {} 1 a 2 b 3 c", "HSET {} a 1"), 1
        ):
            await client.delete(name)
            await client.execute_command(*command.format(name).split())
            await watch.reads(ready=count % 4 or 1)
        await client.set(name, "text")
        await watch.fails("WrongType")


async def test_a_stream_is_counted_through_deletions_and_trims(single):
    client, name, keys = single
    async with watching("redis-streams", keys) as watch:
        await watch.fails("QueueNotFound")
        ids = [await client.xadd(name, {"n": n}) for n in range(30)]
        await watch.reads("GroupNotFound", ready=30, arrivals=30)
        await client.xgroup_create(name, "g", 0)
        await client.xreadgroup("g", "worker", {name: ">"}, count=3)
        await client.xdel(name, ids[5], ids[29])
        await watch.reads(ready=25, unacked=3, arrivals=30)
        async with watching("redis-streams", keys | {"reclaimAfter": "1ms"}) as reclaiming:
            await reclaiming.reads(ready=28, unacked=0)
        await client.xtrim(name, maxlen=12, approximate=False)
        await watch.reads(ready=12, unacked=3)
        await client.delete(name)
        await client.xgroup_create(name, "g", 0, mkstream=True)
        async with client.pipeline() as adding:
            for n in range(1500):
                adding.xadd(name, {"n": n})
            await adding.xreadgroup("g", "worker", {name: ">"}, count=1).execute()
        await watch.reads(ready=1499, unacked=1)
        watch.check_contract()


async def test_an_entry_is_json_and_comes_back_whole_from_the_dead_letters(single):
    client, name, keys = single
    entries = [{b"video": "é.mp4".encode(), b"size": b"3"}, {b"raw": b"\xff\x00", b"\xfe": b""}]
    ids = [await client.xadd(name, each) for each in entries]
    async with mailboxes() as open_mailbox:
        mailbox = open_mailbox(*split("redis-streams", keys))
        taken = await mailbox.take(5, ())
        assert orjson.loads(taken[0].message.body) == {"video": "é.mp4", "size": "3"}
        # After a crash, what was in hand must still show, or nothing would take it again.
        async with watching("redis-streams", keys, dispatched=True) as watch:
            await watch.reads(ready=2, unacked=0)
        for each in taken:
            await mailbox.dead_letter(f"{name}.dead", each.message, {"x-jobtide-reason": "Failed"})
            await each.ack()
        letters, _ = await mailbox.open_dead_letters(f"{name}.dead")
        for letter, entry_id in zip(await letters.take(5, ()), ids, strict=True):
            details = letters.describe(letter.message)
            assert (details.id, details.headers) == (entry_id.decode(), {"x-jobtide-reason": "Failed"})
            assert details.time == pytest.approx(time.time(), abs=60)
            await mailbox.send_back(letter.message)
            await letter.ack()
    assert [fields for _, fields in await client.xrange(name)] == entries * 2
    assert await client.xlen(f"{name}.dead") == 0


async def test_tls_rights_and_one_connection_for_all(servers, single):
    (client, name, keys), server = single, servers[Redis]
    secure = keys | {"address": f"{LOOPBACK}:{server.tls_port}", "tls": "enable", "databaseIndex": "2"}
    await client.rpush(name, "in database 0")
    await client.execute_command("ACL", "SETUSER", name, "on", ">pw", f"~{name}*", "+llen")
    limited = keys | {"username": name, "password": "pw"}
    async with watching("redis", secure | {"ca": server.ca_pem}) as watch:
        await watch.reads(ready=0)
    for type, wrong, reason in (
        ("redis", secure, "TlsFailed"),
        ("redis", keys | {"password": ""}, "AuthenticationFailed"),
        ("redis", limited | {"listName": "other"}, "AccessRefused"),
        ("redis-streams", limited, "AccessRefused"),
        ("redis-streams", keys, "WrongType"),
    ):
        async with watching(type, wrong) as watch:
            await watch.fails(reason)
    async with watching("redis", *(limited | {"listName": f"{name}{n or ''}"} for n in range(50))) as watch:
        await watch.reads("BellFailed", ready=1)
        await client.rpush(name, "polled")
        await watch.reads("BellFailed", ready=2)
        assert [each["user"] for each in await client.client_list()].count(name) == 1


async def test_the_bell_follows_sentinels_from_a_frozen_primary(only_bells):
    with RedisSentinel() as server:
        _, metadata, secrets = reach(server)
        keys, (old, new) = metadata | secrets | {"listName": "q"}, server.ports
        only_sentinel = AllowedHosts((HostPattern(LOOPBACK, server.sentinel_port),))
        async with watching("redis-sentinel", keys, allowed=only_sentinel) as watch:
            assert str(old) in (await watch.fails("HostNotAllowed")).message
        async with watching("redis-sentinel", keys) as watch:
            await watch.reads(ready=0)
            server.freeze()
            await eventually(lambda: server.primary_port == new, timeout=30)
            for count in (1, 2):
                server.ask(new, "RPUSH", "q", "work")
                await watch.reads(ready=count)


async def test_the_bell_follows_a_slot_that_moves_and_a_fail_over(only_bells):
    with RedisCluster() as server:
        _, metadata, secrets = reach(server)
        (first, second, replica), key = server.ports, "{a}.q"
        slot = slot_of(key.encode())
        assert slot == server.ask(first, "CLUSTER", "KEYSLOT", key) > 8191
        async with watching("redis-cluster", metadata | secrets | {"listName": key}) as watch:
            server.ask(second, "RPUSH", key, "work")
            await watch.reads(ready=1)
            server.ask(first, "CLUSTER", "SETSLOT", slot, "IMPORTING", server.id_of(second))
            server.ask(second, "CLUSTER", "SETSLOT", slot, "MIGRATING", server.id_of(first))
            server.ask(second, "MIGRATE", LOOPBACK, first, key, 0, 5000, "AUTH", server.password)
            assert (await watch.measured()).ready == 1  # by ASK
            for port in (first, second):
                server.ask(port, "CLUSTER", "SETSLOT", slot, "NODE", server.id_of(first))
            server.ask(first, "RPUSH", key, "work")
            await watch.reads(ready=2)
            assert watch.problems == [] and 0 not in [each.ready for each in watch.readings[1:]]
            await eventually(
                lambda: [slot, slot] in [it[:2] for it in server.ask(replica, "CLUSTER", "SLOTS")]
            )
            server.stop(cleanly=False)
            server.ask(replica, "CLUSTER", "FAILOVER", "TAKEOVER")
            for count in (3, 4):
                server.ask(replica, "RPUSH", key, "work")
                await watch.reads(ready=count)


async def test_a_server_that_lies_gives_a_reason():
    async def check(type, opening, then, words):
        async with liar(opening, then) as address:
            keys = {"address": address, "addresses": address, "listName": "q", "stream": "q"}
            async with watching(type, keys) as watch:
                assert words in (await watch.fails("BrokerUnreachable")).message
                assert watch.readings == []

    await asyncio.gather(
        check("redis", b"HTTP/1.1 400 Bad Request\r\n\r\n", b"", "isn't Redis"),
        check("redis", b"*2147483647\r\n", b"", "over 4 MiB"),
        check("redis", b"$9999999999\r\n", b"x", "over 4 MiB"),
        check("redis", b"", b">1\r\n+x\r\n", "over 4 MiB"),
        check("redis", b"+", b"x", "isn't Redis"),
        check("redis-streams", b"", b"*1\r\n", "isn't Redis"),
        check("redis-cluster", b"+OK\r\n", b"+OK\r\n", "isn't Redis"),
        check("redis", b"", b"", "doesn't answer"),
    )


@pytest.mark.parametrize(
    ("type", "keys", "message"),
    [
        ("redis", {"host": "a"}, "address is required, or host and port"),
        ("redis", {"address": "redis://:hunter2@a:1"}, "address must be HOST:PORT, with no scheme or login"),
        ("redis-cluster", {"hosts": "a,b", "ports": "1"}, "ports must be one number for each host"),
    ],
)
def test_wrong_addresses(type, keys, message):
    settings, parameters = split(type, keys | {"listName": "q"})
    with pytest.raises(ProblemError, match=f"^{message}$"):
        settings.check(parameters)
