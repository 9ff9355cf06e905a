import asyncio
import gc
import logging

import pytest

from jobtide.connectors import poller
from jobtide.connectors.hosts import AllowedHosts
from jobtide.connectors.kafka import connection, producer, queue
from jobtide.connectors.kafka.settings import KafkaSettings
from jobtide.connectors.poller import Poller
from jobtide.connectors.rates import doubling
from tests.connectors.watch import Watch, connections_count, repace
from tests.servers.waiting import eventually


@pytest.fixture
async def quiet(caplog):
    """Shows that nothing of the connector is left running, and that it logged no traceback."""
    yield
    await eventually(lambda: not [task for task in asyncio.all_tasks() if _is_the_connectors(task)])
    gc.collect(1)  # An exception that nobody retrieved is logged only now.
    records = [each for each in caplog.get_records("call") + caplog.records if each.name != "aiokafka"]
    assert [each for each in records if each.exc_info or each.levelno >= logging.ERROR] == []


def _is_the_connectors(task):
    return "/connectors/" in (path := task.get_coro().cr_code.co_filename) and "/tests/" not in path


@pytest.fixture
async def connector(quiet):
    connector = Poller(AllowedHosts())
    yield connector
    await connector.aclose()
    assert connections_count(connector) == 0


@pytest.fixture
def watch(kafka, topics, connector, monkeypatch):
    """`watch(topic, metadata, **parameters)`. The group is named like the topic, and resets to earliest."""
    monkeypatch.setattr(poller, "doubling", lambda: doubling(0.05, 0.1))
    monkeypatch.setattr(queue, "REJOIN_AFTER_S", 0.2)
    # So whatever is noticed on an idle topic, a bell has heard.
    repace(monkeypatch, queue.KafkaQueue, active_s=3600.0, idle_s=3600.0)
    watches = []

    def start(topic, metadata=None, *, through=connector, **parameters):
        metadata = {"topic": topic, "offsetResetPolicy": "earliest", **(metadata or {})}
        settings = KafkaSettings.model_validate({key: value for key, value in metadata.items() if value})
        parameters = {"bootstrapServers": kafka.address, "consumerGroup": topic, "topic": topic, **parameters}
        watches.append(Watch(through, settings, parameters))
        return watches[-1]

    yield start
    for made in watches:
        made.check_contract()


@pytest.fixture
def hurried(watch, monkeypatch):
    """Routine checks come many times a second."""
    repace(monkeypatch, queue.KafkaQueue, active_s=0.1, idle_s=0.1)
    monkeypatch.setattr(queue, "LAGGING_S", 0.1)
    monkeypatch.setattr(queue, "ROUTINE_AFTER_S", 0.05)


@pytest.fixture
def impatient(monkeypatch):
    """Shortens the time-outs that a test would otherwise sit through."""
    monkeypatch.setattr(connection, "TIMEOUT_S", 1.0)
    monkeypatch.setattr(connection, "CONNECT_TIMEOUT_S", 1.0)
    monkeypatch.setattr(producer, "RETRY_FOR_S", 1.0)
