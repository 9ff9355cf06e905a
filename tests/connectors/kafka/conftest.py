import asyncio
import gc
import logging

import pytest

from connectors.kafka import dialer, line, producer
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
    return "/connectors/kafka/" in (path := task.get_coro().cr_code.co_filename) and "/tests/" not in path


@pytest.fixture
def impatient(monkeypatch):
    """Shortens the time-outs that a test would otherwise sit through."""
    monkeypatch.setattr(line, "TIMEOUT_S", 1.0)
    monkeypatch.setattr(dialer, "CONNECT_TIMEOUT_S", 1.0)
    monkeypatch.setattr(producer, "RETRY_FOR_S", 1.0)
