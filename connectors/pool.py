"""Connections that are shared while they are used, and kept a little longer."""

import asyncio
from collections.abc import Awaitable, Callable, Hashable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Generic, TypeVar

IDLE_S = 30.0

K = TypeVar("K", bound=Hashable)
V = TypeVar("V")


@dataclass(slots=True)
class _Entry(Generic[V]):
    value: V
    users: int = 0
    expiry: asyncio.TimerHandle | None = None


class Pool(Generic[K, V]):
    def __init__(self, make: Callable[[K], V], close: Callable[[V], Awaitable[None]]) -> None:
        self._make, self._close = make, close
        self._entries: dict[K, _Entry[V]] = {}
        self._closing: set[asyncio.Future[None]] = set()

    @contextmanager
    def lease(self, key: K) -> Iterator[V]:
        entry = self._entries.get(key) or self._entries.setdefault(key, _Entry(self._make(key)))
        entry.users += 1
        if entry.expiry:
            entry.expiry.cancel()
        try:
            yield entry.value
        finally:
            entry.users -= 1
            # A lease that outlasts the pool has nothing left to close, and may have no loop either.
            if not entry.users and self._entries.get(key) is entry:
                entry.expiry = asyncio.get_running_loop().call_later(IDLE_S, self._drop, key)

    async def aclose(self) -> None:
        for key in list(self._entries):
            self._drop(key)
        await asyncio.gather(*self._closing)

    def _drop(self, key: K) -> None:
        if entry := self._entries.pop(key, None):
            closing = asyncio.ensure_future(self._close(entry.value))
            self._closing.add(closing)
            closing.add_done_callback(self._closing.discard)
