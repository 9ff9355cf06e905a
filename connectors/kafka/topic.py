"""A Kafka topic that carries jobtide's own events, decisions or log."""

from collections.abc import AsyncGenerator, AsyncIterator, Sequence
from contextlib import aclosing, asynccontextmanager
from typing import Self

from jobtide.connectors.hosts import AllowedHosts
from jobtide.connectors.kafka.client import Client
from jobtide.connectors.kafka.dialer import Dialer
from jobtide.connectors.kafka.producer import Producer
from jobtide.connectors.kafka.reader import Positions, Reader
from jobtide.connectors.kafka.url import parse_url
from jobtide.connectors.topics import Letter
from jobtide.pipeline.records.problem import ProblemError


class KafkaTopic:
    def __init__(self, client: Client, topic: str) -> None:
        self._client, self._topic = client, topic
        self._producer, self._reader = Producer(client, topic), Reader(client, topic)
        self._failed_at: Positions | None = None

    @classmethod
    def from_url(cls, url: str) -> Self:
        """Connects to nothing yet. A `ValueError` is one line with no credential in it."""
        endpoint, topic = parse_url(url)
        try:
            return cls(Client(Dialer(endpoint, AllowedHosts())), topic)
        except ProblemError as error:
            raise ValueError(str(error)) from None

    @property
    def name(self) -> str:
        return f"kafka://{self._client.endpoint}/{self._topic}"

    async def publish(self, letters: Sequence[Letter]) -> None:
        """Creates the topic, where the broker does that on first use."""
        if letters:
            await self._producer.publish(letters)

    @asynccontextmanager
    async def subscription(self) -> AsyncIterator[AsyncIterator[bytes]]:
        """Waits for a topic that doesn't exist. After one has failed, the next goes on where it stopped."""
        ends = await self._reader.ends()
        positions = ends if self._failed_at is None else self._failed_at
        self._failed_at = None
        async with aclosing(self._bodies(positions)) as bodies:
            yield bodies

    async def read_all(self) -> AsyncIterator[tuple[bytes | None, bytes]]:
        """The key and body of every record there is when reading starts, partition after partition."""
        async for record in self._reader.read_all():
            yield record.key, record.body

    async def aclose(self) -> None:
        self._client.close()

    async def _bodies(self, positions: Positions) -> AsyncGenerator[bytes]:
        try:
            async with aclosing(self._reader.follow(positions)) as records:
                async for record in records:
                    yield record.body
        except ProblemError:
            self._failed_at = positions
            raise
