"""The one connection that all the queues of an endpoint are read and tapped on."""

import asyncio
import logging
import math
import time
from collections.abc import Awaitable, Callable, Coroutine, Sequence
from functools import partial
from typing import Protocol, TypeVar

import aiormq
from aiormq.abc import AbstractChannel, AbstractConnection

from jobtide.connectors.rabbitmq import connection, problems
from jobtide.connectors.rabbitmq.settings import Endpoint
from jobtide.connectors.rabbitmq.sweep import Sweep
from jobtide.connectors.rabbitmq.wire import Counts, FrameFilter, count
from jobtide.connectors.rates import RETRY_MAX_S, Budget, doubling
from jobtide.pipeline.records.problem import Problem, ProblemError

T = TypeVar("T")

# Taps, and new or failing queues, have channels of their own, where they can hang and hold up no reading.
# All taps consume on one that is asked nothing else, since a refusal would end them all.
# With 10 frames unsent, aiormq forgets to confirm a channel's close, so those that are refused stay fewer.
CHANNELS = {"reading": 3, "sweeping": 1, "retrying": 2, "binding": 3, "consuming": 1}
OPENING_COST = 3  # in requests: what opening a channel and losing it again take
TAP_REMOVAL_TIMEOUT_S = 5.0

log = logging.getLogger(__name__)


class RequestFailed(Exception):
    """One request was refused or not answered, and the connection is still good."""

    def __init__(self, cause: Exception) -> None:
        self.cause = cause


class Consumer(Protocol):
    def on_copy(self, size_bytes: int) -> None: ...

    def on_cancel(self) -> None: ...


class Broker:
    def __init__(self, endpoint: Endpoint, budget: Budget) -> None:
        self.link: Link | None = None
        self.problem: Problem | None = None  # why there is no link, after the first attempt
        self.listeners: set[Callable[[], None]] = set()  # told when either changes
        self._endpoint, self._budget = endpoint, budget
        self._tls = endpoint.tls.context() if endpoint.tls else None
        self._is_closed = False
        self._task = asyncio.create_task(self._stay_connected(), name=f"RabbitMQ at {endpoint}")

    async def aclose(self) -> None:
        self._is_closed = True
        self._task.cancel()
        await asyncio.wait([self._task])

    async def _stay_connected(self) -> None:
        delays = doubling()
        while not self._is_closed:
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
        def on_copy(tag: bytes, size_bytes: int) -> None:
            if self.link and (consumer := self.link.consumers.get(tag)):
                consumer.on_copy(size_bytes)

        frames = FrameFilter(on_copy)
        async with connection.connect(self._endpoint, self._tls, frames) as opened:
            assert opened.transport is not None
            log.info("Connected to RabbitMQ at %s", self._endpoint)
            # aio-pika's channels and queues add only a cost to each reading, so the layer below is used.
            link = Link(self._endpoint, opened.transport.connection, frames, self._budget)
            self._change(link, None)
            self._fail(await link.serve())

    def _fail(self, error: BaseException) -> None:
        if (problem := problems.of_connection(self._endpoint, error)) != self.problem:
            log.warning("%s (%s)", problem.message, type(error).__name__)
            self._change(None, problem)

    def _change(self, link: "Link | None", problem: Problem | None) -> None:
        self.link, self.problem = link, problem
        for listener in self.listeners:
            listener()


class Link:
    """The life of one connection: its few channels, and the taps that end with it."""

    def __init__(
        self, endpoint: Endpoint, opened: AbstractConnection, frames: FrameFilter, budget: Budget
    ) -> None:
        self.budget = budget
        self.tap_turns = asyncio.Semaphore(CHANNELS["binding"])  # to finish a tap before the next begins
        self.consumers: dict[bytes, Consumer] = {}  # by consumer tag
        self.sweep = Sweep(partial(self.count, "sweeping"), budget)
        self._endpoint, self._connection, self._frames = endpoint, opened, frames
        self._channels = connection.Channels(opened)
        self._turns = {purpose: asyncio.Semaphore(most) for purpose, most in CHANNELS.items()}
        self._free: dict[str, list[AbstractChannel]] = {purpose: [] for purpose in CHANNELS}
        self._taps: set[asyncio.Task[None]] = set()
        self._lost: asyncio.Future[BaseException] = asyncio.get_running_loop().create_future()

    async def serve(self) -> BaseException:
        """Returns why the connection was lost. End all taps before cancelling this."""
        self._connection.closing.add_done_callback(self._lose_with)
        try:
            return await asyncio.shield(self._lost)
        except asyncio.CancelledError:
            # A tap that went with the connection would cost its publishers a nack for each message in flight.
            if self._taps:
                await asyncio.wait(self._taps, timeout=TAP_REMOVAL_TIMEOUT_S)
            raise
        finally:
            self._lose(None)
            self.sweep.close()
            for task in self._taps:
                task.cancel()

    def run_tap(self, life: Coroutine[None, None, None]) -> None:
        task = asyncio.create_task(life)
        self._taps.add(task)
        task.add_done_callback(self._on_tap_done)

    async def count(
        self, purpose: str, queues: Sequence[str], replies: list[Counts], patience_s: float = math.inf
    ) -> None:
        """Fills `replies`, up to the queue that fails."""
        try:
            return await self._ask(purpose, partial(count, self._frames, queues, replies), patience_s)
        except RequestFailed as failure:
            queue = queues[min(len(replies), len(queues) - 1)]
            problem = problems.of_queue(self._endpoint, queue, failure.cause)
        except (Exception, asyncio.CancelledError) as error:
            if problems.is_own_cancellation(error):
                raise
            if self._connection.closing.done():  # which knows more than the request's error
                self._lose_with(self._connection.closing)
            self._lose(error)
            problem = problems.of_connection(self._endpoint, self._lost.result())
        raise ProblemError(problem.reason, problem.message)

    async def ask(self, purpose: str, request: Callable[[AbstractChannel], Awaitable[T]]) -> T:
        """Any exception but `RequestFailed` means that the connection is lost."""
        await self.budget.spend(1)
        return await self._ask(purpose, request)

    async def _ask(
        self, purpose: str, request: Callable[[AbstractChannel], Awaitable[T]], patience_s: float = math.inf
    ) -> T:
        """Channels are reopened as needed: one is closed with every refusal and every cancelled request."""
        free = self._free[purpose]
        async with self._turns[purpose]:
            if self._lost.done():
                raise ConnectionError
            if not free or (channel := free.pop()).is_closed:
                await self.budget.spend(OPENING_COST)
                channel = await self._channels.open()
            try:
                async with asyncio.timeout(min(connection.REQUEST_TIMEOUT_S, patience_s)):
                    answer = await request(channel)
            except (aiormq.ChannelClosed, aiormq.ChannelInvalidStateError, ValueError) as error:
                free.append(channel)
                raise RequestFailed(error) from None
            except TimeoutError as error:
                # If the broker can still open a channel, then only this request's queue is stuck.
                free.append(await self._channels.open())
                raise RequestFailed(error) from None
            free.append(channel)
            return answer

    def _on_tap_done(self, task: asyncio.Task[None]) -> None:
        self._taps.discard(task)
        # aiormq ends the requests of a dying connection with all sorts of exceptions, cancellation too.
        if task.cancelled() or task.exception():
            self._lose_with(task)

    def _lose_with(self, ended: asyncio.Future[None]) -> None:
        self._lose(None if ended.cancelled() else ended.exception())

    def _lose(self, error: BaseException | None) -> None:
        if not self._lost.done():
            self._lost.set_result(error or ConnectionError())
