"""A connection for dispatch, opened when a channel is needed and again after it is lost."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress

import aiormq
from aiormq.abc import AbstractChannel, AbstractConnection

from jobtide.connectors.rabbitmq import problems
from jobtide.connectors.rabbitmq.alarm import raise_if_blocked
from jobtide.connectors.rabbitmq.channels import REQUEST_TIMEOUT_S, Channels
from jobtide.connectors.rabbitmq.connection import connect
from jobtide.connectors.rabbitmq.endpoint import Endpoint
from jobtide.pipeline.records.problem import ProblemError


class Session:
    def __init__(self, endpoint: Endpoint) -> None:
        self._endpoint = endpoint
        self._tls = endpoint.tls.context() if endpoint.tls else None
        self._stack = AsyncExitStack()
        self._open: tuple[AbstractConnection, Channels] | None = None
        self._lock = asyncio.Lock()

    async def channel(self, *, confirms: bool = False) -> AbstractChannel:
        async with self._lock:
            if self._open is None or self._open[0].is_closed:
                await self.aclose()
                opening = connect(self._endpoint, self._tls, asyncio.StreamReader())
                transport = (await self._stack.enter_async_context(opening)).transport
                assert transport
                self._open = transport.connection, Channels(transport.connection)
            connection, channels = self._open
            await raise_if_blocked(connection)
            try:
                return await channels.open(confirms=confirms)
            except BaseException as error:
                if isinstance(error, TimeoutError):
                    await raise_if_blocked(connection)
                await self.aclose()
                raise

    async def aclose(self) -> None:
        self._open = None
        await self._stack.aclose()

    @asynccontextmanager
    async def explained(self, queue: str, permissions: str) -> AsyncIterator[None]:
        try:
            yield
        except (Exception, asyncio.CancelledError) as error:
            if problems.is_own_cancellation(error):
                raise
            problem = problems.of_dispatch(self._endpoint, queue, permissions, error)
            raise ProblemError(problem.reason, problem.message) from None


async def close_channel(channel: AbstractChannel) -> None:
    with suppress(OSError, aiormq.AMQPError, aiormq.ChannelInvalidStateError):
        await asyncio.wait_for(channel.close(), REQUEST_TIMEOUT_S)
