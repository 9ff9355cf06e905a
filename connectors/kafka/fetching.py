"""Fetching records, in no group."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from aiokafka import errors
from aiokafka.protocol import fetch

from jobtide.connectors.kafka.batches import BATCH_BYTES_MAX, Batch, Room, split_batches
from jobtide.connectors.kafka.client import Client, Isolation, Partition, by_topic
from jobtide.connectors.kafka.connection import Connection
from jobtide.connectors.kafka.problems import RefusedError

# A broker passes either limit only to give one whole batch.
REPLY_BYTES_MAX = 2**20
PARTITION_BYTES_MAX = 2**17
VERSIONS = range(4, 12)  # 4 brought transactions, and 7 sessions
_NONE = -1  # for a replica id, a leader epoch or a follower's log start
_NO_SESSION = (0, -1)
_EPOCH_MAX = 2**31 - 1


@dataclass(frozen=True, slots=True)
class Fetched:
    """One partition's part of a reply."""

    partition: Partition
    refusal: RefusedError | None
    log_start: int
    end: int
    data: bytes
    aborted: list[tuple[int, int]]
    room: Room

    def batches(self) -> Iterator[Batch]:
        return split_batches(self.data, self.aborted, self.room)


@dataclass(frozen=True, slots=True)
class Fetcher:
    client: Client
    connection: Connection
    isolation: Isolation

    async def fetch(self, offsets: Mapping[Partition, int], wait_s: float = 0.0) -> list[Fetched]:
        """Returns as soon as there is anything at one of these offsets, or after `wait_s`."""
        return self.read(await self.send(offsets, wait_s))

    async def send(
        self,
        offsets: Mapping[Partition, int],
        wait_s: float,
        session: tuple[int, int] = _NO_SESSION,
        dropped: Iterable[Partition] = (),
    ) -> Any:
        return await self.connection.ask(
            _Fetch(offsets, wait_s, self.isolation, session, dropped), wait_s=wait_s
        )

    def read(self, reply: Any) -> list[Fetched]:
        if code := getattr(reply, "error_code", 0):
            raise RefusedError(self.client.endpoint, code, "fetching", "Read")
        room = Room()
        return [
            Fetched(
                Partition(topic, number),
                self.client.refusal(code, topic, "Read") if code else None,
                rest[0] if reply.API_VERSION >= 5 else 0,
                last_stable if self.isolation is Isolation.READ_COMMITTED else high_watermark,
                rest[-1] or b"",
                rest[reply.API_VERSION >= 5] or [],
                room,
            )
            for topic, answers in reply.topics
            for number, code, high_watermark, last_stable, *rest in answers
        ]


class FetchSession:
    """A fetch that the broker remembers, so that each round carries only what has changed (KIP-227)."""

    def __init__(self, fetcher: Fetcher) -> None:
        self.offsets: dict[Partition, int] = {}  # to be changed through `move` only
        self._fetcher = fetcher
        self._moved: set[Partition] = set()
        self._id = self._epoch = 0  # At epoch 0 the broker closes that session, and opens another.

    def move(self, partition: Partition, offset: int | None) -> None:
        """From the next round on, fetch the partition at this offset, or not at all."""
        self._moved.add(partition)
        if offset is None:
            self.offsets.pop(partition, None)
        else:
            self.offsets[partition] = offset

    def has_moved(self, partition: Partition) -> bool:
        """Since the last round began."""
        return partition in self._moved

    async def fetch(self, wait_s: float) -> list[Fetched]:
        moved, self._moved = self._moved, set()
        epoch, self._epoch = self._epoch, 0  # After a failure, we can't know what the broker has.
        offsets = (
            {each: self.offsets[each] for each in moved if each in self.offsets} if epoch else self.offsets
        )
        dropped = [each for each in moved if each not in self.offsets] if epoch else []
        reply = await self._fetcher.send(offsets, wait_s, (self._id, epoch), dropped)
        if epoch and reply.error_code:  # The broker has evicted the session.
            return []
        self._id = getattr(reply, "session_id", 0)
        if self._id:  # It gives none when its cache is full, or it is too old.
            self._epoch = epoch % _EPOCH_MAX + 1
        return self._fetcher.read(reply)


@dataclass(frozen=True, slots=True)
class _Fetch:
    """In the newest version that the broker has. aiokafka's own builder has no sessions."""

    offsets: Mapping[Partition, int]
    wait_s: float
    isolation: Isolation
    session: tuple[int, int]
    dropped: Iterable[Partition]
    reply_bytes_max = BATCH_BYTES_MAX + REPLY_BYTES_MAX

    def prepare(self, versions: Mapping[int, tuple[int, int]]) -> Any:
        oldest, newest = versions.get(fetch.FetchRequest.API_KEY, (0, 0))
        if (version := min(newest, VERSIONS[-1])) < max(oldest, VERSIONS[0]):
            raise errors.IncompatibleBrokerVersion
        epoch, log_start = (_NONE,) * (version >= 9), (_NONE,) * (version >= 5)
        topics = by_topic(
            (each, (each.number, *epoch, offset, *log_start, PARTITION_BYTES_MAX))
            for each, offset in self.offsets.items()
        )
        fields: list[object] = [_NONE, round(self.wait_s * 1000), 1, REPLY_BYTES_MAX, self.isolation]
        dropped = by_topic((each, each.number) for each in self.dropped)
        fields += [*self.session, topics, dropped] if version >= 7 else [topics]
        return getattr(fetch, f"FetchRequest_v{version}")(*fields, *[""] * (version >= 11))  # a rack
