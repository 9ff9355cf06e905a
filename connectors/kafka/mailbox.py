"""Taking a topic's records for dispatch, and committing them for the group, without joining it.

Records are acked in any order, and a commit covers all before it. So a partition's commit stops at its
first record that isn't acked.
"""

import asyncio
import math
import random
import time
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cache, partial
from io import BytesIO
from itertools import chain, zip_longest

from aiokafka import errors
from aiokafka.protocol.admin import CreateTopicsRequest, DescribeConfigsRequest
from aiokafka.protocol.metadata import MetadataRequest
from aiokafka.protocol.types import Array, Bytes, Int64, Schema, String

from jobtide.connectors.hosts import Address
from jobtide.connectors.kafka.client import Client, Isolation, Leaders, Partition, by_leader, for_each
from jobtide.connectors.kafka.fetching import Fetched, Fetcher, Headers, Record
from jobtide.connectors.kafka.producer import Outgoing, Producer
from jobtide.connectors.kafka.settings import KafkaSettings
from jobtide.connectors.mailbox import (
    OUR_HEADERS,
    TAKE_BYTES_MAX,
    Delivery,
    Details,
    Mailbox,
    Message,
    as_text,
    message_key,
)
from jobtide.connectors.queues import Context
from jobtide.pipeline.records.problem import ProblemError
from jobtide.pipeline.specs.notation import INT32_MAX

_ROUNDS_MAX = 8  # of fetches in one take, where they bring nothing but markers and aborted records
_CHECKED_FOR_S = 1.0  # for so long, what is fetched already is given out without asking the broker
_CREATE_TIMEOUT_MS = 4000
_TOPIC_RESOURCE, _LIMIT = 2, "max.message.bytes"
_HEADERS_BYTES = 2**16  # for ours, and for a payload that gzip makes longer
_REPLICAS_WITHOUT_SOURCE = 3


@dataclass(slots=True)
class _Progress:
    fetch_at: int
    committed: int | None
    waiting: dict[int, Delivery] = field(default_factory=dict)  # fetched and not taken, by offset
    unacked: set[int] = field(default_factory=set)  # fetched, whether taken or not

    @property
    def committable(self) -> int:
        return min(self.unacked, default=self.fetch_at)


