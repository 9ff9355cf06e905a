"""Sets bells against rises in a queue's count. Either may come first."""

import math

BELL_LATE_MAX_S = 0.5  # a rise with no bell for this long came some other way
RISE_LATE_MAX_S = 2.0  # a bell with no rise for this long was a message that a worker took


class Pairing:
    def __init__(self) -> None:
        self.rung_at = -math.inf
        self._rose_at = -math.inf
        self._bells_ahead = 0

    @property
    def awaits_rise(self) -> bool:
        return self._bells_ahead > 0

    @property
    def awaits_bell(self) -> bool:
        return self._bells_ahead < 0

    def ring(self, now: float) -> None:
        self._bells_ahead += 1
        self.rung_at = now

    def read(self, rise: int, now: float) -> bool:
        """True when a rise turns out to have had no bell."""
        if not self.awaits_bell:
            self._rose_at = now
        self._bells_ahead -= rise
        unannounced = self.awaits_bell and now - max(self._rose_at, self.rung_at) > BELL_LATE_MAX_S
        if unannounced or (self.awaits_rise and now - self.rung_at > RISE_LATE_MAX_S):
            self._bells_ahead = 0
        return unannounced
