"""A TCP proxy in front of a test server, for outages that disturb no other test."""

import asyncio
from contextlib import ExitStack, suppress
from typing import Self

from yarl import URL

from tests.servers.ports import LOOPBACK, reserved_port


class Proxy:
    port: int

    def __init__(self, target_port: int, *, up: bool = True) -> None:
        self.accepted = 0
        self._target_port = target_port
        self._starts_up = up
        self._listener: asyncio.Server | None = None
        self._relays: set[asyncio.Task[None]] = set()
        self._flowing = asyncio.Event()
        self._flowing.set()
        self._cleanup = ExitStack()

    async def __aenter__(self) -> Self:
        self.port = self._cleanup.enter_context(reserved_port())
        if self._starts_up:
            await self.up()
        return self

    async def __aexit__(self, *exc_info: object) -> None:
        with self._cleanup:
            await self.down()

    @property
    def connections(self) -> int:
        """How many connections are open now. `accepted` counts all there have been."""
        return len(self._relays)

    def reroute(self, url: str) -> str:
        """The server's URL, changed to go through this proxy."""
        return str(URL(url).with_port(self.port))

    async def up(self) -> None:
        if self._listener is None:
            self._listener = await asyncio.start_server(self._accept, LOOPBACK, self.port)

    async def down(self) -> None:
        """Cut the open connections and refuse new ones."""
        if self._listener is not None:
            self._listener.close()
            self._listener = None
        await self.cut()

    async def cut(self) -> None:
        relays = list(self._relays)
        for relay in relays:
            relay.cancel()
        if relays:
            await asyncio.wait(relays)

    def freeze(self) -> None:
        """Keep accepting, but pass nothing on until `thaw`, not even a close."""
        self._flowing.clear()

    def thaw(self) -> None:
        self._flowing.set()

    def _accept(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        if self._listener is None:  # It was half accepted when the proxy went down.
            writer.transport.abort()
            return
        self.accepted += 1
        relay = asyncio.create_task(self._relay(reader, writer))
        self._relays.add(relay)
        relay.add_done_callback(self._relays.discard)
        relay.add_done_callback(lambda _: writer.transport.abort())

    async def _relay(self, from_client: asyncio.StreamReader, to_client: asyncio.StreamWriter) -> None:
        try:
            from_server, to_server = await asyncio.open_connection(LOOPBACK, self._target_port)
        except OSError:
            return
        try:
            async with asyncio.TaskGroup() as pumps:
                pumps.create_task(self._pump(from_client, to_server))
                pumps.create_task(self._pump(from_server, to_client))
        finally:
            to_server.transport.abort()

    async def _pump(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with suppress(OSError):
            while data := await reader.read(65536):
                await self._flowing.wait()
                writer.write(data)
                await writer.drain()
        await self._flowing.wait()
        # Closing also ends the opposite pump, which reads from this socket.
        writer.close()
