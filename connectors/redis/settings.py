"""The declarations of `redis`, `redis-streams`, and their sentinel and cluster forms.

No error repeats a value, since any may be a misplaced password.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Annotated, ClassVar, Literal

from pydantic import Field

from jobtide.connectors.hosts import Address
from jobtide.connectors.keys import Login, Tls, enables_tls, invalid, or_invalid, trimmed
from jobtide.connectors.mailbox import Mailbox
from jobtide.connectors.numbers import Target
from jobtide.connectors.queues import Context, Queue, ServerType, from_field
from jobtide.pipeline.specs.base import Duration
from jobtide.pipeline.specs.faults import Fault
from jobtide.pipeline.specs.notation import INT32_MAX
from jobtide.pipeline.specs.trigger import Evidence, Source

Form = Literal["single", "sentinel", "cluster"]

_SEEDS_MAX = 32
_ANYWHERE = Source.METADATA | Source.REFERENCE | Source.ENVIRONMENT
_SECRET = Source.REFERENCE | Source.ENVIRONMENT
_LOGIN = {
    "username": _ANYWHERE,
    "password": _SECRET,
    **dict.fromkeys(("tls", "ca", "cert", "key", "keyPassword"), Source.REFERENCE),
}
_SEVERAL = dict.fromkeys(("addresses", "hosts", "ports"), _ANYWHERE) | _LOGIN

Name = Annotated[str, Field(max_length=1000)]


@dataclass(frozen=True, slots=True)
class Endpoint:
    form: Form
    seeds: tuple[Address, ...]  # the server, the sentinels, or some of the cluster's nodes
    tls: Tls | None
    database: int
    login: Login
    sentinel_login: Login
    master: str


def _seeds(form: Form, given: Mapping[str, str]) -> tuple[Address, ...]:
    is_single = form == "single"
    whole, host, port = ("address", "host", "port") if is_single else ("addresses", "hosts", "ports")
    if whole in given:
        key, texts = whole, _split(given[whole])
    elif host in given and port in given:
        hosts, ports = _split(given[host]), _split(given[port])
        if len(hosts) != len(ports) or not all(each.isdecimal() for each in ports):
            raise invalid(f"{port} must be one number for each host")
        hosts = [f"[{each}]" if ":" in each and "[" not in each else each for each in hosts]
        key, texts = host, [":".join(pair) for pair in zip(hosts, ports, strict=True)]
    else:
        raise invalid(f"{whole} is required, or {host} and {port}")
    shape = "HOST:PORT" if key == whole else "a host's name"
    many = "" if is_single else f", or up to {_SEEDS_MAX} with commas between"
    with or_invalid(f"{key} must be {shape}{many}, with no scheme or login"):
        if len(texts) > (1 if is_single else _SEEDS_MAX):
            raise ValueError
        return tuple(Address.parse(each, 26379 if form == "sentinel" else 6379) for each in texts)


def _split(text: str) -> list[str]:
    return [each.strip() for each in text.split(",")]


class _Redis(ServerType):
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

    def locate(self, parameters: Mapping[str, str]) -> Endpoint:
        given = trimmed(parameters)
        if self.enable_tls and "tls" in given:
            raise invalid("tls and enableTLS say the same: give only one")
        has_tls = self.enable_tls or enables_tls(given)
        tls = Tls.from_parameters(given, verify=not self.unsafe_ssl) if has_tls else None
        database = 0 if self.FORM == "cluster" else self.database_index
        login = Login(given.get("username", ""), given.get("password", ""))
        sentinel = Login(given.get("sentinelUsername", ""), given.get("sentinelPassword", ""))
        master = given.get("sentinelMaster", "")
        return Endpoint(self.FORM, _seeds(self.FORM, given), tls, database, login, sentinel, master)

    def endpoint(self, context: Context) -> Endpoint:
        endpoint = self.locate(context.parameters)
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

    queue: ClassVar = from_field("list_name")
    target: ClassVar = from_field("list_length", float)
    activation: ClassVar = from_field("activation_list_length", float)

    def open(self, context: Context) -> Queue:
        from jobtide.connectors.redis.queues import ListQueue

        return ListQueue(self, context)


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

    queue: ClassVar = from_field("stream")
    activation: ClassVar = from_field("activation_lag_count", float)

    @property
    def target(self) -> float:
        return (self.lag_count or self.pending_entries_count) if self.consumer_group else self.stream_length

    @property
    def counts_unacked(self) -> bool:
        return bool(self.consumer_group) and not self.lag_count

    def evidence(self, parameters: Mapping[str, str]) -> Evidence:
        return self.EVIDENCE if self.consumer_group else Evidence.ARRIVALS

    def open(self, context: Context) -> Queue:
        from jobtide.connectors.redis.queues import StreamQueue

        return StreamQueue(self, context)

    def mailbox(self, context: Context) -> Mailbox:
        from jobtide.connectors.redis.client import Client
        from jobtide.connectors.redis.mailbox import StreamMailbox

        client = context.share(Client, self.endpoint(context), context.allowed, True)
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
