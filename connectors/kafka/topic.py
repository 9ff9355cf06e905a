"""A Kafka topic that carries jobtide's own events, decisions or log."""

import asyncio
import random
import time
from collections.abc import AsyncGenerator, AsyncIterator, Iterator, Sequence
from contextlib import aclosing, asynccontextmanager
from typing import Self

from jobtide.connectors.hosts import Address, AllowedHosts
from jobtide.connectors.kafka.client import Client, Isolation, Leaders, Partition, by_leader
from jobtide.connectors.kafka.fetching import Fetched, Fetcher, Record
from jobtide.connectors.kafka.producer import Outgoing, Producer
from jobtide.connectors.kafka.settings import parse_endpoint, url_parameters
from jobtide.connectors.topics import Letter
from jobtide.pipeline.records.problem import ProblemError

POLL_S = 0.5
LEADERS_AGE_MAX_S = 1.0  # how late a new topic or partition is noticed

Positions = dict[Partition, int]


class KafkaTopic:
    """Reads committed records only, and in no group."""

    def __init__(self, client: Client, topic: str) -> None:
        self.name = f"kafka://{client.endpoint}/{topic}"
        self._client, self._topic = client, topic
        self._producer = Producer(client, topic, creates=True)
        self._failed_at: Positions | None = None

    @classmethod
    def from_url(cls, url: str) -> Self:
        """Connects to nothing yet. A `ValueError` is one line with no credential in it."""
        given = url_parameters(url)
        try:
            endpoint = parse_endpoint(given, unsafe_ssl=given.get("unsafeSsl") == "true")
            return cls(Client(endpoint, AllowedHosts()), given["topic"])
        except ProblemError as error:
            raise ValueError(str(error).replace("bootstrapServers", "the servers")) from None

    async def publish(self, letters: Sequence[Letter]) -> None:
        """Creates the topic, where the broker does that on first use."""
        if letters:
            await self._producer.send([Outgoing(each.key.encode(), each.body) for each in letters])

    @asynccontextmanager
    async def subscription(self) -> AsyncIterator[AsyncIterator[bytes]]:
        """Waits for a topic that doesn't exist. After one has failed, the next goes on where it stopped."""
        ends = await self._ends()
        positions = ends if self._failed_at is None else self._failed_at
        self._failed_at = None
        async with aclosing(self._follow(positions)) as bodies:
            yield bodies

    async def aclose(self) -> None:
        await self._client.aclose()

    async def _ends(self) -> Positions:
        """None at all, if the topic doesn't exist. It fails unless they may be read from."""
        leaders = await self._client.leaders([self._topic])
        ends = await self._client.ends(leaders, Isolation.READ_COMMITTED)
        if ends:  # So far, the Describe right was enough.
            partition = min(ends)
            for fetched in await self._fetcher(leaders[partition]).fetch({partition: ends[partition]}):
                if fetched.refusal and fetched.refusal.is_denied:
                    raise fetched.refusal
        return ends

    async def read_all(self) -> AsyncIterator[tuple[bytes | None, bytes]]:
        """The key and body of every record there is when reading starts, partition after partition."""
        leaders = await self._client.leaders([self._topic])
        if not leaders:
            raise self._client.missing(self._topic)
        ends = await self._client.ends(leaders, Isolation.READ_COMMITTED)
        positions = await self._client.starts(leaders)
        for partition, end in sorted(ends.items()):
            while (offset := positions[partition]) < end:
                [fetched] = await self._fetcher(leaders[partition]).fetch({partition: offset})
                if fetched.refusal:  # also if retention overtakes us: the result would have a hole
                    raise fetched.refusal
                for record in _unread(fetched, positions):
                    if record.offset < end:
                        yield record.key, record.body
                if positions[partition] == offset:  # Compaction has left nothing from here on.
                    break

    async def _follow(self, positions: Positions) -> AsyncGenerator[bytes]:
        """Without end. It keeps `positions` up to date, and reads a partition not in it from its start."""
        polls: dict[Address, asyncio.Task[list[Fetched]]] = {}
        try:
            while True:
                leaders = await self._find_partitions(positions)
                until = time.monotonic() + LEADERS_AGE_MAX_S
                while leaders and leaders.keys() <= positions.keys() and time.monotonic() < until:
                    for fetched in await self._poll(leaders, positions, polls):
                        for record in _unread(fetched, positions):
                            yield record.body
                if not leaders:
                    await asyncio.sleep(LEADERS_AGE_MAX_S)
        except ProblemError:
            self._failed_at = positions
            raise
        finally:
            for poll in polls.values():
                poll.cancel()
            await asyncio.gather(*polls.values(), return_exceptions=True)

    async def _find_partitions(self, positions: Positions) -> Leaders:
        leaders = await self._client.leaders([self._topic])
        for gone in positions.keys() - leaders.keys():
            del positions[gone]
        positions |= await self._client.starts({each: leaders[each] for each in leaders.keys() - positions})
        return leaders

    async def _poll(
        self, leaders: Leaders, positions: Positions, polls: dict[Address, asyncio.Task[list[Fetched]]]
    ) -> list[Fetched]:
        """Keep a long poll at each leader, and return the first reply."""
        for leader, partitions in by_leader(leaders).items():
            if leader not in polls:
                # A full reply leaves out the partitions named last, so the order must vary.
                offsets = {each: positions[each] for each in random.sample(partitions, len(partitions))}
                polls[leader] = asyncio.create_task(self._fetcher(leader).fetch(offsets, POLL_S))
        await asyncio.wait(polls.values(), return_when=asyncio.FIRST_COMPLETED)
        replies = polls.pop(next(leader for leader, poll in polls.items() if poll.done())).result()
        for fetched in replies:
            if refusal := fetched.refusal:
                if not (refusal.is_out_of_range or refusal.is_missing):
                    raise refusal
                positions.pop(fetched.partition, None)  # It has expired, or the topic was deleted.
        return [fetched for fetched in replies if fetched.partition in positions]

    def _fetcher(self, leader: Address) -> Fetcher:
        return Fetcher(self._client, self._client.connection(leader, "reading"), Isolation.READ_COMMITTED)


def _unread(fetched: Fetched, positions: Positions) -> Iterator[Record]:
    """Moves the position past each record as it is given out."""
    partition = fetched.partition
    for batch in fetched.batches():
        for record in batch.records():
            if record.offset >= positions[partition]:
                positions[partition] = record.offset + 1
                yield record
        positions[partition] = max(positions[partition], batch.offsets.stop)
