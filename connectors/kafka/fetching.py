"""Fetching records, in no group."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from aiokafka import errors
from aiokafka.protocol.fetch import FetchRequest_v11

from jobtide.connectors.kafka.batches import Batch, split_batches
from jobtide.connectors.kafka.client import Client, Isolation, Partition, by_topic
from jobtide.connectors.kafka.line import Line
from jobtide.connectors.kafka.problems import RefusedError

# A broker passes either limit only to give one whole batch.
REPLY_BYTES_MAX = 2**20
PARTITION_BYTES_MAX = 2**17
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

    def batches(self) -> Iterator[Batch]:
        return split_batches(self.data, self.aborted)


@dataclass(frozen=True, slots=True)
class Fetcher:
    client: Client
    line: Line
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
        request = FetchRequest_v11(
            replica_id=_NONE,
            max_wait_time=round(wait_s * 1000),
            min_bytes=1,
            max_bytes=REPLY_BYTES_MAX,
            isolation_level=self.isolation,
            session_id=session[0],
            session_epoch=session[1],
            topics=by_topic(
                (each, (each.number, _NONE, offset, _NONE, PARTITION_BYTES_MAX))
                for each, offset in offsets.items()
            ),
            forgotten_topics_data=by_topic((each, each.number) for each in dropped),
            rack_id="",
        )
        return await self.line.ask(_Exactly(request), wait_s=wait_s)

    def read(self, reply: Any) -> list[Fetched]:
        if reply.error_code:
            raise RefusedError(self.client.endpoint, reply.error_code, "fetching", "Read")
        return [
            Fetched(
                Partition(topic, number),
                self.client.refusal(code, topic, "Read") if code else None,
                log_start,
                last_stable if self.isolation is Isolation.READ_COMMITTED else high_watermark,
                data or b"",
                aborted or [],
            )
            for topic, answers in reply.topics
            for number, code, high_watermark, last_stable, log_start, aborted, _replica, data in answers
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
        self._id = reply.session_id
        if self._id:  # It gives none when its cache is full.
            self._epoch = epoch % _EPOCH_MAX + 1
        return self._fetcher.read(reply)


@dataclass(frozen=True, slots=True)
class _Exactly:
    """A request in one version. aiokafka's builder, which picks a version, has no sessions."""

    request: Any

    def prepare(self, versions: Mapping[int, tuple[int, int]]) -> Any:
        oldest, newest = versions.get(self.request.API_KEY, (0, 0))
        if not oldest <= self.request.API_VERSION <= newest:
            raise errors.IncompatibleBrokerVersion
        return self.request
