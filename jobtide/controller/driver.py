"""The one loop that drives the engine: in `run` on real time, and offline on simulated or recorded time."""

import asyncio
import logging
import time
from collections.abc import Callable
from typing import Protocol

from jobtide.pipeline.engine import Engine
from jobtide.pipeline.events import Event
from jobtide.pipeline.events.process import Tick
from jobtide.pipeline.records.scaled_job import ScaledJobRecord
from jobtide.pipeline.stage import Output

Listener = Callable[[Event, Output], None]


def log_fault(record: ScaledJobRecord, error: Exception) -> None:
    fields = {"namespace": record.namespace, "scaledJob": record.name}
    logging.getLogger("jobtide").error("A stage has failed", exc_info=error, extra={"fields": fields})


class Scheduler(Protocol):
    def __call__(self) -> float:
        """The time."""

    def at(self, time: float, action: Callable[[], object], /) -> None: ...


class SteadyClock:
    """Wall time that never repeats or steps back, in whole microseconds so that it survives a log."""

    def __init__(self) -> None:
        self._offset_ns = time.time_ns() - time.monotonic_ns()
        self._last_us = 0
        self._timer: asyncio.TimerHandle | None = None

    def __call__(self) -> float:
        self._last_us = max((time.monotonic_ns() + self._offset_ns) // 1000, self._last_us + 1)
        return self._last_us / 1e6

    def at(self, time: float, action: Callable[[], object]) -> None:
        """In place of the last such call."""
        if self._timer:
            self._timer.cancel()
        self._timer = asyncio.get_running_loop().call_later(time - self(), action)


class Driver:
    """Steps at once on each event, so nothing queues before the engine, and a busy one slows its sources."""

    def __init__(self, engine: Engine, clock: Scheduler | None) -> None:
        """Without a clock no `Tick` is made, as a recording has its own."""
        self.engine = engine
        self.listeners: list[Listener] = []
        self.on_failure: Callable[[Exception], None] | None = None  # without it, `emit` raises
        self.stopped = False
        self._clock = clock
        self._tick_at: float | None = None

    def emit(self, event: Event) -> None:
        if self.stopped:
            return
        try:
            output = self.engine.step(event)
            for listener in self.listeners:
                listener(event, output)
        except Exception as error:
            self.stopped = True  # the store may be half updated
            if self.on_failure is None:
                raise
            self.on_failure(error)
            return
        if self._clock is None or (wake := self.engine.next_wake) is None:
            return
        if self._tick_at is None or wake < self._tick_at:
            self._tick_at = wake
            self._clock.at(wake, lambda: self._tick(wake))

    async def run(self) -> None:
        """Raises the first exception of a step. No step follows its end."""
        failures: asyncio.Queue[Exception] = asyncio.Queue()
        self.on_failure = failures.put_nowait
        try:
            raise await failures.get()
        finally:
            self.stopped = True

    def _tick(self, wake: float) -> None:
        if self._clock and wake == self._tick_at:
            self._tick_at = None
            self.emit(Tick(self._clock()))
