"""The management API: as the trigger's host, and as `managementHost`."""

import asyncio
import secrets
import ssl
import time
from contextlib import asynccontextmanager

import pytest
import trustme
from aiohttp import web

from jobtide.connectors.hosts import AllowedHosts, HostPattern
from jobtide.connectors.poller import Poller
from jobtide.connectors.rabbitmq import management
from jobtide.connectors.rabbitmq.management import Totals, level_of
from jobtide.connectors.rabbitmq.settings import RabbitSettings, parse_endpoint
from jobtide.connectors.rabbitmq.tap import Route
from jobtide.pipeline.events.queues import Level
from jobtide.pipeline.records.problem import ProblemError
from tests.connectors.watch import REPORTER, Watch
from tests.servers.kafka_oauth import TokenEndpoint
from tests.servers.ports import LOOPBACK, reserved_port
from tests.servers.waiting import eventually

COUNTS = {"name": "work", "type": "classic", "messages": 3, "messages_ready": 2}


def settings(**keys):
    return RabbitSettings.model_validate({"queueName": "work", **keys})


@pytest.fixture
def http(rabbitmq):
    return rabbitmq.management_url.replace("//", f"//{rabbitmq.user}:{rabbitmq.password}@")


@asynccontextmanager
async def serving(handler, tls=None):
    app = web.Application()
    app.add_routes([web.get("/{path:.*}", handler)])
    runner = web.AppRunner(app, shutdown_timeout=0.1)
    await runner.setup()
    with reserved_port() as port:
        await web.TCPSite(runner, LOOPBACK, port, ssl_context=tls).start()
        try:
            yield f"{'https' if tls else 'http'}://{LOOPBACK}:{port}"
        finally:
            await runner.cleanup()


async def test_case_23_every_spelling_of_the_default_vhost(watch, queues, http, channel):
    queue = await queues.declare(name=f"a b/c+é%{secrets.token_hex(4)}")
    watches = [watch(queue, host=http + path) for path in ("", "/", "//", "/%2F")]
    await queues.publish(queue, 3)
    await channel.basic_get(queue.name)
    for each in watches:
        await each.reads(ready=2, unacked=1, stale=False)
    await watches[0].measured()


async def test_case_5_every_page_of_a_pattern_counts(watch, queues, http):
    prefix = secrets.token_hex(4)
    for name, count in (("a", 1), ("b", 2), ("c", 5), ("other", 9)):
        await queues.publish(await queues.declare(name=f"{prefix}.{name}"), count)
    pattern, keys = rf"^{prefix}\.[a-c]$", {"useRegex": True, "pageSize": 1}
    for operation, ready in (("sum", 8), ("max", 5), ("avg", 2)):
        await watch(pattern, keys | {"operation": operation}, host=http).reads(ready=ready)
    await watch(pattern, keys | {"pageSize": 9999}, host=http).reads(ready=8)
    await watch(f"^{prefix}$", keys, host=http).reads(ready=0)
    await watch("(", keys, host=http).fails("InvalidParameter")


async def test_a_quorum_queue_is_dated_back_and_rates_give_a_level(watch, queues, http):
    quorum, classic = await queues.declare("quorum"), await queues.declare()
    counted, rated = watch(quorum, host=http), watch(classic, {"mode": "MessageRate", "value": 1}, host=http)
    published_at = time.time()
    await queues.publish(quorum, 2)
    confirmed_at = time.time()

    async def has_a_rate():
        await queues.publish(classic)
        return rated.readings and rated.readings[-1].level.metric > 0

    await eventually(has_a_rate, timeout=30)
    assert (rated.readings[-1].ready, rated.readings[-1].level.active) == (0, True)
    await eventually(lambda: counted.readings[-1].asked_at > published_at)
    await counted.reads(ready=2, stale=True)
    assert all(each.ready == 2 for each in counted.readings if each.asked_at > confirmed_at)


async def test_failures_are_named_and_heal(watch, queues, http, rabbitmq):
    name = f"late-{secrets.token_hex(4)}"
    late = watch(name, host=http)
    await late.fails("QueueNotFound")
    await queues.declare(name=name)
    await late.reads(ready=0)
    problem = await watch(name, host=http, username="nobody", password="hunter2").fails(
        "AuthenticationFailed"
    )
    assert "hunter2" not in problem.message
    await watch(name, host=f"http://{LOOPBACK}:{rabbitmq.port}").fails("BrokerUnreachable")


