"""Publishing through a memory or disk alarm.

In one, the broker stops reading from a connection that publishes, and doesn't even see it close. What was
sent arrives when the alarm ends. So to give up and send again would leave a copy, and a connection in a
broker that is short of memory, for each attempt.
"""

import asyncio
from collections.abc import Collection
from typing import Any

from aiormq.abc import AbstractConnection

_LOOK_S = 0.25


class BlockedError(Exception):
    """The connection is good, and must be kept."""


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
    """Raises `BlockedError` or `TimeoutError`, and leaves the sends running."""
    async with asyncio.timeout(timeout_s):
        while sends and (await asyncio.wait(sends, timeout=_LOOK_S))[1]:
            await raise_if_blocked(connection)
