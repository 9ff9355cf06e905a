"""Connections, and whatever else triggers share, for as long as one of them uses it."""

import asyncio
import time
from collections.abc import Callable, Coroutine, Hashable
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from jobtide.pipeline.records.problem import ProblemError

T = TypeVar("T")


@dataclass(slots=True)
class _Entry:
    value: Any
    users: int = 0
    expiry: asyncio.TimerHandle | None = None


class Pool:
    def __init__(self, linger_s: float = 0.0) -> None:
        self._linger_s = linger_s
        self._entries: dict[Hashable, _Entry] = {}
        self._closing: set[asyncio.Future[None]] = set()

    def lease(self, leases: ExitStack, make: Callable[..., Any], *arguments: Any) -> Any:
        """Until `leases` is closed."""
        key = (make, *arguments)
        entry = self._entries.get(key) or self._entries.setdefault(key, _Entry(make(*arguments)))
        entry.users += 1
        if entry.expiry:
            entry.expiry.cancel()
        leases.callback(self._release, key, entry)
        return entry.value

    def _release(self, key: Hashable, entry: _Entry) -> None:
        entry.users -= 1
        if entry.users or self._entries.get(key) is not entry:
            return
        if self._linger_s:
            entry.expiry = asyncio.get_running_loop().call_later(self._linger_s, self._drop, key)
        else:
            self._drop(key)

    async def aclose(self) -> None:
        for key in list(self._entries):
            self._drop(key)
        await asyncio.gather(*self._closing)

    def _drop(self, key: Hashable) -> None:
        if (entry := self._entries.pop(key, None)) and hasattr(entry.value, "aclose"):
            closing = asyncio.ensure_future(entry.value.aclose())
            self._closing.add(closing)
            closing.add_done_callback(self._closing.discard)


class Kept(Generic[T]):
    """Something slow to make, such as a connection. All who ask for it meanwhile share one attempt."""

    def __init__(
        self, make: Callable[[], Coroutine[Any, Any, T]], is_usable: Callable[[T], bool], rest_s: float = 0.0
    ) -> None:
        """For `rest_s` after an attempt, its outcome stands."""
        self._make, self._is_usable, self._rest_s = make, is_usable, rest_s
        self._attempt: asyncio.Task[T] | None = None
        self._rests_until = 0.0
        self.last: T | None = None

    async def get(self) -> T:
        if self.last is not None and self._is_usable(self.last):
            return self.last
        if self._attempt is None or (self._attempt.done() and time.monotonic() >= self._rests_until):
            self._attempt = asyncio.create_task(self._keep())
            # All who asked may have left by the time that it fails.
            self._attempt.add_done_callback(lambda attempt: attempt.cancelled() or attempt.exception())
        # Unlike awaiting it, this leaves the attempt to the other callers if this one is cancelled.
        await asyncio.wait([attempt := self._attempt])
        if attempt.cancelled():
            raise self._closed()
        return attempt.result()

    async def _keep(self) -> T:
        try:
            self.last = await self._make()
        finally:
            self._rests_until = time.monotonic() + self._rest_s
        return self.last

    def _closed(self) -> ProblemError:
        return ProblemError("BrokerUnreachable", "The connection was closed")

    async def aclose(self) -> T | None:
        """Returns the last that was made, for the caller to close."""
        if self._attempt:
            self._attempt.cancel()
            await asyncio.wait([self._attempt])
        return self.last
