"""`prometheus`, `metrics-api`, `external` and `external-push`."""

import asyncio
import ssl
import struct

import pytest
import trustme
from aiohttp import web
from pydantic import ValidationError

from jobtide import Level, Pace, ProblemError, Queue
from jobtide.connectors import poller
from jobtide.connectors.external.scaler import ScalerQueue
from jobtide.connectors.metrics.locations import check_location, find
from tests.connectors.watch import repace, split, watching
from tests.feeds.numbers import KINDS, metric, running_scaler, serving
from tests.servers.liars import liar
from tests.servers.ports import LOOPBACK, reserved_port
from tests.servers.prometheus import Prometheus

API = {"valueLocation": "n", "targetValue": "1"}
QUERY = {"query": "up", "threshold": "1"}


@pytest.fixture
def tls():
    """A server's context, which asks for a client's certificate; and the client's parameters."""
    authority, context = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert(LOOPBACK).configure_cert(context)
    authority.configure_trust(context)
    context.verify_mode, client = ssl.CERT_REQUIRED, authority.issue_cert("client")
    pems = (authority.cert_pem, client.cert_chain_pems[0], client.private_key_pem)
    return context, [each.bytes().decode() for each in pems]


@pytest.mark.parametrize("kind", KINDS)
async def test_it_conforms(kind, servers, monkeypatch):
    quick = Pace(0.05, 0.05, 0.05)
    for queue, name in ((Queue, "pace"), (ScalerQueue, "pace"), (ScalerQueue, "pace_with_bell")):
        monkeypatch.setattr(queue, name, quick)
    monkeypatch.setattr(poller, "STALE_INTERVAL_S", 0.05)
    with reserved_port() as port:
        dead = f"{LOOPBACK}:{port}"
        broken = {
            "prometheus": [{"serverAddress": f"http://{dead}"}, {"query": "sum("}],
            "metrics-api": [{"url": f"http://{dead}"}, {"token": "hunter2"}, {"valueLocation": "absent"}],
        }.get(kind, [{"scalerAddress": dead}, {"queue": "absent"}])
        async with KINDS[kind].open(servers) as new_feed:
            await (await new_feed()).check(*broken)


async def test_what_a_query_may_give(servers):
    async def check(query, reason=None, warning=None, reading=None, **keys):
        keys |= {"serverAddress": f"{servers[Prometheus].url}/", "query": query, "threshold": "1"}
        async with watching("prometheus", keys) as watch:
            await (watch.fails(reason) if reason else watch.reads(warning, **reading))

    await asyncio.gather(
        check("0.1 * 3 * 10", reading={"ready": 3, "stale": True}),
        check("vector(2.5)", reading={"level": Level(2.5, False)}, measures="level", activationThreshold="3"),
        check("absent_metric", warning="NoData", reading={"ready": 0}),
        check("1 / 0", "NotANumber", ignoreNullValues="false"),
        check('vector(1) or label_replace(vector(2), "a", "b", "", "")', "NotANumber"),
        check("sum(", "QueryFailed"),
    )


async def test_each_way_to_log_in(tls):
    async def handle(request):
        if request.path == "/token":
            return web.json_response({"access_token": (await request.post())["scope"].replace(" ", "+")})
        seen.append({**request.headers, **request.query})
        return web.json_response({"n": 1, "data": {"resultType": "scalar", "result": [0, "1"]}})

    seen, (context, (ca, cert, key)) = [], tls
    async with serving(handle, tls=context) as url:
        oauth = {"oauthTokenURI": f"{url}/token", "clientID": "id", "scopes": "a,b"}
        custom = {"customAuthHeader": "X-Own", "customAuthValue": "v", "customHeaders": "X-Org=a, X-B=c=d"}
        for type, mode, keys, wanted in (
            ("prometheus", "bearer", {"bearerToken": "t\n"}, {"Authorization": "Bearer t"}),
            ("prometheus", "basic", {"username": "a", "password": "b"}, {"Authorization": "Basic YTpi"}),
            ("prometheus", "custom", custom, {"X-Own": "v", "X-Org": "a", "X-B": "c=d"}),
            ("prometheus", "oauth", oauth, {"Authorization": "Bearer a+b"}),
            ("prometheus", "", {"queryParameters": "a=b", "namespace": "n"}, {"a": "b", "namespace": "n"}),
            ("metrics-api", "apiKey", {"apiKey": "k"}, {"X-API-KEY": "k"}),
            ("metrics-api", "apiKey", {"apiKey": "k&", "method": "query"}, {"api_key": "k&"}),
        ):
            keys |= dict.fromkeys(("url", "serverAddress"), url) | {"ca": ca, "cert": cert, "key": key}
            keys |= dict.fromkeys(("authMode", "authModes"), f"tls, {mode}")
            async with watching(type, API | QUERY | keys) as watch:
                await watch.reads(ready=1)
            assert wanted.items() <= seen[-1].items()
        async with watching("metrics-api", API | {"url": url}) as watch:
            await watch.fails("TlsFailed")


