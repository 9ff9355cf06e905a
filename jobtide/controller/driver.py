"""Stepping the engine on the event loop."""

import asyncio
from collections.abc import Callable

from jobtide.pipeline.engine import Engine
from jobtide.pipeline.events import Clock, Event
from jobtide.pipeline.events.process import Tick
from jobtide.pipeline.stage import Output

Listener = Callable[[Event, Output], None]


class Driver:
    """Steps at once on each event, so nothing queues before the engine, and a busy one slows its sources."""

    def __init__(self, engine: Engine, clock: Clock) -> None:
        self.engine = engine
        self.listeners: list[Listener] = []
        self._clock = clock
        self._loop = asyncio.get_running_loop()
        self._failure: asyncio.Future[None] = self._loop.create_future()
        self._timer: asyncio.TimerHandle | None = None
        self._timer_at: float | None = None

    async def run(self) -> None:
        """Raises the first exception of a step. The store may be half updated, so no step follows it."""
        await asyncio.shield(self._failure)

    def emit(self, event: Event) -> None:
        if self._failure.done():
            return
        try:
            output = self.engine.step(event)
            for listener in self.listeners:
                listener(event, output)
        except Exception as error:
            self._failure.set_exception(error)
            return
        wake = self.engine.next_wake
        if wake is not None and (self._timer_at is None or wake < self._timer_at):
            if self._timer:
                self._timer.cancel()
            self._timer, self._timer_at = self._loop.call_later(wake - self._clock(), self._tick), wake

    def emit_soon(self, make: Callable[[float], Event]) -> None:
        """For an event that comes about during a step."""
        self._loop.call_soon(lambda: self.emit(make(self._clock())))

    def _tick(self) -> None:
        self._timer = self._timer_at = None
        self.emit(Tick(self._clock()))
