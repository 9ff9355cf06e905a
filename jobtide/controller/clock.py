import time


class SteadyClock:
    """Wall time that never repeats or steps back, in whole microseconds so that it survives a log."""

    def __init__(self) -> None:
        self._offset_ns = time.time_ns() - time.monotonic_ns()
        self._last_us = 0

    def __call__(self) -> float:
        self._last_us = max((time.monotonic_ns() + self._offset_ns) // 1000, self._last_us + 1)
        return self._last_us / 1e6
