"""Whose turn it is, when more queues are due than the budget allows. Waiting here stretches intervals."""

import asyncio
from collections import OrderedDict
from contextlib import suppress
from enum import IntEnum
from itertools import cycle
from typing import Generic, TypeVar

T = TypeVar("T")


class Urgency(IntEnum):
    IDLE = 0
    ACTIVE = 1
    NOW = 2


# Shares rather than priorities, so that busy queues never starve an idle one. An unused share is passed on.
_TURNS = (Urgency.NOW, Urgency.ACTIVE) * 2 + (Urgency.NOW, Urgency.IDLE)


class Rota(Generic[T]):
    def __init__(self) -> None:
        self._lines: dict[Urgency, OrderedDict[T, None]] = {urgency: OrderedDict() for urgency in Urgency}
        self._turns = cycle(_TURNS)
        self._waiting = asyncio.Semaphore(0)
        self._pressed = asyncio.Event()

    def add(self, item: T, urgency: Urgency) -> None:
        """An item that already waits keeps its place, unless it has become more urgent."""
        for earlier, line in self._lines.items():
            if item in line:
                if earlier >= urgency:
                    return
                del line[item]
                break
        else:
            self._waiting.release()
        self._lines[urgency][item] = None
        if urgency is not Urgency.IDLE:
            self._pressed.set()

    async def rest(self, seconds: float) -> None:
        """Wait that long, unless or until an item waits that isn't idle."""
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                while not (self._lines[Urgency.NOW] or self._lines[Urgency.ACTIVE]):
                    self._pressed.clear()
                    await self._pressed.wait()

    async def take(self) -> T:
        await self._waiting.acquire()
        line = next(self._lines[urgency] for urgency in self._turns if self._lines[urgency])
        return line.popitem(last=False)[0]
