"""One consumer's counts.

The server counts a message as unacked until it is delivered again, however long ago its worker died. Once the
consumer has been silent for its ack wait, all such messages are due, so they count as waiting.
"""

from datetime import datetime
from typing import Any

from jobtide.connectors.hosts import Address
from jobtide.connectors.nats.monitoring import Monitoring
from jobtide.connectors.queues import Cause, Measurement, Queue


class ConsumerQueue(Queue):
    timeout_s = 20.0

    def __init__(self, monitoring: Monitoring, stream: str, consumer: str) -> None:
        self._monitoring, self._name = monitoring, (stream, consumer)
        self._leader: Address | None = None
        self._first_seen = ""  # stands for the last delivery, which a server forgets when it restarts
        self._last: tuple[int, int] | None = None  # deliveries, and messages that waited
        self._due = self._arrivals = 0

    async def read(self, cause: Cause) -> Measurement:
        state, now, self._leader = await self._monitoring.consumer(self._name, self._leader)
        with self._monitoring.understood():
            counts = state["num_pending"], state["num_ack_pending"], state["delivered"]["consumer_seq"]
            if not all(isinstance(each, int) and each >= 0 for each in counts):
                raise ValueError
            pending, unacked, deliveries = counts
            is_silent = self._is_silent(state, now)
        deliveries_before, ready_before = self._last or (deliveries, 0)
        takes = max(deliveries - deliveries_before, 0)
        self._due = unacked if is_silent else min(max(self._due - takes, 0), unacked)  # They go out first.
        ready = pending + self._due
        # Not the stream's own total, which has the subjects that this consumer leaves out.
        self._arrivals += max(takes + ready - ready_before, 0)
        self._last = deliveries, ready
        return Measurement(ready, unacked=unacked - self._due, arrivals=self._arrivals)

    def _is_silent(self, state: Any, now: str) -> bool:
        """A worker's word that it is still in progress counts as a delivery here."""
        self._first_seen = self._first_seen or now
        config, since = state["config"], state["delivered"].get("last_active") or self._first_seen
        wait_ns: int = max([config.get("ack_wait", 0), *(config.get("backoff") or ())])
        return (datetime.fromisoformat(now) - datetime.fromisoformat(since)).total_seconds() * 1e9 > wait_ns
