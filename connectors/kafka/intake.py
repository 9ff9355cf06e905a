"""Taking a topic's records for dispatch, and committing them for the group, without joining it.

Records are acked in any order, and a commit covers all before it. So a partition's commit stops at its
first record that isn't acked.
"""

import asyncio
import random
from collections.abc import Collection, Iterator
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain, zip_longest

from jobtide.connectors.hosts import Address
from jobtide.connectors.kafka.batches import Record
from jobtide.connectors.kafka.client import Client, Isolation, Leaders, Partition, by_leader, for_each
from jobtide.connectors.kafka.envelope import seal_envelope
from jobtide.connectors.kafka.fetching import Fetched, Fetcher
from jobtide.connectors.parcels import TAKE_BYTES_MAX, Delivery, Parcel, message_key
from jobtide.pipeline.records.problem import ProblemError
from jobtide.pipeline.specs.kafka import KafkaSettings

_ROUNDS_MAX = 8  # of fetches in one take, where they bring nothing but markers and aborted records


@dataclass(slots=True)
class _Progress:
    fetch_at: int
    committed: int | None
    waiting: dict[int, Delivery] = field(default_factory=dict)  # fetched and not taken, by offset
    unacked: set[int] = field(default_factory=set)  # fetched, whether taken or not

    @property
    def committable(self) -> int:
        return min(self.unacked, default=self.fetch_at)


class KafkaIntake:
    def __init__(
        self, client: Client, settings: KafkaSettings, group: str, topic: str, since: float, lease: ExitStack
    ) -> None:
        self._client, self._settings, self._group, self._topic = client, settings, group, topic
        self._since, self._lease = since, lease
        self._isolation = Isolation[settings.isolation_level.upper()]
        self._progress: dict[Partition, _Progress] = {}
        self._coordinator: Address | None = None
        self._committing = asyncio.Lock()

    async def take(self, count: int, expected: Collection[str]) -> list[Delivery]:
        async with self._committing:
            try:
                leaders = await self._survey()
                for _ in range(_ROUNDS_MAX):
                    if not await self._fetch(leaders, count):
                        break
                # Before any is given out: if the group takes no commit, each would get its Job again.
                await self._commit(every=True)
            except ProblemError:
                self._coordinator = None
                raise
        return self._hand_out(count, frozenset(expected))

    async def aclose(self) -> None:
        self._lease.close()

    async def _survey(self) -> Leaders:
        found = await self._client.leaders([self._topic])
        if not found:
            raise self._client.missing(self._topic)
        leaders = {each: leader for each, leader in found.items() if self._settings.considers(each.number)}
        commits = await self._client.commits(await self._find_coordinator(), self._group, leaders)
        # Where somebody else has moved the commit, or it has gone with its topic, ours is void.
        self._progress = {
            each: progress
            for each, progress in self._progress.items()
            if each in leaders and commits.get(each) in (progress.committed, progress.committable)
        }
        new = {each: leader for each, leader in leaders.items() if each not in self._progress}
        starts = await self._first_offsets({each: new[each] for each in new if each not in commits})
        for each in new:
            self._progress[each] = _Progress((starts | commits)[each], commits.get(each))
        return leaders

    async def _first_offsets(self, leaders: Leaders) -> dict[Partition, int]:
        """Going by time skips nothing that came while jobtide was down, before the first commit."""
        if not self._since:
            return await self._client.starts(leaders)
        ends = await self._client.ends(leaders, self._isolation)
        firsts = await self._client.firsts_since(leaders, self._since)
        return {each: min(firsts.get(each, end), end) for each, end in ends.items()}

    async def _fetch(self, leaders: Leaders, count: int) -> bool:
        """Returns whether another round may bring more that is needed."""
        stored = sum(len(each.parcel.body) for each in self._all_waiting())
        hungry = {each: leaders[each] for each, progress in self._progress.items() if not progress.waiting}
        if stored >= TAKE_BYTES_MAX:
            return False

        async def fetch_at(led: tuple[Address, list[Partition]]) -> bool:
            leader, partitions = led
            random.shuffle(partitions)  # A full reply leaves out those named last.
            fetcher = Fetcher(self._client, self._client.line(leader, "dispatching"), self._isolation)
            replies = await fetcher.fetch({each: self._progress[each].fetch_at for each in partitions})
            moved = [await self._take_in(fetched, leader) for fetched in replies]
            return any(moved)

        moved = any(await for_each(fetch_at, by_leader(hungry).items()))
        return moved and sum(1 for _ in self._all_waiting()) < count

    async def _take_in(self, fetched: Fetched, leader: Address) -> bool:
        partition = fetched.partition
        progress = self._progress[partition]
        before = progress.fetch_at
        if fetched.refusal and not fetched.refusal.is_out_of_range:
            raise fetched.refusal
        if fetched.refusal:  # Retention has overtaken us, or the topic is a new one.
            progress.fetch_at = (await self._client.starts({partition: leader}))[partition]
            progress.unacked.clear()
        for batch in fetched.batches():
            for record in batch.records():
                if record.offset >= progress.fetch_at:
                    progress.unacked.add(record.offset)
                    progress.waiting[record.offset] = self._delivery(partition, progress, record)
            progress.fetch_at = max(progress.fetch_at, batch.offsets.stop)
        return progress.fetch_at != before

    def _delivery(self, partition: Partition, progress: _Progress, record: Record) -> Delivery:
        async def requeue() -> None:
            progress.waiting = dict(sorted({**progress.waiting, record.offset: delivery}.items()))

        # The time tells a record from its namesake in a topic that was deleted and made again.
        identity = f"{partition.topic} {partition.number} {record.offset} {record.timestamp_ms}"
        delivery = Delivery(
            message_key(identity.encode(), record.body),
            Parcel(record.body, seal_envelope(record)),
            again=False,
            ack=partial(self._ack, progress, record.offset),
            requeue=requeue,
        )
        return delivery

    def _all_waiting(self) -> Iterator[Delivery]:
        return chain.from_iterable(progress.waiting.values() for progress in self._progress.values())

    def _hand_out(self, count: int, expected: Collection[str]) -> list[Delivery]:
        """From the partitions in turn, so that a long one doesn't starve the rest."""
        progresses = random.sample(list(self._progress.values()), len(self._progress))
        lines = ([(progress, *entry) for entry in progress.waiting.items()] for progress in progresses)
        in_turn = [each for each in chain.from_iterable(zip_longest(*lines)) if each]
        in_turn.sort(key=lambda each: each[2].key not in expected)
        taken = (progress.waiting.pop(offset) for progress, offset, _ in in_turn[:count])
        return [replace(each, again=each.key in expected) for each in taken]

    async def _ack(self, progress: _Progress, offset: int) -> None:
        progress.unacked.discard(offset)
        async with self._committing:
            await self._commit(every=False)

    async def _commit(self, *, every: bool) -> None:
        offsets = {
            each: progress.committable
            for each, progress in self._progress.items()
            if every or progress.committable != progress.committed
        }
        if offsets:
            await self._client.commit(await self._find_coordinator(), self._group, offsets)
            for each, offset in offsets.items():
                self._progress[each].committed = offset

    async def _find_coordinator(self) -> Address:
        self._coordinator = self._coordinator or await self._client.coordinator(self._group)
        return self._coordinator
