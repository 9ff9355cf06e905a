"""How often triggers are read, and how much they may fetch."""

import time

from jobtide.connectors.rates import Bucket

CLOSELY_S = 0.025
UNHEARD_S = 0.25  # while no bell listens for the trigger
LAGGING_S = 1.0
IDLE_S = 15.0
# For each cluster. Past these rates all intervals stretch alike. Bells and `measure` aren't held back.
ACTIVE_READINGS_PER_S = 400.0
IDLE_READINGS_PER_S = 10.0

FETCH_BYTES_PER_S = 2**20
FETCH_BURST_BYTES = 2**23
FETCH_COST_MIN_BYTES = 2**14  # So small replies are limited too: to 64 a second.


class Share:
    """Divides a rate of readings among those that ask for one."""

    def __init__(self, readings_per_s: float) -> None:
        self._rate_max = readings_per_s
        self._rates: dict[object, float] = {}
        self._rate = 0.0

    def interval_s(self, who: object, wanted_s: float) -> float:
        self.leave(who)
        self._rates[who] = 1 / wanted_s
        self._rate += 1 / wanted_s
        return wanted_s * max(self._rate / self._rate_max, 1.0)

    def leave(self, who: object) -> None:
        self._rate -= self._rates.pop(who, 0.0)


class Pace:
    def __init__(self) -> None:
        self._active, self._idle = Share(ACTIVE_READINGS_PER_S), Share(IDLE_READINGS_PER_S)

    def interval_s(self, who: object, *, closely: bool, is_heard: bool, has_lag: bool) -> float:
        self.leave(who)
        if closely:
            return self._active.interval_s(who, CLOSELY_S)
        if not is_heard:
            return self._active.interval_s(who, UNHEARD_S)
        return self._active.interval_s(who, LAGGING_S) if has_lag else self._idle.interval_s(who, IDLE_S)

    def leave(self, who: object) -> None:
        self._active.leave(who)
        self._idle.leave(who)


class Allowance:
    """The bytes that one trigger may fetch. Its bell stops at half, which leaves the rest for scanning."""

    def __init__(self) -> None:
        self._spent = Bucket(FETCH_BYTES_PER_S, FETCH_BURST_BYTES)

    @property
    def allows_listening(self) -> bool:
        return self._spent.level(time.monotonic()) < FETCH_BURST_BYTES / 2

    @property
    def allows_scanning(self) -> bool:
        return self._spent.level(time.monotonic()) < FETCH_BURST_BYTES

    def spend(self, size_bytes: int) -> None:
        self._spent.add(max(size_bytes, FETCH_COST_MIN_BYTES), time.monotonic())
