"""The life of one connection: its few channels, and the tasks that end with it."""

import asyncio
from collections.abc import AsyncIterator, Coroutine
from contextlib import asynccontextmanager
from typing import Protocol

from aiormq.abc import AbstractConnection

from jobtide.connectors.rabbitmq.budget import Budget
from jobtide.connectors.rabbitmq.channels import Channels, Lane
from jobtide.connectors.rabbitmq.rota import Rota
from jobtide.connectors.rabbitmq.sieve import Sieve

# Failing queues and taps have lanes of their own, where they can hang without holding up a reading.
# Together they stay below 10: with that many frames unsent, aiormq forgets to confirm a channel's close.
PROBE_LANES = 4
RETRY_LANES = 2
TAP_LANES = 3

TAP_REMOVAL_TIMEOUT_S = 5.0
# Idle queues that outrun the budget wait this long, and then go together: waking costs more than a probe.
IDLE_REST_S = 0.05


class Probed(Protocol):
    async def probe(self, lane: Lane) -> None: ...


class Consumer(Protocol):
    def on_copy(self, size_bytes: int) -> None: ...

    def on_cancel(self) -> None: ...


class Link:
    def __init__(
        self, connection: AbstractConnection, sieve: Sieve, budget: Budget, consumers: dict[bytes, Consumer]
    ) -> None:
        self.sieve = sieve
        self.budget = budget
        self.probes: Rota[Probed] = Rota()
        self.retries: Rota[Probed] = Rota()
        self.consumers = consumers  # by consumer tag
        self._connection = connection
        self._channels = Channels(connection)
        # All taps consume here. It is asked nothing else, since a refusal would end them all.
        self.consuming_lane = self._new_lane()
        self._tap_lanes: asyncio.Queue[Lane] = asyncio.Queue()
        for _ in range(TAP_LANES):
            self._tap_lanes.put_nowait(self._new_lane())
        self._taps: set[asyncio.Task[None]] = set()
        self._lost: asyncio.Future[BaseException] = asyncio.get_running_loop().create_future()

    async def serve(self) -> BaseException:
        """Probe until the connection is lost, and return why it was. End all taps before cancelling this."""
        self._connection.closing.add_done_callback(self._lose)
        rotas = [self.probes] * PROBE_LANES + [self.retries] * RETRY_LANES
        probing = [self._spawn(self._probe_in_turn(rota)) for rota in rotas]
        try:
            return await asyncio.shield(self._lost)
        except asyncio.CancelledError:
            # A tap that went with the connection would cost its publishers a nack for each message in flight.
            if self._taps:
                await asyncio.wait(self._taps, timeout=TAP_REMOVAL_TIMEOUT_S)
            raise
        finally:
            self._lost.cancel()
            for task in (*probing, *self._taps):
                task.cancel()

    def run_tap(self, life: Coroutine[None, None, None]) -> None:
        task = self._spawn(life)
        self._taps.add(task)
        task.add_done_callback(self._taps.discard)
        if self._lost.done():
            task.cancel()

    @asynccontextmanager
    async def tap_lane(self) -> AsyncIterator[Lane]:
        lane = await self._tap_lanes.get()
        try:
            yield lane
        finally:
            self._tap_lanes.put_nowait(lane)

    def _new_lane(self) -> Lane:
        return Lane(self._channels, self.budget)

    def _spawn(self, work: Coroutine[None, None, None]) -> asyncio.Task[None]:
        task = asyncio.create_task(work)
        task.add_done_callback(self._on_task_done)
        return task

    async def _probe_in_turn(self, rota: Rota[Probed]) -> None:
        lane = self._new_lane()
        while not self._lost.done():  # aiormq can turn a cancellation into a channel's error
            await (await rota.take()).probe(lane)
            if self.budget.is_short:
                await rota.rest(IDLE_REST_S)

    def _on_task_done(self, task: asyncio.Task[None]) -> None:
        # aiormq ends the requests of a dying connection with all sorts of exceptions, cancellation too.
        if task.cancelled() or task.exception():
            self._lose(task)

    def _lose(self, ended: asyncio.Future[None]) -> None:
        error = None if ended.cancelled() else ended.exception()
        if not self._lost.done():
            self._lost.set_result(error or ConnectionError())
