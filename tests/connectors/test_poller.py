"""What the poller does for a type that has only `read` and `listen`."""

import asyncio
import subprocess
import sys
from typing import ClassVar

import pytest

from jobtide import Measurement, Pace, ProblemError, Queue, TriggerType
from jobtide.connectors.hosts import AllowedHosts
from jobtide.connectors.poller import Poller
from jobtide.connectors.queues import Reporter
from jobtide.connectors.trigger_types import TRIGGER_TYPES
from tests.connectors.watch import Watch
from tests.servers.waiting import eventually


class Counter(Queue):
    pace = Pace(0.01, 0.01, 0.01)
    pace_with_bell = Pace(3600, 3600, 3600)

    def __init__(self):
        self.ready, self.reads, self.hangs, self.bell_works = 0, 0, False, True
        self.changes = asyncio.Queue()

    async def read(self, cause):
        self.reads += 1
        if self.hangs:
            await asyncio.Event().wait()
        return Measurement(self.ready)

    async def listen(self):
        while self.bell_works:
            yield
            await self.changes.get()
        raise ProblemError("Refused", "no bell")


@pytest.fixture
async def parts():
    queue, poller = Counter(), Poller(AllowedHosts())

    class Declared(TriggerType):
        def open(self, context):
            return queue

    yield queue, poller, Declared()
    await poller.aclose()


async def test_a_bell_replaces_polling_and_polling_stands_in_for_it(parts):
    queue, poller, settings = parts
    watched = Watch(poller, settings, {})
    await eventually(lambda: queue.has_bell and queue.reads == 2)
    queue.ready = 1
    await asyncio.sleep(0.1)
    assert queue.reads == 2
    queue.changes.put_nowait(None)
    await watched.reads(ready=1)

    queue.bell_works = False
    queue.changes.put_nowait(None)
    await watched.reads("BellFailed", ready=1)
    queue.ready = 2
    await watched.reads("BellFailed", ready=2)
    queue.bell_works = True
    await watched.reads(ready=2)
    watched.check_contract()


async def test_a_read_that_never_ends_is_a_failure(parts):
    queue, poller, settings = parts
    queue.hangs, queue.timeout_s = True, 0.05
    watched = Watch(poller, settings, {})
    assert "doesn't answer" in (await watched.fails("BrokerUnreachable")).message
    queue.hangs = False
    await watched.reads(ready=0)
    assert len(watched.problems) == 1


async def test_the_specs_polling_interval_holds_while_there_is_no_bell(parts):
    queue, poller, settings = parts
    queue.listen, events = lambda: None, []
    monitor = poller.monitor(
        settings, {}, Reporter(events.append, lambda: 0, "", "", ""), polling_interval_s=60
    )
    await asyncio.sleep(0.1)
    assert queue.reads == 1
    monitor.measure(closely=False)
    await eventually(lambda: len(events) == 2)


def test_a_missing_library_is_named_with_its_extra():
    class Declared(TriggerType):
        LIBRARIES: ClassVar = ("orjson", "no_such_library")
        EXTRA = "jobtide[redis]"

    with pytest.raises(ProblemError, match=r"no_such_library: pip install 'jobtide\[redis\]'"):
        Watch(Poller(AllowedHosts()), Declared(), {})


def test_no_client_library_is_imported_before_its_type_is_used():
    program = (
        "import sys, jobtide.controller.run; from jobtide.connectors.trigger_types import TRIGGER_TYPES as t;"
        "print(*t.built_in, *{'aiokafka', 'aio_pika', 'aiormq', 'pamqp'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True).split() == [
        *TRIGGER_TYPES.built_in
    ]
