"""What the triggers with one cluster and credential share."""

import asyncio

from jobtide.connectors.hosts import Address
from jobtide.connectors.kafka.bell import Bell
from jobtide.connectors.kafka.client import Client, Isolation
from jobtide.connectors.kafka.fetching import Fetcher
from jobtide.connectors.kafka.pace import Pace


class Cluster:
    def __init__(self, client: Client) -> None:
        self.client = client
        self.pace = Pace()
        self._bells: dict[tuple[Address, Isolation], Bell] = {}

    def bell(self, broker: Address, isolation: Isolation) -> Bell:
        if (broker, isolation) not in self._bells:
            line = self.client.line(broker, f"bell {isolation.name}")
            self._bells[broker, isolation] = Bell(Fetcher(self.client, line, isolation))
        return self._bells[broker, isolation]

    def close(self) -> list[asyncio.Task[None]]:
        """Returns the tasks that are now ending."""
        tasks = [bell.task for bell in self._bells.values() if bell.task]
        for task in tasks:
            task.cancel()
        self.client.close()
        return tasks
