"""Opens one plain aio-pika connection, and sees that its socket is gone afterwards."""

import asyncio
import logging
import ssl
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any
from urllib.parse import quote

import aio_pika
import aiormq
from yarl import URL

from jobtide.connectors.rabbitmq.endpoint import Endpoint
from jobtide.connectors.rabbitmq.leniency import relax_pamqp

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
