"""Limits on requests in flight, such that one slow namespace can't use them all up."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, nullcontext
from dataclasses import dataclass

from jobtide.connectors.kubernetes.errors import NO_REPLY, ApiError

WAITING_MAX = 20_000  # for each namespace; one more fails at once


@dataclass(slots=True)
class _Lane:
    turns: asyncio.Semaphore
    users: int = 0


class Lanes:
    """First come, first served in each namespace."""

    def __init__(self, *, per_namespace: int, in_all: int | None = None) -> None:
        self._per_namespace = per_namespace
        self._shared = asyncio.Semaphore(in_all) if in_all else nullcontext()
        self._lanes: dict[str, _Lane] = {}

    @asynccontextmanager
    async def turn(self, namespace: str) -> AsyncIterator[None]:
        """A Retry-After that ends the turn is waited out in it, so the whole lane slows down."""
        lane = self._lanes.get(namespace)
        if lane is None:
            lane = self._lanes[namespace] = _Lane(asyncio.Semaphore(self._per_namespace))
        if lane.users >= WAITING_MAX:
            raise ApiError(NO_REPLY, "Overloaded", f"{WAITING_MAX} requests already wait in {namespace}")
        lane.users += 1
        try:
            async with lane.turns:
                try:
                    async with self._shared:
                        yield
                except ApiError as error:
                    await asyncio.sleep(error.retry_after_s)
                    raise
        finally:
            lane.users -= 1
            if not lane.users:
                del self._lanes[namespace]
