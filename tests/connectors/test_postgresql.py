import asyncio

import asyncpg
import pytest

from jobtide import Level, ProblemError
from jobtide.connectors.keys import Login
from jobtide.connectors.postgresql.database import CONNECTIONS_MAX, QueryQueue
from jobtide.connectors.postgresql.settings import PostgresqlSettings
from tests.connectors.watch import repace, watching
from tests.feeds.postgresql import KINDS
from tests.servers.liars import liar
from tests.servers.ports import LOOPBACK, reserved_port
from tests.servers.postgresql import PostgreSQL

READY = b"R\0\0\0\x08\0\0\0\0S\0\0\0\x16server_version\x0018\0Z\0\0\0\x05I"


@pytest.fixture
async def feed(servers):
    async with KINDS["postgresql, with a channel"].open(servers) as new_feed:
        yield await new_feed()


async def test_it_conforms(feed, monkeypatch):
    repace(monkeypatch, QueryQueue, active_s=0.05)  # since a take sends no NOTIFY
    with reserved_port() as dead:
        await feed.check({"connection": f"host={LOOPBACK} port={dead} user=a"}, {"query": "TABLE absent"})


async def test_the_bell_outlasts_its_connection_and_connections_are_shared(feed, monkeypatch):
    repace(monkeypatch, QueryQueue, active_s=600, idle_s=600)
    ours = "FROM pg_stat_activity WHERE application_name = 'jobtide'"
    admin = await asyncpg.connect(feed.keys["connection"])
    async with watching("postgresql", *[feed.keys] * 30) as watch:
        for count in (1, 2):
            await watch.reads(ready=count - 1)
            await asyncio.sleep(0.5)
            await feed.publish()
            await watch.reads(ready=count)
            assert len(await admin.fetch(f"SELECT pg_terminate_backend(pid) {ours}")) <= CONNECTIONS_MAX + 1
    await admin.close()


async def test_what_a_query_may_give_and_do(feed, servers, monkeypatch):
    async def check(change, reason=None, words="", **reading):
        async with watching("postgresql", feed.keys | {"listenChannel": ""} | change) as watch:
            if reason:
                message = (await watch.fails(reason)).message
                assert words in message and "hunter2" not in message
            else:
                await watch.reads(**reading)

    server = servers[PostgreSQL]
    monkeypatch.setenv("PGPASSWORD", server.password)
    apart = {"connection": "", "host": LOOPBACK, "port": str(server.port), "userName": server.user}
    secure = apart | {"password": server.password, "sslmode": "verify-full"}
    await feed.publish()
    await asyncio.gather(
        check({"query": "SELECT 2.5::numeric"}, ready=3),
        check({"query": "SELECT generate_series(4, 1e12)"}, ready=4),
        check({"query": "SELECT 2.5", "measures": "level"}, level=Level(2.5, True)),
        check(secure | {"ca": server.ca_pem}, ready=1),
        check(secure, "TlsFailed"),
        check(apart, "AuthenticationFailed"),
        check(apart | {"password": "hunter2"}, "AuthenticationFailed"),
        check({"connection": f"{server.url}x"}, "QueueNotFound"),
        check({"query": "DELETE FROM tasks RETURNING 1"}, "QueryFailed", "read-only"),
        check({"query": "COMMIT; DELETE FROM tasks"}, "QueryFailed", "multiple commands"),
        check({"query": "SELECT pg_sleep(60)", "timeout": "100"}, "QueryFailed", "timeout"),
        check({"query": "SELECT ('hunter' || 2)::int"}, "QueryFailed", "22P02"),
        check({"query": "SELECT $1::int"}, "QueryFailed", "parameter"),
        check({"query": "SELECT NULL"}, "NotANumber"),
        check({"query": "SELECT 'hunter' || 2"}, "NotANumber"),
        check({"query": "SELECT repeat('x', 5000000)"}, "BrokerUnreachable", "too long"),
    )
    assert await feed.take()


async def test_a_server_that_lies_gives_a_reason():
    async def check(opening, then, words):
        async with liar(opening, then) as address:
            keys = {"connection": f"postgres://a@{address}?sslmode=disable", "timeout": "100"}
            async with watching("postgresql", keys | {"query": "SELECT 1", "targetQueryValue": "1"}) as watch:
                assert words in (await watch.fails("BrokerUnreachable")).message

    await asyncio.gather(
        check(b"R\0\0\0\x08junk", b"", "isn't PostgreSQL"),
        check(b"R\x7f\xff\xff\xff", b"x", "too long"),
        check(READY + b"N\x7f\xff\xff\xff", b"x", "too long"),
        check(READY, b"", "doesn't answer"),
    )


def locate(parameters):
    return PostgresqlSettings.model_validate({"query": "SELECT 1", "targetQueryValue": 1}).locate(parameters)


@pytest.mark.parametrize(
    "text",
    [
        "postgres://me:it%27s%20me@DB.svc:6432/work?sslmode=require&connect_timeout=5",
        r"host = db.svc port=6432 user=me password='it\'s me' dbname=work sslmode=require",
    ],
)
def test_both_forms_of_connection_string(text):
    it = locate({"connection": text})
    assert (it.address, it.login, it.database) == (("db.svc", 6432), Login("me", "it's me"), "work")
    assert it.sslmode == "require"


@pytest.mark.parametrize(
    "text", ["host=/run user=a", "host=a,b user=a", "postgres://a@b?passfile=/etc/x", "host=a", "hunter2"]
)
def test_what_would_reach_the_controllers_own_is_refused(text):
    with pytest.raises(ProblemError, match=r"^connection must"):
        locate({"connection": text})
