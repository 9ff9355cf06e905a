import asyncio
from collections.abc import AsyncIterator, Iterable
from typing import TypeVar

Item = TypeVar("Item")


async def in_slices(items: Iterable[Item], size: int) -> AsyncIterator[list[Item]]:
    """The engine shares the event loop, and runs between slices: an item may be out of date by its turn."""
    listed = list(items)
    for start in range(0, len(listed), size):
        yield listed[start : start + size]
        await asyncio.sleep(0)
