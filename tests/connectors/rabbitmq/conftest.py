import asyncio
import gc
import logging
import secrets
from contextlib import ExitStack
from urllib.parse import quote

import aio_pika
import pytest

from jobtide.connectors.hosts import AllowedHosts
from jobtide.connectors.poller import Poller
from jobtide.connectors.rabbitmq.settings import RabbitSettings
from tests.connectors.watch import Watch, connections_count
from tests.servers.proxy import Proxy
from tests.servers.waiting import eventually


@pytest.fixture
async def connector(caplog):
    """Every test that uses it also shows that nothing is left running, and that no traceback is logged."""
    connector = Poller(AllowedHosts())
    yield connector
    await connector.aclose()
    assert connections_count(connector) == 0
    await eventually(lambda: not [task for task in asyncio.all_tasks() if _is_the_connectors(task)])
    gc.collect(1)  # An exception that nobody retrieved is logged only now.
    records = caplog.get_records("call") + caplog.records
    assert [record for record in records if record.exc_info or record.levelno >= logging.ERROR] == []


def _is_the_connectors(task):
    return "/connectors/" in (path := task.get_coro().cr_code.co_filename) and "/tests/" not in path


@pytest.fixture
def watch(rabbitmq, queues, connector):
    """`watch(queue)` taps the queue's exchange if it has one. Other keywords are connection parameters."""
    watches = []

    def start(queue, metadata=None, **parameters):
        name, exchange = (queue, "") if isinstance(queue, str) else (queue.name, queue.exchange)
        metadata = {"queueName": name, "exchange": exchange, **(metadata or {})}
        settings = RabbitSettings.model_validate(metadata)
        watches.append(Watch(connector, settings, {"host": rabbitmq.url, **parameters}))
        return watches[-1]

    yield start
    for made in watches:
        made.check_contract()


@pytest.fixture
async def proxy(rabbitmq):
    async with Proxy(rabbitmq.port) as made:
        made.url = made.reroute(rabbitmq.url)
        yield made


@pytest.fixture
async def channel(rabbitmq):
    """A publisher's or a worker's."""
    async with await aio_pika.connect(rabbitmq.url) as connection:
        yield await (await connection.channel(on_return_raises=True)).get_underlay_channel()


@pytest.fixture
def put(rabbitmq):
    """Make something through the management API, for the length of the test."""
    with ExitStack() as cleanup:
        made = set()

        def put(path, body):
            rabbitmq.manage("PUT", path, body)
            if path not in made:
                made.add(path)
                cleanup.callback(rabbitmq.manage, "DELETE", path)

        yield put


class User:
    def __init__(self, put):
        self._put = put
        self.username = f"user-{secrets.token_hex(4)}"
        self.login = {"username": self.username, "password": f"p@/%2F:#?é {secrets.token_hex(4)}"}

    def create(self):
        self._put(f"users/{self.username}", {"password": self.login["password"], "tags": ""})

    def permit(self, vhost="/", configure=".*", write=".*", read=".*"):
        permissions = {"configure": configure, "write": write, "read": read}
        self._put(f"permissions/{quote(vhost, safe='')}/{self.username}", permissions)


@pytest.fixture
def user(put):
    return User(put)


@pytest.fixture
def taps(rabbitmq):
    """`taps(exchange)` names the taps that are bound to it."""

    def bound_to(exchange):
        bindings = rabbitmq.manage("GET", f"exchanges/%2F/{exchange}/bindings/source")
        return [each["destination"] for each in bindings if each["destination"].startswith("jobtide.tap.")]

    return bound_to