@pytest.mark.parametrize(
    ("format", "body", "location", "value"),
    [
        ("json", '\ufeff{"a.b": [{"n": 1}, {"n": 2}]}', r"a\.b.1.n", 2),
        ("json", '{"tasks": [1, 2, 3]}', "tasks.#", 3),
        ("json", '[{"name": "a", "n": 1}, {"name": "b.c", "n": "2Ki"}]', '#(name=="b.c").n', 2048),
        ("yaml", "a:\r\n  - {id: 7, n: 1500m}\r\n", "a.#(id==7).n", 1.5),
        ("xml", "<r><q><n>1</n></q><q><n>2</n></q></r>", "r.q.1.n", "2"),
        ("prometheus", '# HELP n\nnn 9\nn{q="ab"} 1\nn{x="y",q="a"} 2 1700000000\n', 'n{q="a"}', 2),
    ],
)
def test_locations(format, body, location, value):
    check_location(location, format)
    assert find(body.encode(), location, format) == value


@pytest.mark.parametrize(
    ("type", "keys", "words"),
    [
        *(
            ("metrics-api", {"valueLocation": each}, "valueLocation must")
            for each in ("a.#.n", "a*", "a|@this")
        ),
        ("metrics-api", {"aggregateFromKubeServiceEndpoints": "true"}, "isn't supported"),
        ("metrics-api", {"url": "file:///etc/passwd"}, "url must"),
        ("metrics-api", {"authMode": "bearer"}, "needs the parameter bearerToken"),
        ("prometheus", {"customHeaders": "A=b\r\nC: d"}, "one line"),
        ("external", {"tlsCertFile": "/etc/x"}, "caCert"),
    ],
)
def test_what_is_refused(type, keys, words):
    addresses = {"url": "http://a", "serverAddress": "http://a", "scalerAddress": "a:1"}
    with pytest.raises((ProblemError, ValidationError), match=words):
        settings, parameters = split(type, API | QUERY | addresses | keys)
        settings.check(parameters)


async def test_a_server_that_lies_gives_a_reason():
    async def check(type, opening, then, words):
        async with liar(opening, then) as address:
            keys = dict.fromkeys(("url", "serverAddress"), f"http://{address}") | {"timeout": "2s"}
            keys |= dict.fromkeys(("scalerAddress", "natsServerMonitoringEndpoint"), address)
            async with watching(type, API | QUERY | keys | {"stream": "a", "consumer": "b"}) as watch:
                assert words in (await watch.reported()).problem.message

    def reply(body):
        return b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%b" % (len(body), body)

    await asyncio.gather(
        *(
            check(type, *case)
            for type in ("prometheus", "metrics-api", "nats-jetstream")
            for case in (
                (reply(b"<html>"), b"", "isn't"),
                (b"HTTP/1.1 200 OK\r\n\r\n", b" ", "too long"),
                (b"HTTP/1.1 302 Found\r\nLocation: /\r\n\r\n", b"", "redirects"),
            )
        ),
        check("metrics-api", reply(b'{"n": null}'), b"", "isn't a finite number"),
        check("nats-jetstream", reply(b"{}"), b"", "isn't its monitoring"),
        check("prometheus", b"", b"", "doesn't answer"),
        check("external", reply(b"<html>"), b"", "The scaler at"),
    )


async def test_a_scaler_is_told_what_keda_tells_it_and_a_push_rings(tls, monkeypatch):
    repace(monkeypatch, ScalerQueue, active_s=600, idle_s=600)
    context, pems = tls
    context.set_alpn_protocols(["h2"])
    async with running_scaler(context) as scaler:
        feed = await scaler.memory.new_feed("external-push", scaler.metadata | {"secretFromEnv": "VARIABLE"})
        keys = feed.keys | dict(zip(("caCert", "tlsClientCert", "tlsClientKey"), pems, strict=True))
        settings, parameters = split(feed.type, feed.keys)
        assert "secret" in settings.parameter_sources and parameters.keys() == {"scalerAddress"}
        async with watching(
            feed.type, feed.keys, name="videos", parameters=keys | {"secret": "hunter2"}
        ) as watch:
            await watch.reads(ready=0)
            assert scaler.references == [
                {1: b"videos", 2: b"default"},
                feed.keys | {"secretFromEnv": "hunter2"},
            ]
            await asyncio.sleep(0.2)
            await feed.publish(2)
            await watch.reads(ready=2)


@pytest.mark.parametrize(
    ("replies", "outcome"),
    [
        ({"GetMetricSpec": metric(5), "GetMetrics": metric(11)}, 3),
        ({"GetMetrics": b"\x0a\x0b\x10\x01\x19" + struct.pack("<d", 6.5)}, 7),
        ({"IsActive": b""}, 0),
        ({"GetMetricSpec": metric(0)}, "no target"),
        ({"GetMetrics": b""}, "no value"),
        ({"GetMetrics": b"\xff" * 9}, "isn't a scaler"),
        ({"GetMetrics": metric(1) * 10**6}, "too long"),
    ],
    ids=range(7),
)
async def test_what_a_scaler_may_say(replies, outcome):
    async with running_scaler() as scaler:
        feed, scaler.replies = await scaler.memory.new_feed("external", scaler.metadata), replies
        await feed.publish()
        async with watching(feed.type, feed.keys) as watch:
            event = await watch.reported()
            assert (
                outcome in event.problem.message
                if isinstance(outcome, str)
                else event.reading.ready == outcome
            )
