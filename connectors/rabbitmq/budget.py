"""How much is asked of one broker, over all connections to it."""

import asyncio
import time

from jobtide.connectors.rates import Bucket

# A probe costs the broker about 0.2 ms, so this is under a tenth of one of its cores.
REQUESTS_PER_S = 400
REQUESTS_BURST = 2500  # what it takes to start 500 taps
IDLE_BURST = 50  # Idle queues hold back past this, so that a bell or a new tap needn't wait behind them.
# What idle tapped queues cost together: under 2% of a core, up to the 500 that reach the longest interval.
SAFETY_READINGS_PER_S = 25
SAFETY_INTERVAL_MIN_S = 1.0
SAFETY_INTERVAL_MAX_S = 20.0
# Even a binding that exists is a write to the broker's replicated metadata.
REBINDS_PER_S = 5
REBIND_INTERVAL_MIN_S = 5.0


class Budget:
    def __init__(self) -> None:
        self.queues_count = 0
        self._requests = Bucket(REQUESTS_PER_S, REQUESTS_BURST)

    async def spend(self, requests: int) -> None:
        if wait_s := self._requests.add(requests, time.monotonic()):
            await asyncio.sleep(wait_s)

    @property
    def is_short(self) -> bool:
        return self._requests.level(time.monotonic()) > IDLE_BURST

    @property
    def safety_interval_s(self) -> float:
        interval_s = self.queues_count / SAFETY_READINGS_PER_S
        return min(max(interval_s, SAFETY_INTERVAL_MIN_S), SAFETY_INTERVAL_MAX_S)

    @property
    def rebind_interval_s(self) -> float:
        return max(self.queues_count / REBINDS_PER_S, REBIND_INTERVAL_MIN_S)
