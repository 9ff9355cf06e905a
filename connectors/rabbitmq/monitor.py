"""Reads one queue, and reports what has changed.

A connected monitor is always in one of three places: waiting for its timer, on a rota, or being probed.
"""

import asyncio
import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from aiormq.abc import AbstractChannel

from jobtide.connectors.queues import Reporter
from jobtide.connectors.rabbitmq import problems
from jobtide.connectors.rabbitmq.channels import Lane, RequestFailed
from jobtide.connectors.rabbitmq.counts import count
from jobtide.connectors.rabbitmq.endpoint import Endpoint
from jobtide.connectors.rabbitmq.hearing import Hearing
from jobtide.connectors.rabbitmq.link import Link
from jobtide.connectors.rabbitmq.pace import INTERVAL_MIN_S, due_at, pace
from jobtide.connectors.rabbitmq.rota import Urgency
from jobtide.connectors.rabbitmq.tap import Route
from jobtide.connectors.rates import doubling
from jobtide.pipeline.events.queues import Reading
from jobtide.pipeline.records.problem import Problem
from jobtide.pipeline.specs.rabbitmq import RabbitSettings

FIRST_TAP_WAIT_S = 2.0  # the longest that the first reading is kept back for a tap to be bound


@dataclass(frozen=True, slots=True)
class _Answer:
    asked_at: float
    was_demanded: bool
    was_bound: bool
    ready: int
    consumers: int


class QueueMonitor:
    def __init__(
        self,
        endpoint: Endpoint,
        settings: RabbitSettings,
        reporter: Reporter,
        on_close: Callable[["QueueMonitor"], None],
        *,
        awaits_routes: bool = False,
    ) -> None:
        named = (Route(settings.exchange, settings.binding_key),) if settings.exchange else ()
        self._endpoint = endpoint
        self._queue = settings.queue_name
        self._reporter = reporter
        self._on_close = on_close
        self._hearing = Hearing(endpoint, None if awaits_routes else named, self._wake)
        self._link: Link | None = None
        self._is_closed = False

        self._timer: asyncio.TimerHandle | None = None
        self._is_probing = False
        self._is_woken = False  # a reading is due at once
        self._is_demanded = False  # and is to be reported even if nothing has changed
        self._closely = False
        self._retry_delays = doubling()
        self._probed_at = -math.inf
        self._changed_at = -math.inf
        self._first_seen_at = math.inf

        self._asked_at = -math.inf
        self._last: Reading | None = None  # reported or not; None after a failure
        self._warning: Problem | None = None
        self._problem: Problem | None = None

    def measure(self, *, closely: bool) -> None:
        self._closely = closely
        self._is_demanded = True
        self._wake()

    def close(self) -> None:
        if not self._is_closed:
            self._is_closed = True
            self._let_go()
            self._on_close(self)

    def reroute(self, routes: tuple[Route, ...], warning: Problem | None) -> None:
        self._hearing.reroute(routes, warning)

    def connect(self, link: Link) -> None:
        self._link = link
        self._is_probing = False
        link.probes.add(self, Urgency.ACTIVE)

    def disconnect(self, problem: Problem) -> None:
        self._let_go()
        self._fail(problem)

    async def probe(self, lane: Lane) -> None:
        link = self._link
        if link is None:
            return
        self._cancel_timer()
        self._is_probing = True
        try:
            answer = await lane.ask(partial(self._ask, link))
        except RequestFailed as failure:
            if self._link is link:
                self._hearing.stop()
                self._timer = asyncio.get_running_loop().call_later(
                    next(self._retry_delays), link.retries.add, self, Urgency.IDLE
                )
                self._fail(problems.of_queue(self._endpoint, self._queue, failure.cause))
            return  # It counts as being probed until the retry, so that nothing brings that forward.
        if self._link is link:
            self._take_in(answer, link)
            self._is_probing = False
            self._schedule()

    async def _ask(self, link: Link, channel: AbstractChannel) -> _Answer:
        was_demanded, was_bound = self._is_demanded, self._hearing.is_bound
        self._is_demanded = self._is_woken = False
        self._probed_at = time.monotonic()
        self._asked_at = asked_at = max(self._reporter.clock(), math.nextafter(self._asked_at, math.inf))
        return _Answer(asked_at, was_demanded, was_bound, *await count(link.sieve, channel, self._queue))

    def _take_in(self, answer: _Answer, link: Link) -> None:
        now = time.monotonic()
        self._retry_delays = doubling()
        self._hearing.listen(link, now)
        arrivals = self._hearing.arrivals(answer.ready, now, was_bound=answer.was_bound)
        if self._awaits_first_tap(answer, now):
            return
        last, warning = self._last, self._hearing.warning
        gap_s = None if last is None else answer.asked_at - last.asked_at
        reading = Reading(answer.asked_at, answer.ready, answer.consumers, arrivals, gap_s)
        if last is not None and (last.ready, last.consumers) != (reading.ready, reading.consumers):
            self._changed_at = now
        elif last and last.arrivals == arrivals and self._warning == warning and not answer.was_demanded:
            self._last = reading
            return
        self._last, self._warning, self._problem = reading, warning, None
        self._first_seen_at = -math.inf
        self._reporter.read(reading, warning)

    def _awaits_first_tap(self, answer: _Answer, now: float) -> bool:
        """Later taps aren't waited for: a reading without arrivals has to come before them anyway."""
        self._first_seen_at = min(self._first_seen_at, now)
        is_pending = self._hearing.is_binding or (self._hearing.is_bound and not answer.was_bound)
        return is_pending and now - self._first_seen_at < FIRST_TAP_WAIT_S

    def _fail(self, problem: Problem) -> None:
        self._last = None
        if problem != self._problem and not self._is_closed:
            self._problem = problem
            self._reporter.failed(problem)

    def _wake(self) -> None:
        if not self._is_woken:
            self._is_woken = True
            self._schedule()

    def _schedule(self) -> None:
        link = self._link
        if link is None or self._is_probing:
            return
        self._cancel_timer()
        now = time.monotonic()
        interval_s, urgency = (INTERVAL_MIN_S, Urgency.NOW) if self._is_woken else self._pace(link, now)
        wait_s = due_at(self._probed_at, interval_s) - now
        if wait_s > 0:
            self._timer = asyncio.get_running_loop().call_later(wait_s, link.probes.add, self, urgency)
        else:
            link.probes.add(self, urgency)

    def _pace(self, link: Link, now: float) -> tuple[float, Urgency]:
        pairing = self._hearing.pairing
        return pace(
            tapped=self._hearing.is_reliable(now),
            closely=self._closely,
            quiet_for_s=now - max(self._changed_at, pairing.rung_at),
            chasing_for_s=now - pairing.rung_at if pairing.awaits_rise else None,
            safety_interval_s=link.budget.safety_interval_s,
        )

    def _let_go(self) -> None:
        self._link = None
        self._cancel_timer()
        self._hearing.stop()

    def _cancel_timer(self) -> None:
        if self._timer is not None:
            self._timer.cancel()
            self._timer = None
