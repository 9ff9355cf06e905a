"""Waiting for something to become true."""

import asyncio
import inspect
import time
from collections.abc import Callable
from typing import Any


async def eventually(check: Callable[[], Any], timeout: float = 15, interval: float = 0.05) -> Any:
    """Call `check`, sync or async, until it gives a truthy value, and return that.

    An AssertionError counts as not yet. So does None: a check that asserts must also return something.
    """
    __tracebackhide__ = True
    deadline = time.monotonic() + timeout
    while True:
        failure = None
        try:
            value = check()
            if inspect.isawaitable(value):
                value = await value
            if value:
                return value
        except AssertionError as error:
            value = failure = error
        if time.monotonic() >= deadline:
            raise AssertionError(f"after {timeout} s, the check still gave: {value!r}") from failure
        await asyncio.sleep(interval)
