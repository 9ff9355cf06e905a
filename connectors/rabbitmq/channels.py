"""Requests on channels that are reopened as needed: the broker closes one with every refusal."""

import asyncio
from collections.abc import Awaitable, Callable
from itertools import cycle, islice
from typing import TypeVar

import aiormq
from aiormq.abc import AbstractChannel, AbstractConnection

from jobtide.connectors.rabbitmq.budget import Budget

T = TypeVar("T")

REQUEST_TIMEOUT_S = 3.0
OPENING_COST = 3  # in requests: what opening a channel and losing it again take
_CHANNELS_MAX = 2047  # RabbitMQ's default, for a broker that states no limit


class RequestFailed(Exception):
    """One request was refused or not answered, and the connection is still good."""

    def __init__(self, cause: Exception) -> None:
        self.cause = cause


class Channels:
    """Opens the channels of one connection."""

    def __init__(self, connection: AbstractConnection) -> None:
        self._connection = connection
        self._count = connection.connection_tune.channel_max or _CHANNELS_MAX
        # aiormq's own numbers can climb past the limit, or be reused before the broker has let go of them.
        self._numbers = cycle(range(1, self._count + 1))

    async def open(self, *, confirms: bool = False) -> AbstractChannel:
        for number in islice(self._numbers, self._count):
            if number not in self._connection.channels:
                async with asyncio.timeout(REQUEST_TIMEOUT_S):
                    return await self._connection.channel(number, publisher_confirms=confirms)
        raise ConnectionError("no channel is free")


class Lane:
    """One request at a time."""

    def __init__(self, channels: Channels, budget: Budget) -> None:
        self._channels = channels
        self._budget = budget
        self._channel: AbstractChannel | None = None
        self._lock = asyncio.Lock()

    async def ask(self, request: Callable[[AbstractChannel], Awaitable[T]]) -> T:
        """Any exception but `RequestFailed` means that the connection is lost."""
        async with self._lock:
            if self._channel is None or self._channel.is_closed:
                await self._budget.spend(OPENING_COST)
                self._channel = await self._channels.open()
            await self._budget.spend(1)
            try:
                async with asyncio.timeout(REQUEST_TIMEOUT_S):
                    return await request(self._channel)
            except (aiormq.ChannelClosed, aiormq.ChannelInvalidStateError, ValueError) as error:
                raise RequestFailed(error) from None
            except TimeoutError as error:
                # If the broker can still open a channel, then only this request's queue is stuck.
                self._channel = await self._channels.open()
                raise RequestFailed(error) from None
