"""The `cron` trigger's connector: it reads the clock."""

import asyncio
from collections.abc import Mapping

from jobtide.connectors.queues import Monitor, Reporter
from jobtide.pipeline.events.queues import Level, Reading
from jobtide.pipeline.specs.cron import CronSettings
from jobtide.pipeline.specs.trigger import TriggerSettings


class CronConnector:
    def monitor(
        self, settings: TriggerSettings, parameters: Mapping[str, str], reporter: Reporter
    ) -> Monitor:
        assert isinstance(settings, CronSettings)
        return _WindowMonitor(settings, reporter)

    async def aclose(self) -> None:
        """Its monitors hold nothing but a timer."""


class _WindowMonitor:
    def __init__(self, settings: CronSettings, reporter: Reporter) -> None:
        self._settings, self._reporter = settings, reporter
        self._is_open = False
        self._sure_until = 0.0
        self._read_at: float | None = None
        self._is_closed = False
        self._timer = asyncio.get_running_loop().call_later(0, self._read, True)

    def measure(self, *, closely: bool) -> None:
        self._read_in(0, demanded=True)

    def close(self) -> None:
        self._is_closed = True
        self._timer.cancel()

    def _read_in(self, delay_s: float, *, demanded: bool) -> None:
        self._timer.cancel()
        if not self._is_closed:
            self._timer = asyncio.get_running_loop().call_later(delay_s, self._read, demanded)

    def _read(self, demanded: bool) -> None:
        now, was_open = self._reporter.clock(), self._is_open
        if now >= self._sure_until:
            self._is_open, self._sure_until = self._settings.window(now)
        gap_s, self._read_at = None if self._read_at is None else now - self._read_at, now
        self._read_in(self._sure_until - now, demanded=False)
        if demanded or self._is_open != was_open:
            level = Level(float(self._settings.desired_replicas if self._is_open else 0), self._is_open)
            self._reporter.read(Reading.of_level(now, level, gap_s))
