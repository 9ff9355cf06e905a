"""A bound on what a server sends. asyncpg has none, so it is given a loop whose sockets keep count."""

import asyncio
import socket
from collections.abc import Callable
from typing import Any

REPLY_BYTES_MAX = 2**20
_KEEPALIVE_S = 10  # a listener sends nothing, so it would never learn that its server has gone


class MeteredLoop:
    """The running loop, for one connection. Call `reset` whenever a whole reply has come."""

    def __init__(self) -> None:
        self._loop, self._bytes_left = asyncio.get_running_loop(), REPLY_BYTES_MAX

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loop, name)

    @property
    def has_overflowed(self) -> bool:
        return self._bytes_left < 0

    def reset(self) -> None:
        self._bytes_left = REPLY_BYTES_MAX

    def count(self, size_bytes: int) -> None:
        self._bytes_left -= size_bytes
        if self.has_overflowed:
            raise ConnectionAbortedError

    async def create_connection(self, protocol: Callable[[], asyncio.Protocol], host: str, port: int) -> Any:
        failure = OSError()
        for family, kind, _, _, address in await self._loop.getaddrinfo(host, port, type=socket.SOCK_STREAM):
            sock = _Socket(family, kind, socket.IPPROTO_TCP)
            try:
                sock.meter = self
                sock.setblocking(False)
                sock.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, True)
                for option in filter(
                    None, (getattr(socket, it, 0) for it in ("TCP_KEEPIDLE", "TCP_KEEPINTVL"))
                ):
                    sock.setsockopt(socket.IPPROTO_TCP, option, _KEEPALIVE_S)
                await self._loop.sock_connect(sock, address)
                return await self._loop.create_connection(protocol, sock=sock)
            except BaseException as error:
                sock.close()
                if not isinstance(error, OSError):
                    raise
                failure = error
        raise failure


class _Socket(socket.socket):
    meter: MeteredLoop

    def recv(self, *arguments: Any) -> bytes:
        data = super().recv(*arguments)
        self.meter.count(len(data))
        return data

    def recv_into(self, *arguments: Any) -> int:
        self.meter.count(size_bytes := super().recv_into(*arguments))
        return size_bytes
