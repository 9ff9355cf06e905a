"""One long poll at one broker, at the ends of all the partitions that triggers watch there."""

import asyncio
import time
from typing import Protocol

from jobtide.connectors.hosts import Address
from jobtide.connectors.kafka.client import Client, Isolation, Partition
from jobtide.connectors.kafka.fetching import Fetched, Fetcher, FetchSession
from jobtide.pipeline.records.problem import ProblemError

POLL_S = 0.25  # A poll can't be changed once sent, so a new listener waits up to this long.
QUIET_ROUND_MIN_S = 0.01  # against a broker that answers at once with nothing


class Listener(Protocol):
    def hear(self, fetched: Fetched, offset: int) -> None:
        """What a fetch at this offset gave. It may be old news."""

    def lose_bell(self, error: ProblemError) -> None:
        """The listener must leave before it returns."""


class Bell:
    def __init__(self, client: Client, broker: Address, isolation: Isolation) -> None:
        self.task: asyncio.Task[None] | None = None  # runs while there are listeners
        self._session = FetchSession(
            Fetcher(client, client.connection(broker, f"bell {isolation.name}"), isolation)
        )
        self._listeners: dict[Partition, list[Listener]] = {}

    def join(self, listener: Listener, partition: Partition, end: int) -> None:
        self._listeners.setdefault(partition, []).append(listener)
        if end < self._session.offsets.get(partition, end + 1):
            self._session.move(partition, end)
        if self.task is None or self.task.done():
            self.task = asyncio.create_task(self._listen())

    def leave(self, listener: Listener, partition: Partition) -> None:
        self._listeners[partition].remove(listener)
        if not self._listeners[partition]:
            del self._listeners[partition]
            self._session.move(partition, None)

    async def aclose(self) -> None:
        if self.task:
            self.task.cancel()
            await asyncio.wait([self.task])

    async def _listen(self) -> None:
        has_failed = False
        while self._listeners:
            began_at = time.monotonic()
            try:
                replies = await self._session.fetch(POLL_S)
            except ProblemError as error:
                # Brokers and proxies close healthy connections. That concerns no listener.
                if has_failed:
                    for partition in list(self._listeners):
                        self._fail(partition, error)
                has_failed = not has_failed
                continue
            has_failed = False
            has_rung = sum(map(self._ring, replies))  # and then their readings go before the next poll
            await asyncio.sleep(0 if has_rung else began_at + QUIET_ROUND_MIN_S - time.monotonic())

    def _ring(self, fetched: Fetched) -> bool:
        """Returns whether the partition has grown."""
        partition = fetched.partition
        if partition not in self._listeners or self._session.has_moved(partition):
            return False  # The next round asks again.
        if fetched.refusal:
            self._fail(partition, fetched.refusal)
            return False
        offset = self._session.offsets[partition]
        if fetched.end > offset:
            self._session.move(partition, fetched.end)
        for listener in list(self._listeners[partition]):
            listener.hear(fetched, offset)
        return fetched.end > offset

    def _fail(self, partition: Partition, error: ProblemError) -> None:
        for listener in list(self._listeners.get(partition, ())):
            listener.lose_bell(error)
