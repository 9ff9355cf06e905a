"""What kind a group is, and whether it has members. aiokafka knows only the oldest kind."""

from collections.abc import Mapping

from aiokafka.protocol.admin import ApiVersionRequest, DescribeGroupsRequest
from aiokafka.protocol.api import RequestStruct, Response
from aiokafka.protocol.types import Boolean, CompactArray, CompactString, Int16, Int32, Schema

from jobtide.connectors.kafka.connection import Connection

_TEXT = CompactString("utf-8")


async def is_share_group(coordinator: Connection, group: str) -> bool:
    """Asked for such a group's commits, a broker gives none and no error."""
    reply = await coordinator.ask(_ListGroups([], ["share"]))
    return any(name == group for name, *_ in getattr(reply, "groups", ()))


async def has_members(coordinator: Connection, group: str) -> bool:
    for _code, _name, state, *_ in (await coordinator.ask(DescribeGroupsRequest([group]))).groups:
        if state != "Dead":  # which is also said of a group with the protocol of Kafka 4
            return state not in ("Empty", "")
    reply = await coordinator.ask(_DescribeConsumerGroup([group], False))
    return any(not code and state != "Empty" for code, *_, state in getattr(reply, "groups", ()))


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
