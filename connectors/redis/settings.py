"""The declarations of `redis`, `redis-streams`, and their sentinel and cluster forms."""

from collections.abc import Iterator, Mapping
from typing import Annotated, ClassVar

from pydantic import Field

from jobtide.connectors.mailbox import Mailbox
from jobtide.connectors.numbers import Target
from jobtide.connectors.queues import Context, Queue, TriggerType
from jobtide.connectors.redis.endpoint import Endpoint, Form, parse_endpoint
from jobtide.pipeline.specs.base import Duration
from jobtide.pipeline.specs.faults import Fault
from jobtide.pipeline.specs.notation import INT32_MAX
from jobtide.pipeline.specs.trigger import Evidence, Source

_ANYWHERE = Source.METADATA | Source.REFERENCE | Source.ENVIRONMENT
_SECRET = Source.REFERENCE | Source.ENVIRONMENT
_LOGIN = {
    "username": _ANYWHERE,
    "password": _SECRET,
    **dict.fromkeys(("tls", "ca", "cert", "key", "keyPassword"), Source.REFERENCE),
}
_SEVERAL = dict.fromkeys(("addresses", "hosts", "ports"), _ANYWHERE) | _LOGIN

Name = Annotated[str, Field(max_length=1000)]


class _Redis(TriggerType):
    FORM: ClassVar[Form] = "single"
    PARAMETERS: ClassVar[dict[str, Source]] = dict.fromkeys(("address", "host", "port"), _ANYWHERE) | _LOGIN
    SAMPLES: ClassVar[dict[str, tuple[str, ...]]] = {
        **dict.fromkeys(("address", "addresses", "host", "hosts"), ("unknown.invalid",)),
        **dict.fromkeys(("port", "ports"), ("6379",)),
        **dict.fromkeys(("sentinelMaster", "cert", "key"), ("unknown",)),
    }

    database_index: int = Field(0, ge=0, le=INT32_MAX)
    enable_tls: bool = Field(False, alias="enableTLS")
    unsafe_ssl: bool = False

    def check(self, parameters: Mapping[str, str]) -> None:
        self._parse(parameters)

    def _parse(self, parameters: Mapping[str, str]) -> Endpoint:
        database = 0 if self.FORM == "cluster" else self.database_index
        return parse_endpoint(
            self.FORM, parameters, database=database, enable_tls=self.enable_tls, unsafe_ssl=self.unsafe_ssl
        )

    def _endpoint(self, context: Context) -> Endpoint:
        endpoint = self._parse(context.parameters)
        for address in endpoint.seeds:
            context.allowed.check(*address)
        return endpoint


class _Sentinel(_Redis):
    FORM = "sentinel"
    PARAMETERS: ClassVar[dict[str, Source]] = _SEVERAL | {
        "sentinelMaster": _ANYWHERE,
        "sentinelUsername": _ANYWHERE,
        "sentinelPassword": _SECRET,
    }
    REQUIRED = ("sentinelMaster",)


class _Cluster(_Redis):
    FORM = "cluster"
    PARAMETERS: ClassVar[dict[str, Source]] = _SEVERAL


class ListSettings(_Redis):
    """A Redis list, set, sorted set or hash."""

    list_name: Name
    list_length: Target = 5.0
    activation_list_length: float = Field(0.0, ge=0)

    @property
    def queue(self) -> str:
        return self.list_name

    @property
    def target(self) -> float:
        return self.list_length

    @property
    def activation(self) -> float:
        return self.activation_list_length

    def open(self, context: Context) -> Queue:
        from jobtide.connectors.redis.queues import ListQueue

        return ListQueue(self.list_name, self._endpoint(context), context)


class StreamSettings(_Redis):
    """A Redis stream, or what a consumer group has yet to read of it."""

    EVIDENCE = Evidence.ARRIVALS | Evidence.IN_FLIGHT
    DISPATCHES = True

    stream: Name
    consumer_group: Name = ""
    pending_entries_count: Target = 5.0
    stream_length: Target = 5.0
    lag_count: float = Field(0.0, ge=0, le=INT32_MAX)
    activation_lag_count: float = Field(0.0, ge=0)
    reclaim_after: Duration | None = None
    payload_field: Name = ""

    @property
    def queue(self) -> str:
        return self.stream

    @property
    def target(self) -> float:
        return (self.lag_count or self.pending_entries_count) if self.consumer_group else self.stream_length

    @property
    def activation(self) -> float:
        return self.activation_lag_count

    @property
    def counts_unacked(self) -> bool:
        return bool(self.consumer_group) and not self.lag_count

    def evidence(self, parameters: Mapping[str, str]) -> Evidence:
        return self.EVIDENCE if self.consumer_group else Evidence.ARRIVALS

    def open(self, context: Context) -> Queue:
        from jobtide.connectors.redis.queues import StreamQueue

        endpoint = self._endpoint(context)
        return StreamQueue(self.stream, self.consumer_group, self.reclaim_after, endpoint, context)

    def mailbox(self, context: Context) -> Mailbox:
        from jobtide.connectors.redis.client import Client
        from jobtide.connectors.redis.mailbox import StreamMailbox

        client = context.share(Client, self._endpoint(context), context.allowed, True)
        return StreamMailbox(client, self.stream, self.consumer_group, self.payload_field)

    def dispatch_faults(self, keys: Mapping[str, str]) -> Iterator[Fault]:
        if not self.consumer_group:
            yield Fault(("consumerGroup",), "required with dispatch, which keeps its place in that group")

    def changes_from_keda(self) -> Iterator[Fault]:
        if self.counts_unacked:
            message = (
                "entries that the group has yet to read count, where KEDA counts only the pending; "
                "if workers claim the entries of one that died, set reclaimAfter"
            )
            yield Fault(("consumerGroup",), message)


class SentinelListSettings(_Sentinel, ListSettings):
    """A Redis list, on the primary that sentinels name."""


class SentinelStreamSettings(_Sentinel, StreamSettings):
    """A Redis stream, on the primary that sentinels name."""


class ClusterListSettings(_Cluster, ListSettings):
    """A list in a Redis cluster."""


class ClusterStreamSettings(_Cluster, StreamSettings):
    """A stream in a Redis cluster."""


TYPES = {
    "redis": ListSettings,
    "redis-sentinel": SentinelListSettings,
    "redis-cluster": ClusterListSettings,
    "redis-streams": StreamSettings,
    "redis-sentinel-streams": SentinelStreamSettings,
    "redis-cluster-streams": ClusterStreamSettings,
}
