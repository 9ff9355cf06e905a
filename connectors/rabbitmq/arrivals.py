"""Counts one queue's arrivals through a succession of taps, and knows when that count can be trusted."""

import math
import time
from collections.abc import Callable

from jobtide.connectors.rabbitmq import problems
from jobtide.connectors.rabbitmq.broker import Link
from jobtide.connectors.rabbitmq.settings import Endpoint
from jobtide.connectors.rabbitmq.tap import Route, Tap
from jobtide.connectors.rates import Bucket, doubling
from jobtide.pipeline.records.problem import Problem

BELL_LATE_MAX_S = 0.5  # a rise with no bell for this long came some other way
RISE_LATE_MAX_S = 2.0  # a bell with no rise for this long was a message that a worker took


class Pairing:
    """Sets bells against rises in a queue's count. Either may come first."""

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


# A flood is more than either rate, once its burst is used up.
FLOOD_COPIES_PER_S = 1000
FLOOD_COPIES_BURST = 2000
FLOOD_BYTES_PER_S = 8 * 2**20
FLOOD_BYTES_BURST = 64 * 2**20
# Only a tap can tell whether a flood is over, so one is tried after a rest that doubles while it isn't.
FLOOD_REST_FIRST_S = 2.0
FLOOD_REST_MAX_S = 30.0

DOUBT_S = 30.0  # how long a rise without a bell keeps the queue at the pace of one without a tap
SILENT_RISES_MAX = 3  # with no bell ever heard


class Arrivals:
    def __init__(
        self, endpoint: Endpoint, routes: tuple[Route, ...] | None, wake: Callable[[], None]
    ) -> None:
        """`routes` is None until `reroute` tells them. `wake` asks for a reading."""
        self.pairing = Pairing()
        self._endpoint = endpoint
        self._routes = routes
        self._route_warning: Problem | None = None
        self._wake = wake
        self._tap: Tap | None = None
        self._total = 0
        self._ready: int | None = None  # at the last reading, if the tap has been bound since before it
        self._may_have_missed = False
        self._silent_rises = 0
        self._doubted_until = -math.inf
        self._flood_rests = doubling(FLOOD_REST_FIRST_S, FLOOD_REST_MAX_S)
        self._resting_until = -math.inf
        self._is_flooded = False
        self._empty_gauges()

    @property
    def is_bound(self) -> bool:
        return self._tap is not None and self._tap.is_bound

    @property
    def is_binding(self) -> bool:
        """The first attempt of a tap is under way, or the search for its routes."""
        if self._routes is None:
            return True
        return self._tap is not None and not (self._tap.is_bound or self._tap.error or self._tap.has_ended)

    def is_reliable(self, now: float) -> bool:
        """Whether bells can be waited for, in place of probing."""
        in_doubt = self._is_silent or self.pairing.awaits_bell or now < self._doubted_until
        return self.is_bound and not in_doubt

    @property
    def warning(self) -> Problem | None:
        if not self._routes:
            return self._route_warning
        if self._tap is not None and self._tap.error:
            return problems.of_tap(self._endpoint, self._exchanges, self._tap.error)
        if self._is_flooded:
            limit = f"{FLOOD_COPIES_PER_S} messages or {FLOOD_BYTES_PER_S // 2**20} MiB"
            reason, cause = "TapFlooded", f"more than {limit} a second came through it"
        elif self._is_silent:
            reason = "TapSilent"
            keys = ", ".join(route.key for route in self._routes)
            cause = f"the queue grows, but nothing is heard with routingKey {keys!r}: check both"
        else:
            return None
        return problems.tap_warning(reason, self._endpoint, self._exchanges, cause)

    def reroute(self, routes: tuple[Route, ...], warning: Problem | None) -> None:
        if routes != self._routes:
            self.stop()
        elif warning == self._route_warning:
            return
        self._routes, self._route_warning, self._silent_rises = routes, warning, 0
        self._wake()

    def listen(self, link: Link, now: float) -> None:
        """Call only when the work queue was just seen: alone on a route, a tap would swallow its messages."""
        if self._routes and (self._tap is None or self._tap.has_ended) and now >= self._resting_until:
            self._tap = Tap(link, self._routes, self._on_copy, self._on_tap_change)

    def stop(self) -> None:
        if self._tap is not None:
            self._tap.end()
            self._tap = None
            self._may_have_missed = True

    def total(self, ready: int, now: float, *, was_bound: bool) -> int | None:
        """Take in a reading. `was_bound` is what `is_bound` was when it was asked for."""
        is_unbroken = was_bound and self.is_bound and not self._may_have_missed
        self._may_have_missed = False
        rise = max(0, ready - self._ready) if is_unbroken and self._ready is not None else 0
        self._ready = ready if is_unbroken else None
        if self.pairing.read(rise, now):
            # The binding may have been lost. In a run of such rises, one break in the count says so.
            is_unbroken = is_unbroken and now < self._doubted_until
            self._doubt(now)
        if self.is_bound and not is_unbroken:
            self._wake()  # for the reading that the count starts from again
        return self._total if is_unbroken and not self._is_silent else None

    @property
    def _exchanges(self) -> str:
        return ", ".join(dict.fromkeys(route.exchange for route in self._routes or ()))

    @property
    def _is_silent(self) -> bool:
        return self._total == 0 and self._silent_rises >= SILENT_RISES_MAX

    def _doubt(self, now: float) -> None:
        self._silent_rises += 1
        self._doubted_until = now + DOUBT_S
        if self._tap is not None:
            self._tap.rebind()

    def _on_tap_change(self) -> None:
        if self.is_bound:
            self._is_flooded = False
        else:
            self._may_have_missed = True
        self._wake()

    def _on_copy(self, size_bytes: int) -> None:
        now = time.monotonic()
        self._total += 1
        self.pairing.ring(now)
        if self._copies.add(1, now) or self._bytes.add(size_bytes, now):
            self._rest(now)
        self._wake()

    def _rest(self, now: float) -> None:
        if now - self._resting_until > FLOOD_REST_MAX_S:
            self._flood_rests = doubling(FLOOD_REST_FIRST_S, FLOOD_REST_MAX_S)
        self._resting_until = now + next(self._flood_rests)
        self._is_flooded = True
        self._empty_gauges()
        self.stop()

    def _empty_gauges(self) -> None:
        self._copies = Bucket(FLOOD_COPIES_PER_S, FLOOD_COPIES_BURST)
        self._bytes = Bucket(FLOOD_BYTES_PER_S, FLOOD_BYTES_BURST)