async def test_answers_that_are_no_counts(connector):
    asked = []

    async def answer(request):
        asked.append(base := request.path.split("/")[1])
        if base == "moved":
            raise web.HTTPFound("/target/api/queues/%2F/work")
        await asyncio.sleep(5 if base == "slow" else 0)
        return web.Response(text={"page": "<html>hunter2", "huge": " " * 2**23}.get(base, "{}"))

    causes = {"moved": "redirects aren't", "slow": "doesn't answer", "page": "is not the", "huge": "too long"}
    async with serving(answer) as url:
        for base, cause in causes.items():
            keys = {"timeout": "100"} if base == "slow" else {}
            watched = Watch(connector, settings(**keys), {"host": f"{url}/{base}/"})
            message = (await watched.fails("BrokerUnreachable")).message
            watched.monitor.close()
            assert cause in message and "hunter2" not in message
    assert "target" not in asked


async def test_oauth_over_tls(connector):
    authority, tls = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert(LOOPBACK).configure_cert(tls)
    seen = []

    async def answer(request):
        seen.append(request.headers["Authorization"])
        return web.json_response(COUNTS, status=401 if len(seen) == 1 else 200)

    async with TokenEndpoint() as tokens, serving(answer, tls) as url:
        await Watch(connector, settings(), {"host": url}).fails("TlsFailed")
        parameters = {
            "host": url,
            "tls": "enable",
            "ca": authority.cert_pem.bytes().decode(),
            "oauthTokenURI": tokens.url,
            "clientID": tokens.client_id,
            "clientSecret": tokens.client_secret,
            "scopes": "read, tag",
            "endpointParams": "audience=rabbit",
        }
        watched = Watch(connector, settings(), parameters)
        await watched.reads(ready=2, unacked=1)
        await watched.measured()
    assert all(each.startswith("Bearer ey") for each in seen)
    # One token for the refusal, and one for all that came after.
    assert (
        tokens.requests
        == [{"grant_type": "client_credentials", "audience": "rabbit", "scope": "read tag"}] * 2
    )


async def test_management_host_finds_and_follows_the_bindings(
    watch, queues, rabbitmq, put, taps, channel, monkeypatch
):
    monkeypatch.setattr(management, "RECHECK_S", 0.1)
    queue = await queues.declare(exchange=True)
    watched = watch(queue.name, managementHost=rabbitmq.management_url)
    await watched.reads(arrivals=0)
    await queues.publish(queue)
    await watched.reads(ready=1, arrivals=1)

    topic, headers = f"{queue.name}-topic", f"{queue.name}-headers"
    put(f"exchanges/%2F/{topic}", {"type": "topic"})
    await channel.queue_bind(queue.name, topic, "a.*")
    await eventually(lambda: taps(topic) and taps(topic) == taps(queue.exchange))
    await watched.measured()
    await channel.basic_publish(b"", exchange=topic, routing_key="a.b")
    await watched.reads(ready=2, arrivals=2)

    put(f"exchanges/%2F/{headers}", {"type": "headers"})
    await channel.queue_bind(queue.name, headers, "")
    await watched.reads("ExchangeNotTappable", ready=2, arrivals=None)
    await eventually(lambda: not taps(topic))
    assert not taps(headers)


async def test_the_search_for_bindings_outlasts_an_unexpected_error_and_logs_it_once(monkeypatch, caplog):
    found = (Route("videos", "work"),)
    answers, told = iter([RuntimeError(), RuntimeError()]), []

    async def find(api, settings):
        if error := next(answers, None):
            raise error
        return found

    monkeypatch.setattr(management, "_find_routes", find)
    monkeypatch.setattr(management, "has_single_consumer", lambda *_: asyncio.sleep(0, False))
    monkeypatch.setattr(management, "RECHECK_S", 0)
    following = asyncio.create_task(
        management.follow_bindings(None, settings(), lambda *news: told.append(news))
    )
    await eventually(lambda: len(told) > 2)
    following.cancel()
    assert [(each, warning.reason) for each, warning, _ in told[:2]] == [((), "InternalError")] * 2
    assert (told[2], caplog.messages) == ((found, None, False), ["Can't find the bindings of queue 'work'"])


