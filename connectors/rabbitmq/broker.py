"""Keeps one connection open for all the monitors of an endpoint."""

import asyncio
import logging
import time

from jobtide.connectors.rabbitmq import problems
from jobtide.connectors.rabbitmq.budget import Budget
from jobtide.connectors.rabbitmq.connection import connect
from jobtide.connectors.rabbitmq.endpoint import Endpoint
from jobtide.connectors.rabbitmq.link import Consumer, Link
from jobtide.connectors.rabbitmq.monitor import QueueMonitor
from jobtide.connectors.rabbitmq.sieve import Sieve
from jobtide.connectors.rates import RETRY_MAX_S, doubling
from jobtide.pipeline.records.problem import Problem

log = logging.getLogger(__name__)


class Broker:
    def __init__(self, endpoint: Endpoint, budget: Budget) -> None:
        self.monitors: dict[QueueMonitor, None] = {}
        self._endpoint = endpoint
        self._tls = endpoint.tls.context() if endpoint.tls else None
        self._budget = budget
        self._link: Link | None = None
        self._problem: Problem | None = None
        self.task = asyncio.create_task(self._stay_connected(), name=f"RabbitMQ at {endpoint}")

    @property
    def is_connected(self) -> bool:
        return self._link is not None

    def add(self, monitor: QueueMonitor) -> None:
        self.monitors[monitor] = None
        self._budget.queues_count += 1
        if self._link is not None:
            monitor.connect(self._link)
        else:
            # Not from here: the caller doesn't have its monitor yet.
            asyncio.get_running_loop().call_soon(self._tell_problem, monitor)

    def remove(self, monitor: QueueMonitor) -> None:
        del self.monitors[monitor]
        self._budget.queues_count -= 1

    async def _stay_connected(self) -> None:
        delays = doubling()
        while self.monitors:
            started_at = time.monotonic()
            try:
                await self._serve()
            except Exception as error:
                self._fail(error)
            lasted_s = time.monotonic() - started_at
            if lasted_s > RETRY_MAX_S:
                delays = doubling()
            await asyncio.sleep(next(delays) - lasted_s)

    async def _serve(self) -> None:
        consumers: dict[bytes, Consumer] = {}

        def on_copy(tag: bytes, size_bytes: int) -> None:
            if consumer := consumers.get(tag):
                consumer.on_copy(size_bytes)

        sieve = Sieve(on_copy)
        async with connect(self._endpoint, self._tls, sieve) as connection:
            assert connection.transport is not None
            log.info("Connected to RabbitMQ at %s", self._endpoint)
            # aio-pika's channels and queues add only a cost to each probe, so the layer below is used.
            self._link = link = Link(connection.transport.connection, sieve, self._budget, consumers)
            self._problem = None
            for monitor in self.monitors:
                monitor.connect(link)
            self._fail(await link.serve())

    def _fail(self, error: BaseException) -> None:
        self._link = None
        problem = problems.of_connection(self._endpoint, error)
        if problem != self._problem:
            self._problem = problem
            log.warning("%s (%s)", problem.message, type(error).__name__)
            for monitor in list(self.monitors):  # A report can open and close monitors.
                self._tell_problem(monitor)

    def _tell_problem(self, monitor: QueueMonitor) -> None:
        if self._problem is not None:
            monitor.disconnect(self._problem)
