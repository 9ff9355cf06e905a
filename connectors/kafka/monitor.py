"""Reads one trigger's lag when a bell, the core or the pace calls for it, and reports what has changed."""

import asyncio
import math
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

from jobtide.connectors.kafka.cluster import Cluster
from jobtide.connectors.kafka.hearing import Hearing
from jobtide.connectors.kafka.survey import Survey
from jobtide.connectors.queues import Reporter, unexpected
from jobtide.pipeline.events.queues import Reading
from jobtide.pipeline.records.problem import Problem, ProblemError

INTERVAL_MIN_S = 0.002
# Between the starts of failed attempts. The first isn't reported: a leader may just have moved.
RETRY_DELAYS_S = (0.1, 0.5, 1.0, 2.0, 4.0)


class LagMonitor:
    def __init__(
        self, cluster: Cluster, survey: Survey, reporter: Reporter, on_close: Callable[["LagMonitor"], None]
    ) -> None:
        self._pace, self._survey, self._reporter, self._on_close = cluster.pace, survey, reporter, on_close
        self._woken = asyncio.Event()
        self._hearing = Hearing(cluster, survey, self._woken.set)
        self._is_demanded = self._closely = self._is_closed = False
        self._asked_at = -math.inf
        self._last: Reading | None = None  # reported or not; None after a failure
        self._warning: Problem | None = None
        self._problem: Problem | None = None
        self.task = asyncio.create_task(self._run())

    def measure(self, *, closely: bool) -> None:
        self._closely, self._is_demanded = closely, True
        self._woken.set()

    def close(self) -> None:
        if not self._is_closed:
            self._is_closed = True
            self.task.cancel()
            self._hearing.stop()
            self._pace.leave(self)
            self._on_close(self)

    async def _run(self) -> None:
        failures = 0
        while not self._is_closed:
            began_at = time.monotonic()
            problem = await self._read()
            if problem is None:
                failures = 0
                await self._rest(began_at)
                continue
            self._hearing.stop()
            if failures and problem != self._problem:
                self._problem, self._last = problem, None
                self._reporter.failed(problem)
            delay_s = RETRY_DELAYS_S[min(failures, len(RETRY_DELAYS_S) - 1)]
            failures += 1
            await asyncio.sleep(began_at + delay_s - time.monotonic())

    async def _read(self) -> Problem | None:
        was_demanded, self._is_demanded = self._is_demanded, False
        is_urgent = self._woken.is_set()
        self._woken.clear()
        self._asked_at = max(self._reporter.clock(), math.nextafter(self._asked_at, math.inf))
        try:
            await self._survey.update(
                knows_ends=self._hearing.is_on and not was_demanded, is_urgent=is_urgent
            )
        except ProblemError as error:
            problem = error.problem
        except Exception as error:
            problem = unexpected(error, self._problem, f"read the lag of {self._reporter.trigger}")
        else:
            self._hearing.resume()
            self._report_reading(was_demanded)
            return None
        self._is_demanded |= was_demanded
        return problem

    def _report_reading(self, was_demanded: bool) -> None:
        tally, last, warning = self._survey.tally, self._last, self._survey.warning
        reading = self._last = Reading(
            self._asked_at,
            tally.ready,
            arrivals=tally.count_arrivals(),
            gap_s=self._asked_at - last.asked_at if last else None,
            partitions=tally.partitions,
        )
        is_same = last and last == replace(reading, asked_at=last.asked_at, gap_s=last.gap_s)
        if was_demanded or not is_same or warning != self._warning:
            self._warning, self._problem = warning, None
            self._reporter.read(reading, warning)

    async def _rest(self, began_at: float) -> None:
        if self._is_closed:
            return
        interval_s = self._pace.interval_s(
            self, closely=self._closely, is_heard=self._hearing.is_on, has_lag=self._survey.tally.ready > 0
        )
        with suppress(TimeoutError):
            async with asyncio.timeout(began_at + interval_s - time.monotonic()):
                await self._woken.wait()
        await asyncio.sleep(began_at + INTERVAL_MIN_S - time.monotonic())
