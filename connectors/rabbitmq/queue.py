"""A queue that is read over AMQP, with a tap for its bell where it has an exchange.

A quorum queue answers "0 messages, 0 consumers" when it has no leader, or its leader takes 250 ms. AMQP can't
tell that from the truth, nor a quorum queue from another. So such an answer is held back if it was slow or if
several messages have vanished with it, until it has lasted or the queue gives another.
"""

import asyncio
import math
from dataclasses import replace

from jobtide.connectors.queues import Cause, Context, Measurement, Queue
from jobtide.connectors.rabbitmq.arrivals import Arrivals
from jobtide.connectors.rabbitmq.broker import Broker
from jobtide.connectors.rabbitmq.management import ManagementApi, follow_bindings, with_single_consumer
from jobtide.connectors.rabbitmq.settings import Endpoint, RabbitSettings
from jobtide.connectors.rabbitmq.sweep import SLOW_S, Probe, Sweep
from jobtide.connectors.rabbitmq.tap import Route
from jobtide.connectors.rabbitmq.wire import Counts
from jobtide.connectors.rates import Budget, Pace
from jobtide.pipeline.records.problem import Problem, ProblemError

FIRST_TAP_WAIT_S = 2.0  # the longest that the first reading is kept back for a tap to be bound,
UNWANTED_WAIT_S = 30.0  # or a zero that nobody has asked for, which would only cost one more status write
# A quorum queue's count lags the bell. The interval widens by this share of the time since: 16 readings.
CHASE_FOR_S = 0.25
CHASE_WIDENING = 0.25
SLOW_ZEROS_MAX_S = 5.0  # then it is a failure
# The more messages vanish at once, the less likely that is, and the more Jobs a false zero would double.
ZERO_DOUBT_S = 1.0  # for each
ZERO_DOUBT_MAX_S = 15.0
# Idle queues cost under 2% of a core together, up to the 500 that reach the longest interval.
TAPPED = Pace(closely_s=0.025, active_s=0.25, idle_s=1.0, idle_per_s=25, idle_max_s=20.0)
SWEPT = replace(TAPPED, closely_s=0.01, active_s=0.1, idle_max_s=math.inf)
_CONNECTING = Pace(closely_s=FIRST_TAP_WAIT_S)  # The connection rings when it is there.


class AmqpQueue(Queue):
    pace, pace_with_bell = _CONNECTING, TAPPED
    follows_polling_interval = False
    timeout_s = None

    def __init__(
        self, settings: RabbitSettings, context: Context, endpoint: Endpoint, management: Endpoint | None
    ) -> None:
        named = (Route(settings.exchange, settings.binding_key),) if settings.exchange else ()
        self.budget = context.share(Budget, endpoint.address)
        self._name, self._endpoint, self._ring = settings.queue_name, endpoint, context.ring
        self._broker = context.share(Broker, endpoint, self.budget)
        self._arrivals = Arrivals(endpoint, None if management else named, context.ring)
        self._finder = None
        if management:
            api = context.share(ManagementApi, management, context.share(Budget, management.address))
            self._finder = asyncio.create_task(follow_bindings(api, settings, self._learn))
        self._broker.listeners.add(self._on_connection)
        self._channels, self._has_single_consumer = "binding", False
        self._first_seen_at = self._quickest_s = math.inf
        self._believed = Measurement()
        self._zero_since: float | None = None
        self._slow_since: float | None = None
        self._swept: tuple[Sweep, Probe] | None = None

    def close(self) -> None:
        self._leave_sweep()
        self._broker.listeners.discard(self._on_connection)
        self._arrivals.stop()
        if self._finder:
            self._finder.cancel()

    async def read(self, cause: Cause) -> Measurement | None:
        link, arrivals, probed_at = self._broker.link, self._arrivals, self._leave_sweep()
        if link is None:
            if problem := self._broker.problem:
                raise ProblemError(problem.reason, problem.message)
            return None
        self.pace, was_bound, replies = SWEPT, arrivals.is_bound, list[Counts]()
        try:
            await link.count(self._channels, [self._name], replies)
        except ProblemError:
            self._channels, self.has_bell, self._zero_since = "retrying", False, None
            arrivals.stop()
            raise
        (ready, consumers, now, took_s), self._channels = replies[0], "reading"
        arrivals.listen(link, now)
        if self._doubts(ready, consumers, took_s, now):
            return None
        total = arrivals.total(ready, now, was_bound=was_bound)
        self.has_bell = arrivals.is_reliable(now)
        if not self.has_bell:
            self._swept = link.sweep, Probe(self._name, replies[0], self._ring, self._quickest_s)
            link.sweep.add(self._swept[1])
        wait_s = FIRST_TAP_WAIT_S if ready or cause == "asked" else UNWANTED_WAIT_S
        if self._awaits_first_tap(was_bound, now, wait_s):
            self.pace = Pace(closely_s=wait_s + 0.1)  # The tap and the sweep ring before that.
            return None
        rung_s = now - arrivals.pairing.rung_at
        chase_s = rung_s * CHASE_WIDENING if arrivals.pairing.awaits_rise and rung_s < CHASE_FOR_S else None
        seen = Measurement(
            ready, consumers, total, warning=arrivals.warning, again_in_s=chase_s, unchanged_s=now - probed_at
        )
        if self._zero_since is not None and total is None and 0 < ready < self._believed.ready:
            # Fewer are back than vanished, so the zero was true. Without a tap, only it shows the takes.
            seen = replace(seen, ready=0, consumers=0, again_in_s=0.0)
        self._believed, self._zero_since = seen, None
        return with_single_consumer(seen, self._name) if self._has_single_consumer else seen

    def _leave_sweep(self) -> float:
        """Returns when the queue was last seen there as it was at its last reading."""
        if self._swept is None:
            return -math.inf
        (sweep, probe), self._swept = self._swept, None
        sweep.remove(probe)
        return probe.seen.at

    def _doubts(self, ready: int, consumers: int, took_s: float, now: float) -> bool:
        self._quickest_s = min(self._quickest_s, took_s)
        slow_since, self._slow_since = self._slow_since, None
        if ready or consumers:
            return False
        if took_s > self._quickest_s + SLOW_S:
            self._slow_since, self._zero_since = slow_since or now, None
            if now - self._slow_since > SLOW_ZEROS_MAX_S:
                cause = (
                    f"queue {self._name!r} gives no counts in time: its leader may be cut off or overloaded"
                )
                raise ProblemError("QueueUnavailable", f"RabbitMQ at {self._endpoint}: {cause}")
            return True
        before = self._believed
        if not before.ready or before.ready + before.consumers < 2:  # as whenever the last message is taken
            return False
        self._zero_since = self._zero_since or now
        return now - self._zero_since < min(before.ready * ZERO_DOUBT_S, ZERO_DOUBT_MAX_S)

    def _awaits_first_tap(self, was_bound: bool, now: float, wait_s: float) -> bool:
        """Later taps aren't waited for: a reading without arrivals has to come before them anyway."""
        self._first_seen_at = min(self._first_seen_at, now)
        is_pending = self._arrivals.is_binding or (self._arrivals.is_bound and not was_bound)
        if not is_pending or now - self._first_seen_at >= wait_s:
            self._first_seen_at = -math.inf
        return self._first_seen_at > -math.inf

    def _on_connection(self) -> None:
        self._arrivals.stop()
        self._channels, self._quickest_s = "binding", math.inf
        self._ring()

    def _learn(self, routes: tuple[Route, ...], warning: Problem | None, has_single_consumer: bool) -> None:
        self._has_single_consumer = has_single_consumer
        self._arrivals.reroute(routes, warning)
