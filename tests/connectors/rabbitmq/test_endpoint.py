"""Nothing here connects: each host is only parsed, or refused before it is dialled."""

import traceback

import pytest

from jobtide.connectors.hosts import Address, AllowedHosts, HostPattern
from jobtide.connectors.poller import Poller
from jobtide.connectors.rabbitmq.settings import Endpoint, Login, RabbitSettings, parse_endpoint
from jobtide.pipeline.records.problem import ProblemError
from tests.connectors.watch import REPORTER

SETTINGS = RabbitSettings.model_validate({"queueName": "work"})
WITH_CERTIFICATE = {"tls": "enable", "cert": "CERT", "key": "hunter2"}


def test_defaults():
    assert parse_endpoint({"host": " amqp://Rabbit\n"}) == Endpoint(
        Address("rabbit", 5672), "/", Login("guest", "guest"), None
    )
    assert str(parse_endpoint({"host": "amqps://[::1]"}).address) == "[::1]:5671"


@pytest.mark.parametrize(
    ("path", "vhost"),
    [("", "/"), ("/", "/"), ("//", "/"), ("/%2F", "/"), ("/%2f", "/"), ("/a", "a"), ("/%2Fa%20b", "/a b")],
)
def test_the_vhost_is_the_path_unless_it_is_named(path, vhost):
    assert parse_endpoint({"host": f"amqp://rabbit:5672{path}"}).vhost == vhost
    assert parse_endpoint({"host": f"amqp://rabbit:5672{path}", "vhostName": "%2F"}).vhost == "%2F"


@pytest.mark.parametrize(
    ("parameters", "login"),
    [
        ({"host": "amqp://a%40b:p%2F%25+@rabbit"}, Login("a@b", "p/%+")),
        ({"host": "amqp://a:b@rabbit", "username": "c", "password": "%2F"}, Login("c", "%2F")),
        ({"host": "amqp://a:b@rabbit", "username": "", "password": " "}, Login("a", "b")),
        ({"host": "amqps://rabbit", **WITH_CERTIFICATE}, None),
        ({"host": "amqps://a:b@rabbit", **WITH_CERTIFICATE}, Login("a", "b")),
        ({"host": "amqps://rabbit", **WITH_CERTIFICATE, "tls": "disable"}, Login("guest", "guest")),
    ],
)
def test_who_logs_in(parameters, login):
    assert parse_endpoint(parameters).login == login


def test_the_query_is_dropped():
    with_query = parse_endpoint({"host": "amqps://rabbit/?keyfile=key.pem&no_verify_ssl=1&auth=external"})
    assert with_query == parse_endpoint({"host": "amqps://rabbit"})


def test_an_endpoint_prints_no_credential():
    endpoint = parse_endpoint({"host": "amqps://hunter2:hunter2@rabbit", **WITH_CERTIFICATE})
    assert "hunter2" not in f"{endpoint} {endpoint!r}"


@pytest.mark.parametrize(
    ("parameters", "named"),
    [
        ({}, "amqp://"),
        ({"host": "hunter2"}, "amqp://"),
        ({"host": "amqp://"}, "URL"),
        ({"host": "amqp://me:hunter2"}, "URL"),
        ({"host": "amqp://me:12/hunter2@localhost"}, "percent-escaped"),
        ({"host": "amqp://me:12#hunter2@localhost"}, "percent-escaped"),
        ({"host": "amqp://me:hunter2%ff@localhost"}, "URL"),
        ({"host": "amqp://me:hunter2@localhost:0"}, "URL"),
        ({"host": "amqp://me:hunter2@localhost:65536"}, "URL"),
        ({"host": "amqp://me:hunter2@[::1"}, "URL"),
        ({"host": "amqp://me:hunter2@[::1%.brokers.svc]"}, "URL"),
        ({"host": "amqp://me:hunter2@lócalhost"}, "URL"),
        ({"host": "amqp://localhost", "vhostName": "v" * 256}, "255 bytes"),
        ({"host": "amqp://localhost", "password": "hunter2"}, "both or neither"),
        ({"host": "amqp://localhost", "protocol": "hunter2"}, "protocol"),
        ({"host": "amqp://localhost", "protocol": "http"}, "protocol http"),
        ({"host": "https://me:hunter2@localhost", "protocol": "amqp"}, "protocol amqp"),
        ({"host": "amqp://localhost", "tls": "enable"}, "amqps://"),
        ({"host": "amqps://localhost", "tls": "hunter2"}, "enable or disable"),
        ({"host": "amqps://localhost", "tls": "enable", "key": "hunter2"}, "cert and key"),
        ({"host": "amqps://localhost", "tls": "enable", "ca": "hunter2"}, "ca must"),
        ({"host": "amqps://localhost", **WITH_CERTIFICATE}, "matching pair"),
    ],
)
def test_bad_parameters_are_refused_by_name_and_not_repeated(parameters, named):
    with pytest.raises(ProblemError, match=named) as refusal:
        Poller(AllowedHosts()).monitor(SETTINGS, parameters, REPORTER)
    assert "hunter2" not in "".join(traceback.format_exception(refusal.value))


@pytest.mark.parametrize(
    "host",
    ["amqp://127.0.0.1", "amqps://localhost", "amqp://localhost:1", "amqp://localhost:5672@127.0.0.1"],
)
def test_the_host_and_port_to_be_dialled_must_be_allowed(host):
    connector = Poller(AllowedHosts((HostPattern.parse("localhost:5672"),)))
    with pytest.raises(ProblemError) as refusal:
        connector.monitor(SETTINGS, {"host": host}, REPORTER)
    assert refusal.value.problem.reason == "HostNotAllowed"