async def test_management_host_checks_what_is_named(watch, queues, rabbitmq, taps):
    queue, plain = await queues.declare(exchange=True), await queues.declare()
    checked = {"managementHost": rabbitmq.management_url}
    await watch(plain, **checked).reads(arrivals=None)
    await watch(queue, {"routingKey": "wrong"}, **checked).reads("BindingNotFound")
    await watch(plain, {"exchange": queue.exchange}, **checked).reads("BindingNotFound")
    await watch(plain, {"exchange": "absent"}, **checked).reads("ExchangeNotFound")
    await watch(plain, {"exchange": "amq.headers"}, **checked).reads("ExchangeNotTappable")
    refused = rabbitmq.management_url.replace("//", "//nobody:wrong@")
    await watch(queue, managementHost=refused).reads("AuthenticationFailed", ready=0)
    assert not taps(queue.exchange)


@pytest.mark.parametrize(
    ("path", "base", "vhost"),
    [("/vh", "", "vh"), ("/sub/vh", "/sub", "vh"), ("/sub/", "/sub", "/"), ("/a/b//", "/a/b", "/")],
)
def test_the_last_segment_is_the_vhost(path, base, vhost):
    endpoint = parse_endpoint({"host": f"https://rabbit{path}"})
    assert (endpoint.address.port, endpoint.api.base, endpoint.vhost) == (443, base, vhost)


@pytest.mark.parametrize(
    ("keys", "parameters", "named"),
    [
        ({}, {"host": "http://localhost:2"}, "--allow-host"),
        ({}, {"host": "amqp://localhost:1", "managementHost": "http://localhost:2"}, "--allow-host"),
        ({}, {"oauthTokenURI": "http://localhost:2", "clientID": "a"}, "--allow-host"),
        ({}, {"oauthTokenURI": "hunter2", "clientID": "a"}, "oauthTokenURI must"),
        ({}, {"oauthTokenURI": "http://localhost:1", "username": "a"}, "exclude each other"),
        ({}, {"workloadIdentityResource": "hunter2"}, "workloadIdentityResource"),
        ({}, {"host": "amqp://localhost:1", "managementHost": "hunter2"}, "managementHost must"),
        ({"exchange": "a"}, {}, "exchange is for"),
        ({"useRegex": True}, {"host": "amqp://localhost:1"}, "useRegex needs"),
        ({"mode": "MessageRate", "value": 1}, {"host": "amqp://localhost:1"}, "mode MessageRate needs"),
    ],
)
def test_what_is_refused_before_anything_is_dialled(keys, parameters, named):
    connector = Poller(AllowedHosts((HostPattern.parse("localhost:1"),)))
    with pytest.raises(ProblemError, match=named) as refusal:
        connector.monitor(settings(**keys), {"host": "http://localhost:1", **parameters}, REPORTER)
    assert "hunter2" not in str(refusal.value)


@pytest.mark.parametrize(
    ("mode", "messages", "published", "delivered", "metric", "active"),
    [
        ("MessageRate", 0, 2.5, 0, 2.5, True),
        ("MessageRate", 2, 2, 0, 2, False),
        ("MessageRate", 3, 0, 0, 0, True),
        ("DeliverGetRate", 9, 9, 1, 1, False),
        ("DeliverGetRate", 0, 0, 3, 3, True),
        ("PublishedToDeliveredRatio", 0, 10, 3, 3.333, True),
        ("PublishedToDeliveredRatio", 0, 1, 0, 2, True),
        ("PublishedToDeliveredRatio", 9, 0, 0, 0, False),
        ("ExpectedQueueConsumptionTime", 10, 4, 2, 6, True),
        ("ExpectedQueueConsumptionTime", 0, 0, 2, 0, False),
        ("ExpectedQueueConsumptionTime", 0, 0, 0, 2, True),
    ],
)
def test_kedas_modes(mode, messages, published, delivered, metric, active):
    totals = Totals(messages // 2, messages - messages // 2, published, delivered, is_live=False)
    assert level_of(totals, settings(mode=mode, value=1, activationValue=2)) == Level(metric, active)
