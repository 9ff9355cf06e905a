"""Reads a trigger's queues through the management API, and reports what has changed."""

import asyncio
import time
from contextlib import suppress
from dataclasses import replace

from jobtide.connectors.queues import Reporter, unexpected
from jobtide.connectors.rabbitmq.management import ManagementApi
from jobtide.connectors.rabbitmq.statistics import level_of, read_totals
from jobtide.connectors.rates import doubling
from jobtide.pipeline.events.queues import Reading
from jobtide.pipeline.records.problem import Problem, ProblemError
from jobtide.pipeline.specs.rabbitmq import RabbitSettings

STALE_S = 6.0  # a quorum queue's tick, and a second for being late
CLOSELY_S = 0.05
LIVE_S = 0.25
SLOW_S = 1.0  # for what changes only every 5 s, and for patterns, which make the broker list every queue


class HttpMonitor:
    def __init__(self, api: ManagementApi, settings: RabbitSettings, reporter: Reporter) -> None:
        self._api, self._settings, self._reporter = api, settings, reporter
        self._closely = False
        self._demanded = asyncio.Event()
        self._last: Reading | None = None  # reported or not; None after a failure
        self._read_at = 0.0
        self._problem: Problem | None = None
        self.task = asyncio.create_task(self._keep_reading(), name=f"RabbitMQ at {api.endpoint}")

    def measure(self, *, closely: bool) -> None:
        self._closely = closely
        self._demanded.set()

    def close(self) -> None:
        self.task.cancel()

    async def _keep_reading(self) -> None:
        retry_delays = doubling()
        while True:
            try:
                await self._read_and_rest()
                retry_delays = doubling()
                continue
            except ProblemError as error:
                problem = error.problem
            except Exception as error:
                activity = f"read queue {self._settings.queue!r} at {self._api.endpoint}"
                problem = unexpected(error, self._problem, activity)
            self._last = None
            if problem != self._problem:
                self._problem = problem
                self._reporter.failed(problem)
            await asyncio.sleep(next(retry_delays))

    async def _read_and_rest(self) -> None:
        was_demanded, started_at = self._demanded.is_set(), time.monotonic()
        self._demanded.clear()
        last, reading = self._last, await self._read()
        self._last, self._problem = reading, None
        is_news = last is None or replace(last, asked_at=reading.asked_at, gap_s=reading.gap_s) != reading
        # That a stale count still stands is news too: it now covers more of what the Jobs have done.
        if is_news or was_demanded or reading.stale:
            self._reporter.read(reading)
        # However often it is asked, a slow broker gets as long to rest as it took to answer.
        await asyncio.sleep(max(SLOW_S if reading.stale else CLOSELY_S, time.monotonic() - started_at))
        if not (reading.stale or (self._closely and not reading.level)):
            with suppress(TimeoutError):
                async with asyncio.timeout(SLOW_S if self._settings.needs_http else LIVE_S - CLOSELY_S):
                    await self._demanded.wait()

    async def _read(self) -> Reading:
        now = self._reporter.clock()
        totals = await read_totals(self._api, self._settings)
        gap_s, self._read_at = None if self._last is None else now - self._read_at, now
        if self._settings.gives_level:
            return Reading.of_level(now, level_of(totals, self._settings), gap_s)
        asked_at = now if totals.is_live else now - STALE_S
        return Reading(asked_at, totals.ready, gap_s=gap_s, unacked=totals.unacked, stale=not totals.is_live)
