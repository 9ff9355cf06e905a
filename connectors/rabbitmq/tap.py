"""A private queue, bound like the work queue, that is sent a copy of each message."""

import asyncio
import secrets
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import NamedTuple

import aiormq
from aiormq.abc import AbstractChannel, DeliveredMessage

from jobtide.connectors.rabbitmq.broker import Link, RequestFailed
from jobtide.connectors.rabbitmq.problems import TAP_PREFIX
from jobtide.connectors.rates import doubling, due_at

# What the broker holds for us if we stall. Either is more than a flood's burst, so a backlog that has lost
# copies ends the tap when it arrives.
BACKLOG_COPIES_MAX = 10_000
BACKLOG_BYTES_MAX = 128 * 2**20
# Even a binding that exists is a write to the broker's replicated metadata.
REBINDS_PER_S = 5
REBIND_INTERVAL_MIN_S = 5.0


class Route(NamedTuple):
    exchange: str
    key: str


class Tap:
    """Tries to stay bound until it is ended, by `end` or by the broker. It is not used again after that."""

    def __init__(
        self,
        link: Link,
        routes: tuple[Route, ...],
        on_copy: Callable[[int], None],
        on_change: Callable[[], None],
    ) -> None:
        self.is_bound = False
        self.has_ended = False
        self.error: Exception | None = None  # why it isn't bound
        self.on_copy = on_copy
        self._on_change = on_change
        self._link = link
        self._routes = routes
        self._name = TAP_PREFIX + secrets.token_hex(12)  # also its consumer tag
        self._is_declared = False
        self._channel_closing: asyncio.Future[None] | None = None  # set once it consumes
        self._wake = asyncio.Event()
        link.run_tap(self._live())

    def rebind(self) -> None:
        self._wake.set()

    def end(self) -> None:
        self.has_ended = True
        self.is_bound = False
        self._link.consumers.pop(self._name.encode(), None)
        self._wake.set()

    def on_cancel(self) -> None:
        if not self.has_ended:
            self.end()
            self._on_change()

    async def _live(self) -> None:
        # Woken rather than cancelled: cancelling a request closes its channel, and other taps use that too.
        retry_delays = doubling()
        while not self.has_ended:
            self._wake.clear()
            try:
                async with self._link.tap_turns:
                    await self._bind()
            except RequestFailed as failure:
                self._settle(failure.cause)
                rest_s = next(retry_delays)
            else:
                self._settle(None)
                retry_delays = doubling()
                # A binding vanishes silently with its exchange, and AMQP can't ask whether it is there.
                now = time.monotonic()
                rest_s = (
                    due_at(now, max(self._link.budget.queues_count / REBINDS_PER_S, REBIND_INTERVAL_MIN_S))
                    - now
                )
            with suppress(TimeoutError):
                async with asyncio.timeout(rest_s):
                    await self._wake.wait()
        await self._remove()

    def _settle(self, error: Exception | None) -> None:
        if not self.has_ended and (error is not None or not self.is_bound):
            self.is_bound, self.error = error is None, error
            self._on_change()

    async def _bind(self) -> None:
        if not self.has_ended and self._channel_closing is None:
            await self._link.ask("binding", self._declare)
            await self._link.ask("consuming", self._consume)
        for route in self._routes:
            if not self.has_ended:
                await self._link.ask("binding", partial(self._bind_to, route))

    async def _bind_to(self, route: Route, channel: AbstractChannel) -> None:
        await channel.queue_bind(self._name, route.exchange, route.key)

    async def _unbind_from(self, route: Route, channel: AbstractChannel) -> None:
        await channel.queue_unbind(self._name, route.exchange, route.key)

    async def _declare(self, channel: AbstractChannel) -> None:
        await channel.queue_declare(
            self._name,
            exclusive=True,
            auto_delete=True,
            arguments={
                "x-queue-type": "classic",
                "x-max-length": BACKLOG_COPIES_MAX,
                "x-max-length-bytes": BACKLOG_BYTES_MAX,
                # These two win over any policy. A full tap never makes the broker nack a publisher,
                "x-overflow": "drop-head",
                # and a dropped copy goes to an exchange that doesn't exist, which is to say nowhere.
                "x-dead-letter-exchange": self._name,
            },
        )
        self._is_declared = True

    async def _consume(self, channel: AbstractChannel) -> None:
        if self.has_ended:
            return
        self._link.consumers[self._name.encode()] = self
        assert isinstance(channel, aiormq.Channel)
        if not channel.on_consumer_cancel_callbacks:
            channel.on_consumer_cancel_callbacks.add(partial(_pass_on_cancel, self._link))
        await channel.basic_consume(self._name, _unreached, no_ack=True, consumer_tag=self._name)
        self._channel_closing = channel.closing
        self._channel_closing.add_done_callback(lambda _: self.on_cancel())

    async def _remove(self) -> None:
        """Unbind, then delete. When a queue goes by itself, the broker nacks what is on its way there."""
        if not self._is_declared:
            return
        if self._channel_closing is not None:
            self._channel_closing.cancel()
        async with self._link.tap_turns:
            for route in self._routes:
                with suppress(RequestFailed):
                    await self._link.ask("binding", partial(self._unbind_from, route))
            try:
                await self._link.ask("binding", lambda channel: channel.queue_delete(self._name))
            except RequestFailed:
                # Permissions may have been taken away. This needs none, and the queue goes with its consumer.
                with suppress(RequestFailed):
                    await self._link.ask("consuming", lambda channel: channel.basic_cancel(self._name))


async def _unreached(message: DeliveredMessage) -> None:
    raise AssertionError("the frame filter takes every delivery")


def _pass_on_cancel(link: Link, frame: aiormq.spec.Basic.Cancel) -> None:
    if consumer := link.consumers.get((frame.consumer_tag or "").encode()):
        consumer.on_cancel()
