import pytest

from jobtide.connectors.hosts import AllowedHosts, HostPattern
from jobtide.pipeline.records.problem import ProblemError


def allowing(*patterns):
    return AllowedHosts(tuple(map(HostPattern.parse, patterns)))


def is_allowed(allowed, host, port):
    try:
        allowed.check(host, port)
    except ProblemError as error:
        assert error.problem.reason == "HostNotAllowed"
        assert f"{host}:{port}" in error.problem.message
        return False
    return True


def test_without_patterns_every_host_is_allowed():
    assert is_allowed(allowing(), "rabbit", 1)


@pytest.mark.parametrize(
    ("pattern", "host", "port", "expected"),
    [
        ("rabbit", "rabbit", 1234, True),
        ("rabbit", "rabbit.other", 5672, False),
        ("rabbit", "my-rabbit", 5672, False),
        ("rabbit:5672", "rabbit", 5672, True),
        ("rabbit:5672", "rabbit", 5671, False),
        ("Rabbit.", "rabbit", 5672, True),
        ("rabbit", "RABBIT.", 5672, True),
        ("*.brokers.svc", "a.b.brokers.svc", 5672, True),
        ("*.brokers.svc", "brokers.svc", 5672, False),
        ("*.brokers.svc", "a.brokers.svc.other", 5672, False),
        ("*:5671", "rabbit", 5671, True),
        ("[::1]:5672", "::1", 5672, True),
        ("[::1]", "::2", 5672, False),
    ],
)
def test_a_pattern_matches_the_whole_name_and_its_port(pattern, host, port, expected):
    assert is_allowed(allowing("unrelated", pattern), host, port) is expected


@pytest.mark.parametrize("text", ["", ":5672", "amqp://rabbit", "rabbit/vhost", "me@rabbit", "rabbit:port"])
def test_a_pattern_is_a_host_and_no_more(text):
    with pytest.raises(ValueError):
        HostPattern.parse(text)
