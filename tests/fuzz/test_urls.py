"""Broker URLs. They are only parsed: nothing here connects."""

from urllib.parse import quote

from hypothesis import example, given
from hypothesis import strategies as st

from jobtide.cli.serving import parse_event_source
from jobtide.connectors.hosts import is_plain_host
from jobtide.connectors.kafka.settings import parse_endpoint as parse_kafka_endpoint
from jobtide.connectors.kafka.settings import url_parameters
from jobtide.connectors.rabbitmq.settings import parse_endpoint
from jobtide.connectors.rabbitmq.settings import parse_url as parse_amqp_url
from jobtide.controller.options import open_topic
from jobtide.controller.relay import parse_queue_url
from jobtide.pipeline.records.problem import ProblemError
from jobtide.tools.replay import log_name
from tests.fuzz.tools import attempt, damaged, fuzz, scraps

SECRET = "Zq7w"
IN_LOGIN = [
    "amqp://user:{}@broker.invalid:5672/vhost?exchange=events&namespace=media",
    "amqp://user:{}@[::1]/?queueName=work&namespace=media",
    "kafka://user:{}@one.invalid:9092,two.invalid/topic?sasl=plaintext",
    "kafka://user:{}@one.invalid/topic?sasl=plaintext&namespace=media&consumerGroup=workers",
]
IN_QUERY = [
    "amqp://broker.invalid/?exchange=events&username=user&password={}",
    "kafka://one.invalid/topic?sasl=scram_sha256&username=user&password={}",
]
# As somebody would paste it who forgot to escape it: the secret is on both sides of any trap.
raw_passwords = st.lists(scraps, max_size=3).map(lambda traps: SECRET.join(["", *traps, ""]))
words = st.text(min_size=1, max_size=12).filter(lambda text: text == text.strip())


def parse_everywhere(url, secret=None):
    topic, source, _ = (
        attempt(parse, url, secret=secret) for parse in (open_topic, parse_event_source, parse_queue_url)
    )
    names = [each.name for each in (topic, source and source.topic) if each]
    return [*names, log_name(url)] if topic and url.startswith("kafka://") else names


@fuzz
@given(st.sampled_from(IN_LOGIN + IN_QUERY), raw_passwords)
@example(IN_LOGIN[2], f"{SECRET}?{SECRET}")
def test_no_error_or_name_shows_a_password_however_it_is_written(template, password):
    for name in parse_everywhere(template.format(password), SECRET):
        assert SECRET.lower() not in name.lower()


@fuzz
@given(damaged(st.sampled_from(IN_LOGIN + IN_QUERY).map(lambda template: template.format("secret"))))
@example("amqp://broker.invalid/?exchange=\udcff")
@example("amqp://broker.invalid/?exchange=e&username=u&password=\udcff")
def test_a_url_is_refused_or_can_be_sent(url):
    parse_everywhere(url)
    if attempt(open_topic, url):
        url.encode()


@fuzz
@given(words, words, words, words)
def test_an_escaped_amqp_url_gives_back_its_parts(user, password, vhost, exchange):
    escaped = [quote(each, safe="") for each in (user, password, vhost, exchange)]
    given = parse_amqp_url("amqp://{}:{}@broker.invalid/{}?exchange={}".format(*escaped), ("exchange",))
    endpoint = parse_endpoint(given)
    assert (endpoint.login.username, endpoint.login.password) == (user, password)
    assert (endpoint.address.host, endpoint.vhost, given["exchange"]) == ("broker.invalid", vhost, exchange)


@fuzz
@given(words, words, st.integers(1, 65535))
def test_an_escaped_kafka_url_gives_back_its_parts(user, password, port):
    login = f"{quote(user, safe='')}:{quote(password, safe='')}"
    given = url_parameters(f"kafka://{login}@one.invalid:{port}/topic?sasl=plaintext")
    endpoint, topic = parse_kafka_endpoint(given), given["topic"]
    assert (endpoint.login.username, endpoint.login.password) == (user, password)
    assert (str(endpoint), topic) == (f"one.invalid:{port}", "topic")


@fuzz
@given(st.sampled_from(["amqp", "http"]), raw_passwords, damaged(st.just("broker.invalid:5672/vhost")))
def test_a_triggers_host_is_refused_or_plain_and_shows_no_password(scheme, password, place):
    parameters = {"host": f"{scheme}://user:{password}@{place}"}
    if endpoint := attempt(parse_endpoint, parameters, ProblemError, secret=SECRET):
        assert is_plain_host(endpoint.address.host)
        assert SECRET.lower() not in f"{endpoint} {endpoint!r}".lower()
