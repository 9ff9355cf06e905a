"""What jobtide asks a Kafka cluster about topics and groups. Any failure is a `ProblemError`."""

import asyncio
from collections import defaultdict
from collections.abc import Awaitable, Callable, Iterable, Mapping
from enum import IntEnum
from typing import Any, NamedTuple, TypeVar

from aiokafka import errors
from aiokafka.protocol.admin import ApiVersionRequest, DescribeGroupsRequest
from aiokafka.protocol.api import RequestStruct, Response
from aiokafka.protocol.commit import OffsetCommitRequest, OffsetFetchRequest
from aiokafka.protocol.coordination import FindCoordinatorRequest
from aiokafka.protocol.metadata import MetadataRequest
from aiokafka.protocol.offset import OffsetRequest
from aiokafka.protocol.types import Boolean, CompactArray, CompactString, Int16, Int32, Schema

from jobtide.connectors.hosts import Address, AllowedHosts
from jobtide.connectors.kafka.connection import Connection, Dialer, RefusedError
from jobtide.connectors.kafka.settings import Endpoint
from jobtide.pipeline.records.problem import ProblemError

T = TypeVar("T")
R = TypeVar("R")

_QUESTIONS = "questions"
_CONSUMER_REPLICA_ID = -1
_LOG_END, _LOG_START = -1, -2
_GROUP_COORDINATOR = 0
_NO_GENERATION = _BROKERS_RETENTION = -1
_TEXT = CompactString("utf-8")


class Isolation(IntEnum):
    READ_UNCOMMITTED = 0
    READ_COMMITTED = 1


class Partition(NamedTuple):
    topic: str
    number: int


Leaders = Mapping[Partition, Address]


class Client:
    def __init__(self, endpoint: Endpoint, allowed: AllowedHosts) -> None:
        self.endpoint = endpoint
        self._dialer = Dialer(endpoint, allowed)
        self._connections: dict[tuple[Address, str], Connection] = {}

    def connection(self, address: Address, purpose: str = _QUESTIONS) -> Connection:
        """Each purpose has its own connection, so that nothing waits behind a long poll or a large reply."""
        if (address, purpose) not in self._connections:
            self._connections[address, purpose] = Connection(self._dialer, address)
        return self._connections[address, purpose]

    async def aclose(self) -> None:
        for connection in self._connections.values():
            connection.close()

    async def ask_any(self, request: object) -> Any:
        asked = (
            connection
            for (_, purpose), connection in self._connections.items()
            if purpose == _QUESTIONS and connection.is_open
        )
        return await (next(asked, None) or await self._bootstrap()).ask(request)

    async def leaders(self, topics: Iterable[str], *, create: bool = False) -> dict[Partition, Address]:
        """Every partition of those topics that exist."""
        reply = await self.ask_any(MetadataRequest(list(topics), allow_auto_topic_creation=create))
        brokers = {node: Address(host.lower(), port) for node, host, port, *_ in reply.brokers}
        leaders = {}
        for code, topic, _is_internal, partitions in reply.topics:
            if code and code != errors.UnknownTopicOrPartitionError.errno:
                raise self.refusal(code, topic, "Write or Create" if create else "Describe")
            for _code, number, leader, *_ in partitions:
                if leader not in brokers:
                    raise self.refusal(errors.LeaderNotAvailableError.errno, topic)
                leaders[Partition(topic, number)] = brokers[leader]
        return leaders

    async def starts(self, leaders: Leaders) -> dict[Partition, int]:
        return await self._offsets(leaders, _LOG_START, Isolation.READ_UNCOMMITTED)

    async def ends(self, leaders: Leaders, isolation: Isolation) -> dict[Partition, int]:
        return await self._offsets(leaders, _LOG_END, isolation)

    async def firsts_since(self, leaders: Leaders, time: float) -> dict[Partition, int]:
        """A partition with no record from that time on is left out."""
        offsets = await self._offsets(leaders, round(time * 1000), Isolation.READ_UNCOMMITTED)
        return {partition: offset for partition, offset in offsets.items() if offset >= 0}

    async def coordinator(self, group: str) -> Address:
        reply = await self.ask_any(FindCoordinatorRequest(group, _GROUP_COORDINATOR))
        self._check_group(reply.error_code, group)
        return Address(reply.host.lower(), reply.port)

    async def commits(
        self, coordinator: Address, group: str, partitions: Iterable[Partition] | None
    ) -> dict[Partition, int]:
        """Of these partitions, or with None of all. One without a commit is left out."""
        topics = None if partitions is None else by_topic((each, each.number) for each in partitions)
        reply = await self.connection(coordinator).ask(OffsetFetchRequest(group, topics))
        self._check_group(reply.error_code, group)
        commits = {}
        for topic, answers in reply.topics:
            for number, offset, _note, code in answers:
                if code:
                    raise self.refusal(code, topic)
                if offset >= 0:
                    commits[Partition(topic, number)] = offset
        return commits

    async def commit(self, coordinator: Address, group: str, offsets: Mapping[Partition, int]) -> None:
        """From outside the group, which a broker allows only while it has no members."""
        topics = by_topic((each, (each.number, offset, "")) for each, offset in offsets.items())
        request = OffsetCommitRequest(group, _NO_GENERATION, "", _BROKERS_RETENTION, topics)
        for topic, answers in (await self.connection(coordinator).ask(request)).topics:
            for _number, code in answers:
                if code in (errors.UnknownMemberIdError.errno, errors.RebalanceInProgressError.errno):
                    cause = f"group {group!r} has members: dispatch needs a group of its own"
                    raise ProblemError("GroupInUse", f"Kafka at {self.endpoint}: {cause}")
                if code:
                    raise RefusedError(self.endpoint, code, f"group {group!r} or topic {topic!r}", "Read")

    async def is_share_group(self, coordinator: Address, group: str) -> bool:
        """Asked for such a group's commits, a broker gives none and no error."""
        reply = await self.connection(coordinator).ask(_ListGroups([], ["share"]))
        return any(name == group for name, *_ in getattr(reply, "groups", ()))

    async def has_members(self, coordinator: Address, group: str) -> bool:
        ask = self.connection(coordinator).ask
        for _code, _name, state, *_ in (await ask(DescribeGroupsRequest([group]))).groups:
            if state != "Dead":  # which is also said of a group with the protocol of Kafka 4
                return state not in ("Empty", "")
        reply = await ask(_DescribeConsumerGroup([group], False))
        return any(not code and state != "Empty" for code, *_, state in getattr(reply, "groups", ()))

    def refusal(self, code: int, topic: str, right: str = "Describe") -> RefusedError:
        return RefusedError(self.endpoint, code, f"topic {topic!r}", right)

    def missing(self, topic: str) -> RefusedError:
        return self.refusal(errors.UnknownTopicOrPartitionError.errno, topic)

    def _check_group(self, code: int, group: str) -> None:
        if code:
            raise RefusedError(self.endpoint, code, f"group {group!r}", "Describe")

    async def _offsets(self, leaders: Leaders, which: int, isolation: Isolation) -> dict[Partition, int]:
        async def ask(led: tuple[Address, list[Partition]]) -> Any:
            topics = by_topic((each, (each.number, which)) for each in led[1])
            return await self.connection(led[0]).ask(OffsetRequest(_CONSUMER_REPLICA_ID, isolation, topics))

        offsets = {}
        for reply in await for_each(ask, by_leader(leaders).items()):
            for topic, answers in reply.topics:
                for number, code, _timestamp, offset in answers:
                    if code:
                        raise self.refusal(code, topic)
                    offsets[Partition(topic, number)] = offset
        return offsets

    async def _bootstrap(self) -> Connection:
        """All servers are tried at once, so that a dead one costs no time."""
        connections = [self.connection(server) for server in self.endpoint.servers]

        async def attempt(connection: Connection) -> Connection | ProblemError:
            try:
                await connection.get()
            except ProblemError as error:
                return error
            return connection

        attempts = [asyncio.create_task(attempt(connection)) for connection in connections]
        try:
            for ended in asyncio.as_completed(attempts):
                if isinstance(connection := await ended, Connection):
                    return connection
        finally:
            for each in attempts:
                each.cancel()
        failures = [failure for each in attempts if isinstance(failure := each.result(), ProblemError)]
        # A refused password says more than another server's silence.
        raise min(failures, key=lambda failure: failure.problem.reason == "BrokerUnreachable")


