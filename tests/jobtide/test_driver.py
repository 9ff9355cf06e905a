import asyncio

import pytest

from jobtide.controller.driver import Driver, SteadyClock
from jobtide.pipeline.engine import Engine
from jobtide.pipeline.events.process import Tick


def test_the_clock_never_repeats_and_keeps_to_microseconds():
    clock = SteadyClock()
    times = [clock() for _ in range(10_000)]
    assert times == sorted({round(time, 6) for time in times})


async def test_no_step_follows_one_that_failed():
    driver, seen = Driver(Engine(()), SteadyClock()), []

    def listener(event, output):
        seen.append(event.time)
        raise KeyError("a bug")

    driver.listeners.append(listener)
    running = asyncio.create_task(driver.run())
    await asyncio.sleep(0)
    driver.emit(Tick(1.0))
    driver.emit(Tick(2.0))

    with pytest.raises(KeyError, match="a bug"):
        await running
    assert seen == [1.0]
