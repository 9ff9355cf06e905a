import time
from itertools import pairwise

from jobtide.connectors.queues import Reporter
from jobtide.pipeline.events.queues import QueueFailed, QueueRead
from tests.servers.waiting import eventually


class Watch:
    """A monitor, with all that it has reported."""

    def __init__(self, connector, settings, parameters):
        self.events = []
        self.on_event = lambda event: None
        reporter = Reporter(self._emit, time.time, "default", "uid", "trigger")
        self.monitor = connector.monitor(settings, parameters, reporter)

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
