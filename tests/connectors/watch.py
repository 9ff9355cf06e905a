import time
from contextlib import asynccontextmanager
from dataclasses import replace
from itertools import pairwise

from jobtide.connectors.hosts import AllowedHosts
from jobtide.connectors.poller import Poller
from jobtide.connectors.pool import Pool
from jobtide.connectors.queues import Context, Reporter
from jobtide.connectors.trigger_types import TRIGGER_TYPES
from jobtide.pipeline.events.queues import QueueFailed, QueueRead
from tests.servers.waiting import eventually

REPORTER = Reporter(print, time.time, "default", "uid", "trigger")  # for what never gets as far as a report


def connections_count(poller):
    """Those that are open now."""
    shared = [entry.value for entry in poller._pool._entries.values()]
    to_kafka = [each for client in shared for each in getattr(client, "_connections", {}).values()]
    return sum(each.is_open for each in to_kafka) + sum(bool(getattr(each, "link", 0)) for each in shared)


def repace(monkeypatch, queue, **intervals):
    """For queues of this class whose bell works."""
    monkeypatch.setattr(queue, "pace_with_bell", replace(queue.pace_with_bell, **intervals))


@asynccontextmanager
async def mailboxes():
    """Gives `open(settings, parameters)`."""
    pool = Pool()
    yield lambda settings, parameters: settings.mailbox(Context(parameters, AllowedHosts(), pool))
    await pool.aclose()


def split(type, keys):
    """The settings and the parameters."""
    settings = TRIGGER_TYPES[type].model_validate(keys)
    return settings, {name: keys[name] for name in settings.parameter_sources if keys.get(name)}


@asynccontextmanager
async def watching(type, *all_keys, allowed=None, parameters=None, **options):
    """A trigger for each set of keys, on one poller. Gives the watch of the first."""
    poller = Poller(allowed or AllowedHosts())
    try:
        triggers = [split(type, keys) for keys in all_keys]
        watches = [Watch(poller, settings, parameters or own, **options) for settings, own in triggers]
        yield watches[0]
    finally:
        await poller.aclose()


class Watch:
    """A monitor, with all that it has reported."""

    def __init__(self, connector, settings, parameters, **options):
        self.events = []
        self.on_event = lambda event: None
        reporter = Reporter(self._emit, time.time, "default", "uid", "trigger")
        self.monitor = connector.monitor(settings, parameters, reporter, **options)

    def _emit(self, event):
        self.events.append(event)
        self.on_event(event)

    @property
    def readings(self):
        return [event.reading for event in self.events if isinstance(event, QueueRead)]

    @property
    def problems(self):
        return [event.problem for event in self.events if isinstance(event, QueueFailed)]

    async def reads(self, warning=None, **fields):
        """Wait until the newest report is a reading like this, and return it."""

        def check():
            event = self.events[-1] if self.events else None
            assert isinstance(event, QueueRead), event
            assert (event.warning and event.warning.reason) == warning, event
            assert {name: getattr(event.reading, name) for name in fields} == fields, event
            return event.reading

        return await eventually(check, interval=0.01)

    async def reported(self):
        """The first report."""
        return (await eventually(lambda: self.events, interval=0.01))[0]

    async def fails(self, reason):
        def check():
            event = self.events[-1] if self.events else None
            assert isinstance(event, QueueFailed) and event.problem.reason == reason, event
            return event.problem

        return await eventually(check, interval=0.01)

    async def measured(self):
        """Ask for a reading, and return it."""
        now = time.time()
        self.monitor.measure(closely=False)
        await eventually(lambda: self.readings and self.readings[-1].asked_at >= now, interval=0.005)
        return self.readings[-1]

    def check_contract(self):
        assert all(earlier.asked_at < later.asked_at for earlier, later in pairwise(self.readings))
        totals = [reading.arrivals for reading in self.readings if reading.arrivals is not None]
        assert totals == sorted(totals)
        for earlier, later in pairwise([None, *self.events]):
            if isinstance(later, QueueRead):
                assert (later.reading.gap_s is not None) == isinstance(earlier, QueueRead)
            elif isinstance(earlier, QueueFailed):
                assert later.problem != earlier.problem