class KafkaMailbox(Mailbox):
    def __init__(self, settings: KafkaSettings, context: Context) -> None:
        endpoint, self._group, self._topic = settings.locate(context.parameters)
        self._client, self._settings = context.share(Client, endpoint, context.allowed), settings
        self._context = context
        # The time of the first record to take, where the group has no commit. 0 means the oldest there is.
        self._since = 0.0 if settings.offset_reset_policy == "earliest" else context.created_at
        self._isolation = Isolation[settings.isolation_level.upper()]
        self._progress: dict[Partition, _Progress] = {}
        self._coordinator: Address | None = None
        self._committing = asyncio.Lock()
        # A topic that the broker made by itself would have its default retention, and lose dead letters.
        self._producer = cache(partial(Producer, self._client, creates=False))
        self._checked_at = -math.inf  # when a take last found all well, unless a commit has failed since

    async def take(self, count: int, expected: Collection[str]) -> list[Delivery]:
        if time.monotonic() > self._checked_at + _CHECKED_FOR_S or expected or not self._has(count):
            async with self._committing:
                await self._refill(count)
        return self._hand_out(count, frozenset(expected))

    async def _refill(self, count: int) -> None:
        self._checked_at = -math.inf
        try:
            leaders = await self._find_partitions()
            for _ in range(_ROUNDS_MAX):
                if not await self._fetch(leaders) or self._has(count):
                    break
            # Before any is given out: if the group takes no commit, each would get its Job again.
            await self._commit(every=True)
        except ProblemError:
            self._coordinator = None
            raise
        self._checked_at = time.monotonic()

    def _has(self, count: int) -> bool:
        return 0 < count <= sum(len(progress.waiting) for progress in self._progress.values())

    def describe(self, message: Message) -> Details:
        key, raw, (id, time_ms) = _open_envelope(message.envelope)
        headers = {name: as_text(value) for name, value in raw}
        content_type = next((headers[name] for name in headers if name.lower() == "content-type"), None)
        sent_at = time_ms / 1000 if time_ms > 0 else None
        return Details(id, None if key is None else as_text(key), headers, content_type, sent_at)

    async def open_dead_letters(self, name: str) -> tuple[Mailbox, int]:
        """The group's commits on that topic say which have been sent back."""
        whole = {"topic": name, "offset_reset_policy": "earliest", "partition_limitation": ()}
        context = replace(self._context, parameters={**self._context.parameters, "topic": name})
        letters = KafkaMailbox(self._settings.model_copy(update=whole), context)
        if not await self._client.leaders([name]):
            return letters, 0
        leaders = await letters._find_partitions()
        starts, ends = await self._client.starts(leaders), await self._client.ends(leaders, self._isolation)
        return letters, sum(ends[each] - max(starts[each], letters._progress[each].fetch_at) for each in ends)

    async def send_back(self, message: Message) -> None:
        key, headers, _ = _open_envelope(message.envelope)
        kept = [each for each in headers if not each[0].startswith(OUR_HEADERS)]
        await self._producer(self._topic).send([Outgoing(key, message.body, kept)])

    async def dead_letter(self, name: str, message: Message, headers: Mapping[str, str]) -> None:
        key, kept, _ = _open_envelope(message.envelope)
        added = [(each, text.encode()) for each, text in headers.items()]
        record = Outgoing(key, message.body, [*(each for each in kept if each[0] not in headers), *added])
        if not await self._client.leaders([name]):
            await self._create(name, len(message.body) + len(message.envelope))
        await self._producer(name).send([record])

    async def _create(self, name: str, size_bytes: int) -> None:
        """With the source's replicas and its limit on a record, since a policy may allow no more."""
        ask = self._client.ask_any
        reply = await ask(MetadataRequest([self._topic], allow_auto_topic_creation=False))
        replicas = max((len(partition[3]) for topic in reply.topics for partition in topic[3]), default=0)
        replicas = replicas or min(len(reply.brokers), _REPLICAS_WITHOUT_SOURCE)
        reply = await ask(DescribeConfigsRequest([(_TOPIC_RESOURCE, self._topic, [_LIMIT])]))
        limits = [int(entry[1]) for *_, entries in reply.resources for entry in entries]
        limit = max(limits, default=max(size_bytes, 2**20))  # without the DescribeConfigs right
        config = [(_LIMIT, str(min(limit + _HEADERS_BYTES, INT32_MAX))), ("cleanup.policy", "delete")]
        config += [("retention.ms", "-1"), ("retention.bytes", "-1")]
        reply = await ask(CreateTopicsRequest([(name, 1, replicas, [], config)], _CREATE_TIMEOUT_MS, False))
        for _name, code, *_ in reply.topic_errors:
            if code and code != errors.TopicAlreadyExistsError.errno:
                refusal = self._client.refusal(code, name, "Create").problem
                raise ProblemError(refusal.reason, f"{refusal.message}; or create it, with retention.ms=-1")

    async def _find_partitions(self) -> Leaders:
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

    async def _fetch(self, leaders: Leaders) -> bool:
        """Returns whether another round may bring more."""
        stored = sum(len(each.message.body) for each in self._all_waiting())
        hungry = {each: leaders[each] for each, progress in self._progress.items() if not progress.waiting}
        if stored >= TAKE_BYTES_MAX:
            return False

        async def fetch_at(led: tuple[Address, list[Partition]]) -> bool:
            leader, partitions = led
            random.shuffle(partitions)  # A full reply leaves out those named last.
            fetcher = Fetcher(self._client, self._client.connection(leader, "dispatching"), self._isolation)
            replies = await fetcher.fetch({each: self._progress[each].fetch_at for each in partitions})
            moved = [await self._take_in(fetched, leader) for fetched in replies]
            return any(moved)

        return any(await for_each(fetch_at, by_leader(hungry).items()))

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
        origin = (f"{partition.topic}/{partition.number}/{record.offset}", record.timestamp_ms)
        delivery = Delivery(
            message_key(identity.encode(), record.body),
            Message(
                record.body, bytes(_ENVELOPE.encode((record.key, record.headers)) + _ORIGIN.encode(origin))
            ),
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
        queues = ([(progress, *entry) for entry in progress.waiting.items()] for progress in progresses)
        in_turn = [each for each in chain.from_iterable(zip_longest(*queues)) if each]
        in_turn.sort(key=lambda each: each[2].key not in expected)
        taken = (progress.waiting.pop(offset) for progress, offset, _ in in_turn[:count])
        return [replace(each, again=each.key in expected) for each in taken]

    async def _ack(self, progress: _Progress, offset: int) -> None:
        progress.unacked.discard(offset)
        async with self._committing:
            # Or each ack in line would commit for those behind it, and a take wait for them all.
            if (progress.committed or 0) <= offset < progress.committable:
                checked_at, self._checked_at = self._checked_at, -math.inf
                await self._commit(every=False)
                self._checked_at = checked_at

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


_ENVELOPE = Schema(("key", Bytes), ("headers", Array(("name", String("utf-8")), ("value", Bytes))))
_ORIGIN = Schema(("id", String("utf-8")), ("time_ms", Int64))  # follows it, but not in Secrets of 0.2.0


def _open_envelope(envelope: bytes) -> tuple[bytes | None, Headers, tuple[str | None, int]]:
    headers: Headers = ()
    key, origin, stream = None, (None, 0), BytesIO(envelope)
    with suppress(Exception):  # It comes from a Secret, which a tenant can write. The body is what counts.
        key, headers = _ENVELOPE.decode(stream)
        origin = _ORIGIN.decode(stream)
    return key, [each for each in headers or () if each[0] is not None], origin
