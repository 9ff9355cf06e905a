"""When each trigger's queue is read, and which readings the core is told of.

A queue is read at its pace, and at once when its bell rings or the core asks. Any number of those during a
reading bring one more. A reading is reported if it is news or was asked for, and a failure once.
"""

import asyncio
import math
import time
from collections.abc import Mapping
from dataclasses import replace

from jobtide.connectors.hosts import AllowedHosts, causes, network_failure
from jobtide.connectors.pool import Pool
from jobtide.connectors.queues import Cause, Context, Measurement, Reporter, TriggerType, unexpected
from jobtide.connectors.rates import RETRY_MAX_S, Budget, Pace, doubling, due_at
from jobtide.pipeline.events.queues import Reading
from jobtide.pipeline.records.problem import Problem, ProblemError

ACTIVE_FOR_S = 5.0  # after a change
STALE_INTERVAL_S = 1.0  # asking more often brings no newer count


class Poller:
    def __init__(self, allowed: AllowedHosts) -> None:
        self._allowed, self._pool = allowed, Pool()
        self._monitors: dict[asyncio.Task[None], Monitor] = {}

    def monitor(
        self,
        settings: TriggerType,
        parameters: Mapping[str, str],
        reporter: Reporter,
        *,
        name: str = "",
        dispatched: bool = False,
        polling_interval_s: float | None = None,
    ) -> "Monitor":
        """Raises `ProblemError` if the parameters can't work or aren't allowed."""
        settings.check_installed()
        settings.check(parameters)
        context = Context(parameters, self._allowed, self._pool, reporter.clock, dispatched=dispatched)
        context.namespace, context.name = reporter.namespace, name
        try:
            monitor = Monitor(settings, context, reporter, polling_interval_s)
        except BaseException:
            context.release()
            raise
        self._monitors[monitor.task] = monitor
        monitor.task.add_done_callback(self._monitors.pop)
        return monitor

    async def aclose(self) -> None:
        for monitor in self._monitors.values():
            monitor.close()
        await asyncio.gather(*self._monitors, return_exceptions=True)
        await self._pool.aclose()


