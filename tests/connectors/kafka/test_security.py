import logging

import pytest
import trustme

from jobtide.connectors.hosts import AllowedHosts, HostPattern
from jobtide.connectors.poller import Poller
from jobtide.pipeline.records.problem import ProblemError
from tests.servers.kafka_oauth import TokenEndpoint
from tests.servers.ports import LOOPBACK, reserved_port
from tests.servers.waiting import eventually


@pytest.fixture
async def issuer():
    async with TokenEndpoint() as endpoint:
        yield endpoint


@pytest.fixture
def oauth(kafka, issuer):
    return {
        "bootstrapServers": kafka.sasl_address,
        "sasl": "oauthbearer",
        "username": issuer.client_id,
        "password": issuer.client_secret,
        "oauthTokenEndpointUri": issuer.url,
    }


@pytest.fixture
def login(kafka):
    return {
        "bootstrapServers": kafka.sasl_address,
        "sasl": "scram_sha256",
        "username": kafka.user,
        "password": kafka.password,
    }


def allowing(*addresses):
    return Poller(AllowedHosts(tuple(map(HostPattern.parse, addresses))))


async def test_tls_checks_the_brokers_certificate(kafka, topics, watch):
    topic = await topics.create()
    tls = {"bootstrapServers": kafka.tls_address, "tls": "enable"}
    await watch(topic, ca=kafka.ca_pem, **tls).reads(ready=0)
    await watch(topic, {"unsafeSsl": "true"}, **tls).reads(ready=0)
    stranger = trustme.CA().cert_pem.bytes().decode()
    assert "not trusted" in (await watch(topic, ca=stranger, **tls).fails("TlsFailed")).message


async def test_a_client_certificate(kafka, topics, watch):
    topic = await topics.create()
    tls = {"bootstrapServers": kafka.mtls_address, "tls": "enable", "ca": kafka.ca_pem}
    await watch(topic, cert=kafka.client_cert_pem, key=kafka.client_key_pem, **tls).reads(ready=0)
    await watch(topic, **tls).fails("TlsFailed")


@pytest.mark.parametrize("sasl", ["plaintext", "scram_sha256", "scram_sha512"])
async def test_a_password(kafka, topics, watch, login, caplog, sasl):
    caplog.set_level(logging.DEBUG)
    topic = await topics.create()
    login |= {"sasl": sasl}
    over_tls = {"bootstrapServers": kafka.sasl_tls_address, "tls": "enable", "ca": kafka.ca_pem}
    watches = [watch(topic, **login), watch(topic, **login | over_tls)]
    refused = watch(topic, **login | {"password": "hunter2"})
    await topics.produce(topic, 1)

    for watched in watches:
        await watched.reads(ready=1)
    said = (await refused.fails("AuthenticationFailed")).message + caplog.text
    assert "hunter2" not in said and kafka.password not in said


async def test_the_wrong_protocol_for_a_port_is_explained(kafka, watch, login):
    for parameters in (
        {"bootstrapServers": kafka.tls_address},
        {"bootstrapServers": kafka.sasl_address},
        {"tls": "enable"},
    ):
        assert (
            "check the port, tls and sasl"
            in (await watch("any", **parameters).fails("BrokerUnreachable")).message
        )
    problem = await watch("any", **login | {"bootstrapServers": kafka.address}).fails("AuthenticationFailed")
    assert "takes no SASL" in problem.message


async def test_one_token_serves_all_connections(topics, watch, issuer, oauth):
    topic = await topics.create()
    watched = watch(topic, scopes="read, lag", oauthExtensions="cluster=a1,pool=b2", **oauth)
    await watched.reads(ready=0)
    await topics.produce(topic, 1)

    await watched.reads(ready=1)
    assert issuer.requests == [{"grant_type": "client_credentials", "scope": "read lag"}]


async def test_a_refused_token_is_replaced(topics, watch, issuer, oauth):
    issuer.lifetime_s = -300
    watched = watch(await topics.create(), **oauth)
    await watched.fails("AuthenticationFailed")
    issuer.lifetime_s = 300
    await watched.reads(ready=0)


async def test_the_token_endpoints_failures_are_named(watch, issuer, oauth):
    with reserved_port() as dead:
        for change, words in (
            ({"oauthTokenEndpointUri": issuer.redirecting_url}, "redirects aren't followed"),
            ({"oauthTokenEndpointUri": f"http://{LOOPBACK}:{dead}/"}, "connection refused"),
            ({"oauthTokenEndpointUri": issuer.url.replace("http", "https")}, "TLS failed"),
        ):
            assert words in (await watch("any", **oauth | change).fails("TokenRequestFailed")).message
    assert issuer.requests == []
    assert "401" in (await watch("any", **oauth | {"password": "x"}).fails("TokenRequestFailed")).message


async def test_every_host_must_be_allowed(kafka, watch, issuer, oauth):
    with pytest.raises(ProblemError, match=kafka.tls_address):
        watch("any", through=allowing(kafka.address), bootstrapServers=f"{kafka.address},{kafka.tls_address}")
    with pytest.raises(ProblemError, match=f"{issuer.port} is not among"):
        watch("any", through=allowing(kafka.sasl_address), **oauth)


async def test_an_advertised_broker_must_be_allowed_too(kafka, topics, watch):
    topic = await topics.create()
    async with kafka.proxy() as proxy:
        front_door = f"{LOOPBACK}:{proxy._target_port}"
        connector = allowing(front_door)
        problem = await watch(topic, through=connector, bootstrapServers=front_door).fails("HostNotAllowed")
        await connector.aclose()

        assert kafka.proxied_address in problem.message
        assert proxy.accepted == 0


async def test_each_missing_right_is_named_and_describe_alone_still_scales(kafka, topics, watch, login):
    topic = await topics.create()
    await topics.produce(topic, 1, transaction="commit")
    for resource in ("topic", "group"):
        await topics.allow("somebody", "describe", resource, topic)
    watched = watch(topic, **login)

    assert f"topic '{topic}'" in (await watched.fails("AccessRefused")).message
    await topics.allow(kafka.user, "describe", "topic", topic)
    await eventually(lambda: f"group '{topic}'" in watched.problems[-1].message)
    await topics.allow(kafka.user, "describe", "group", topic)
    await watched.reads(warning="ReadRefused", ready=2)
    await topics.produce(topic, 1)
    await watched.reads(warning="ReadRefused", ready=3)
    await topics.allow(kafka.user, "read", "topic", topic)
    await watched.reads(ready=2)
