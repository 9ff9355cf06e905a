"""One aio-pika connection whose socket is sure to be gone afterwards, and its channels."""

import asyncio
import logging
import ssl
from collections.abc import AsyncIterator, Collection
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from itertools import cycle, islice
from typing import Any
from urllib.parse import quote

import aio_pika
import aiormq
from aiormq.abc import AbstractChannel, AbstractConnection
from yarl import URL

from jobtide.connectors.rabbitmq.problems import BlockedError
from jobtide.connectors.rabbitmq.settings import Endpoint
from jobtide.connectors.rabbitmq.wire import relax_pamqp

HEARTBEAT_S = 10
CONNECT_TIMEOUT_S = 3.0
GOODBYE_TIMEOUT_S = 1.0

# The libraries log a traceback for every outage, and user names and whole frames besides. Whatever goes
# wrong in them reaches us as an exception, and is logged in our own words.
for _library in ("aio_pika", "aiormq"):
    logging.getLogger(_library).setLevel(logging.CRITICAL + 1)

relax_pamqp()


@asynccontextmanager
async def connect(
    endpoint: Endpoint, tls: ssl.SSLContext | None, reader: asyncio.StreamReader
) -> AsyncIterator[aio_pika.Connection]:
    """Everything that the broker sends goes through `reader`. `problems.of_connection` explains errors."""
    loop = asyncio.get_running_loop()
    deadline = loop.time() + CONNECT_TIMEOUT_S
    async with asyncio.timeout_at(deadline):
        socket, protocol = await loop.create_connection(
            lambda: asyncio.StreamReaderProtocol(reader), *endpoint.address, ssl=tls
        )
    connection = aio_pika.Connection(_url(endpoint), client_properties={"connection_name": "jobtide"})
    writer = asyncio.StreamWriter(socket, protocol, reader, loop)
    connection.kwargs["transport_factory"] = _Dialled(reader, writer)
    handshake = asyncio.create_task(connection.connect())
    try:
        async with asyncio.timeout_at(deadline):
            await asyncio.shield(handshake)
        yield connection
    finally:
        # Cancelled or closed, aiormq waits long for a silent peer. Losing the socket ends every such wait.
        abort = loop.call_later(GOODBYE_TIMEOUT_S if handshake.done() else 0, socket.abort)
        try:
            await asyncio.gather(handshake, return_exceptions=True)
            await asyncio.gather(connection.close(), return_exceptions=True)
        finally:
            abort.cancel()
            socket.abort()


def _url(endpoint: Endpoint) -> URL:
    login = endpoint.login
    return URL.build(
        scheme="amqp",
        user=quote(login.username, safe="") if login else None,
        password=quote(login.password, safe="") if login else None,
        host="dialled.invalid",
        path="/" + quote(endpoint.vhost, safe=""),
        query_string=f"heartbeat={HEARTBEAT_S}&auth={'plain' if login else 'external'}",
        encoded=True,
    )


class _Dialled(aiormq.TransportFactory):
    """Hands aiormq a socket that is already open, so that it dials nothing itself."""

    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._streams = reader, writer

    async def create(self, url: URL, **kwargs: Any) -> tuple[asyncio.StreamReader, asyncio.StreamWriter]:
        return self._streams


REQUEST_TIMEOUT_S = 3.0
_CHANNELS_MAX = 2047  # RabbitMQ's default, for a broker that states no limit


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


_LOOK_S = 0.25


async def raise_if_blocked(connection: AbstractConnection) -> None:
    try:
        async with asyncio.timeout(0):  # aiormq tells only by making this wait
            await connection.ready()
    except TimeoutError:
        if not connection.is_closed:
            raise BlockedError from None


async def until_answered(
    connection: AbstractConnection, sends: Collection[asyncio.Task[Any]], timeout_s: float
) -> None:
    """Raises `BlockedError` or `TimeoutError`, and leaves the sends running.

    In a memory or disk alarm the broker stops reading from a connection that publishes, and what was sent
    arrives when the alarm ends. To give up and send again would leave a copy for each attempt.
    """
    async with asyncio.timeout(timeout_s):
        while sends and (await asyncio.wait(sends, timeout=_LOOK_S))[1]:
            await raise_if_blocked(connection)


class Session:
    """For dispatch: opened when a channel is needed, and again after it is lost."""

    def __init__(self, endpoint: Endpoint, purpose: str) -> None:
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


async def close_channel(channel: AbstractChannel) -> None:
    with suppress(OSError, aiormq.AMQPError, aiormq.ChannelInvalidStateError):
        await asyncio.wait_for(channel.close(), REQUEST_TIMEOUT_S)