class Monitor:
    """One trigger. Its methods may be called from inside a report, so none reports before it returns."""

    def __init__(
        self, settings: TriggerType, context: Context, reporter: Reporter, polling_interval_s: float | None
    ) -> None:
        self._context, self._reporter, self._polling_interval_s = context, reporter, polling_interval_s
        self._is_asked = self._has_rung = self._closely = self._is_closed = False
        self._resting: asyncio.Future[None] | None = None
        self._failures = 0  # in a row
        self._read_at = self._as_of = self._changed_at = -math.inf
        self._last: Measurement | None = None  # reported or not; None after a failure
        self._problem: Problem | None = None
        self._bell_problem: Problem | None = None
        context.ring = self._ring
        self._queue = settings.open(context)
        self._budget = self._queue.budget or Budget()
        self._budget.join()
        self.task = asyncio.create_task(self._run())

    def measure(self, *, closely: bool) -> None:
        """Report a reading that is asked for no earlier than now, unless the queue is failing."""
        self._closely, self._is_asked = closely, True
        if not self._failures:
            self._wake()

    def close(self) -> None:
        if not self._is_closed:
            self._is_closed = True
            self.task.cancel()
            self._budget.leave()
            self._queue.close()
            self._context.release()

    def _ring(self) -> None:
        self._has_rung = True
        self._wake()

    def _wake(self) -> None:
        if self._resting and not self._resting.done():
            self._resting.set_result(None)

    @property
    def _pace(self) -> Pace:
        return self._queue.pace_with_bell if self._queue.has_bell else self._queue.pace

    async def _run(self) -> None:
        bell, retry_delays = asyncio.create_task(self._listen()), doubling()
        try:
            while not self._is_closed:  # a library can turn a cancellation into an error
                await self._budget.spend(self._pace.cost)
                began_at = time.monotonic()
                try:
                    measurement = await self._read()
                except Exception as error:
                    self._fail(self._explain(error, self._problem))
                    await self._sleep(began_at + next(retry_delays))
                    continue
                if self._failures:
                    self._failures, retry_delays = 0, doubling()
                await self._rest(began_at, measurement)
        finally:
            bell.cancel()
            await asyncio.wait([bell])

    async def _read(self) -> Measurement | None:
        cause: Cause = "asked" if self._is_asked else "bell" if self._has_rung else "timer"
        self._is_asked = self._has_rung = False
        queue, now, measurement = self._queue, self._reporter.clock(), None
        try:
            if queue.timeout_s is None:
                measurement = await queue.read(cause)
            else:
                async with asyncio.timeout(queue.timeout_s):
                    measurement = await queue.read(cause)
        finally:
            self._is_asked |= measurement is None and cause == "asked"
        if measurement and not self._is_closed:
            self._report(measurement, now, was_asked=cause == "asked")
        return measurement

    def _report(self, new: Measurement, now: float, *, was_asked: bool) -> None:
        if self._bell_problem and not new.warning:
            new = replace(new, warning=self._bell_problem)
        last, read_before = self._last, self._read_at
        self._last, self._read_at, self._problem = new, now, None
        # That a stale count still stands is news too: it now covers more of what the Jobs have done.
        if new == last and not was_asked and not new.age_s:
            return
        if last and _has_moved(last, new):
            self._changed_at = time.monotonic()
        self._as_of = max(now - new.age_s, math.nextafter(self._as_of, math.inf))
        gap_s = min(now - read_before, new.unchanged_s) if last else None
        counts = (new.ready, new.consumers, new.arrivals, gap_s, new.partitions, new.unacked, new.age_s > 0)
        reading = (
            Reading.of_level(self._as_of, new.level, gap_s) if new.level else Reading(self._as_of, *counts)
        )
        self._reporter.read(reading, new.warning)

    def _fail(self, problem: Problem) -> None:
        self._failures, self._has_rung = self._failures + 1, False
        if (
            self._failures > self._queue.failures_forgiven
            and problem != self._problem
            and not self._is_closed
        ):
            self._last, self._problem = None, problem
            self._reporter.failed(problem)

    def _explain(self, error: Exception, before: Problem | None) -> Problem:
        if isinstance(error, ProblemError):
            return error.problem
        if failure := next(filter(None, map(network_failure, causes(error))), None):
            return Problem(failure[0], f"The server of trigger {self._reporter.trigger}: {failure[1]}")
        return unexpected(error, before, f"read trigger {self._reporter.trigger}")

    async def _rest(self, began_at: float, measurement: Measurement | None) -> None:
        pace, now = self._pace, time.monotonic()
        least_s = max(pace.least_s, 2 * (now - began_at)) if pace.cost > 1 else pace.least_s
        if measurement and measurement.age_s:
            least_s = max(least_s, STALE_INTERVAL_S)
        if not (self._has_rung or (self._is_asked and measurement)):
            wanted_s, is_active = self._wanted_interval(pace, measurement, now)
            with self._budget.resting(pace, wanted_s, is_active=is_active) as interval_s:
                await self._sleep(due_at(began_at, interval_s))
            if pace.cost == 1 and measurement and not (self._has_rung or measurement.age_s):
                least_s = min(least_s, measurement.again_in_s or least_s)
        if (early_s := began_at + least_s - time.monotonic()) > 0:
            await asyncio.sleep(early_s)

    def _wanted_interval(self, pace: Pace, last: Measurement | None, now: float) -> tuple[float, bool]:
        """And whether the queue counts as active."""
        queue = self._queue
        if last is None or (self._closely and not last.level):
            wanted_s, is_active = pace.closely_s, True
        elif self._polling_interval_s and queue.follows_polling_interval and not queue.has_bell:
            wanted_s, is_active = self._polling_interval_s, False
        else:
            is_active = now - self._changed_at < ACTIVE_FOR_S
            wanted_s = pace.active_s if is_active else pace.idle_s
        if last and last.again_in_s is not None and last.again_in_s < wanted_s:
            return last.again_in_s, True
        return wanted_s, is_active

    async def _sleep(self, until: float) -> None:
        loop = asyncio.get_running_loop()
        self._resting = loop.create_future()
        timer = loop.call_later(0 if self._is_closed else until - time.monotonic(), self._wake)
        try:
            await self._resting
        finally:
            timer.cancel()

    async def _listen(self) -> None:
        delays, cause = doubling(), None
        while not self._is_closed and (bell := self._queue.listen()):
            began_at = time.monotonic()
            try:
                async for _ in bell:
                    self._queue.has_bell, self._bell_problem = True, None
                    self._ring()
            except Exception as error:
                cause = self._explain(error, cause)
                self._bell_problem = Problem("BellFailed", f"{cause.message}; polling instead of listening")
            if self._queue.has_bell:
                self._queue.has_bell = False
                self._ring()
            if time.monotonic() - began_at > RETRY_MAX_S:
                delays = doubling()
            await asyncio.sleep(next(delays))


def _has_moved(old: Measurement, new: Measurement) -> bool:
    has_arrivals = None not in (old.arrivals, new.arrivals) and old.arrivals != new.arrivals
    return has_arrivals or (old.ready, old.consumers, old.unacked) != (new.ready, new.consumers, new.unacked)