def by_leader(leaders: Leaders) -> dict[Address, list[Partition]]:
    led = defaultdict(list)
    for partition, leader in leaders.items():
        led[leader].append(partition)
    return led


def by_topic(entries: Iterable[tuple[Partition, T]]) -> list[tuple[str, list[T]]]:
    """The shape in which requests name partitions."""
    topics = defaultdict(list)
    for partition, entry in entries:
        topics[partition.topic].append(entry)
    return list(topics.items())


async def for_each(work: Callable[[T], Awaitable[R]], items: Iterable[T]) -> list[R]:
    """All at once. It lets all end, and then raises the first one's error, whichever came first in time."""
    items = list(items)
    if len(items) == 1:  # the usual case, and a task would cost more than the request
        return [await work(items[0])]
    results = []
    for result in await asyncio.gather(*map(work, items), return_exceptions=True):
        if isinstance(result, BaseException):
            raise result
        results.append(result)
    return results


# aiokafka knows only the oldest kind of group, so these ask about the others.
class _Listed(Response):  # type: ignore[misc]
    API_KEY, API_VERSION = 16, 5
    _GROUPS = CompactArray(*((each, _TEXT) for each in ("id", "protocol", "state", "type")), tagged_fields=())
    SCHEMA = Schema(("throttle_time_ms", Int32), ("error_code", Int16), ("groups", _GROUPS))


class _Described(Response):  # type: ignore[misc]
    """Of one group, as far as its state."""

    API_KEY, API_VERSION = 69, 0
    _GROUPS = CompactArray(("error_code", Int16), *((each, _TEXT) for each in ("error", "id", "state")))
    SCHEMA = Schema(("throttle_time_ms", Int32), ("groups", _GROUPS))


class _IfKnown:
    API_KEY: int
    API_VERSION: int

    def prepare(self, versions: Mapping[int, tuple[int, int]]) -> object:
        """Of a broker that is too old to have such groups, it asks something harmless."""
        oldest, newest = versions.get(self.API_KEY, (0, -1))
        return self if oldest <= self.API_VERSION <= newest else ApiVersionRequest().prepare(versions)


class _ListGroups(_IfKnown, RequestStruct):  # type: ignore[misc]
    API_KEY, API_VERSION, RESPONSE_TYPE = 16, 5, _Listed
    SCHEMA = Schema(("states", CompactArray(_TEXT)), ("types", CompactArray(_TEXT)), tagged_fields=())


class _DescribeConsumerGroup(_IfKnown, RequestStruct):  # type: ignore[misc]
    API_KEY, API_VERSION, RESPONSE_TYPE = 69, 0, _Described
    SCHEMA = Schema(("groups", CompactArray(_TEXT)), ("with_rights", Boolean), tagged_fields=())
