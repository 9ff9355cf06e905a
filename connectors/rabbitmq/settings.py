"""The `rabbitmq` trigger's declaration, and a broker's place and login from its parameters or from a URL.

A tenant writes the parameters. Only the parts named here are kept: aio-pika would take file names
from a URL's query. No error repeats a value, since any of them may be a misplaced password.
"""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Annotated, ClassVar, Literal, Self
from urllib.parse import SplitResult, quote, unquote, urlsplit

from pydantic import AfterValidator, Field, model_validator

from jobtide.connectors.hosts import HTTP_PORTS, Address
from jobtide.connectors.keys import Grant, Login, Timeout, Tls, enables_tls, invalid, or_invalid, trimmed
from jobtide.connectors.mailbox import Mailbox
from jobtide.connectors.queues import Context, Queue, ServerType, from_field
from jobtide.connectors.topics import FILE_KEYS, TLS_KEYS, read_keys
from jobtide.pipeline.records.problem import ProblemError
from jobtide.pipeline.specs.faults import Fault
from jobtide.pipeline.specs.notation import INT32_MAX
from jobtide.pipeline.specs.trigger import Evidence, Source

_DEFAULT_TARGET = 20.0  # KEDA's
_DISPATCH_NEEDS_AMQP = "dispatch takes messages over AMQP: give an amqp:// host"
_OAUTH = ("oauthTokenURI", "clientID", "clientSecret", "scopes", "scope", "endpointParams")

Mode = Literal[
    "QueueLength",
    "MessageRate",
    "DeliverGetRate",
    "PublishedToDeliveredRatio",
    "ExpectedQueueConsumptionTime",
]

_DEFAULT_PORTS = {"amqp": 5672, "amqps": 5671, **HTTP_PORTS}
_SCHEMES = {"amqp": ("amqp", "amqps"), "http": ("http", "https"), "auto": tuple(_DEFAULT_PORTS)}
_VHOST_BYTES_MAX = 255
_GUEST = "guest"
_MALFORMED = (
    "host must be a URL such as amqp://USER:PASSWORD@HOST:5672/VHOST, "
    "with any / ? # @ % in the user, password or vhost percent-escaped"
)


def _fits_amqp(name: str) -> str:
    if len(name.encode()) > 255:
        raise ValueError("must be at most 255 bytes")
    return name


AmqpName = Annotated[str, AfterValidator(_fits_amqp)]


@dataclass(frozen=True, slots=True)
class Api:
    """What an endpoint of the management API has besides."""

    base: str = ""  # the path before `/api`, escaped
    oauth: Grant | None = None


@dataclass(frozen=True, slots=True)
class Endpoint:
    """Triggers with equal endpoints can share a connection."""

    address: Address
    vhost: str
    login: Login | None  # None: by the client certificate, or by OAuth
    tls: Tls | None
    api: Api | None = None  # None: AMQP

    def __str__(self) -> str:
        return f"{self.address}, vhost {self.vhost!r}"


class RabbitSettings(ServerType):
    """A RabbitMQ queue, over AMQP or the management API."""

    EVIDENCE = Evidence.ARRIVALS | Evidence.IN_FLIGHT | Evidence.STALE | Evidence.LEVEL | Evidence.PARTITIONS
    DISPATCHES = True
    PARAMETERS: ClassVar[dict[str, Source]] = {
        "host": Source.METADATA | Source.REFERENCE | Source.ENVIRONMENT,
        "managementHost": Source.METADATA | Source.REFERENCE | Source.ENVIRONMENT,
        "protocol": Source.METADATA | Source.REFERENCE,
        "vhostName": Source.METADATA | Source.REFERENCE,
        "username": Source.REFERENCE | Source.ENVIRONMENT,
        "password": Source.REFERENCE | Source.ENVIRONMENT,
        **dict.fromkeys(("tls", "ca", "cert", "key", "keyPassword"), Source.REFERENCE),
        **dict.fromkeys((*_OAUTH, "workloadIdentityResource"), Source.REFERENCE),
    }
    REQUIRED: ClassVar[tuple[str, ...]] = ("host",)
    SAMPLES: ClassVar[dict[str, tuple[str, ...]]] = {
        "host": tuple(f"{scheme}://unknown.invalid" for scheme in ("amqp", "amqps", "http", "https")),
        **dict.fromkeys(("username", "password", "cert", "key", "clientID"), ("unknown",)),
    }

    queue_name: AmqpName
    protocol: Literal["auto", "amqp", "http"] = "auto"  # connectors take it from the parameters
    mode: Mode | None = None
    value: float | None = Field(None, gt=0, le=INT32_MAX)
    queue_length: float | None = Field(None, gt=0, le=INT32_MAX)
    activation_value: float = Field(0.0, ge=0)
    exchange: AmqpName = ""
    routing_key: AmqpName | None = None
    unsafe_ssl: bool = False
    exclude_unacknowledged: bool = False
    use_regex: bool = False
    operation: Literal["sum", "max", "avg"] = "sum"
    page_size: int = Field(100, ge=1, le=INT32_MAX)
    timeout: Timeout

    queue: ClassVar = from_field("queue_name")
    activation: ClassVar = from_field("activation_value", float)

    @model_validator(mode="after")
    def _check_together(self) -> Self:
        if self.queue_length is not None and (self.mode or self.value is not None):
            raise ValueError("queueLength is the old form of mode and value: give only those two")
        if (self.mode is None) != (self.value is None):
            raise ValueError("mode and value go together: give both, such as mode: QueueLength, value: 1")
        if self.routing_key is not None and not self.exchange:
            raise ValueError("routingKey needs exchange")
        if self.protocol == "amqp" and self.needs_http:
            raise ValueError(f"{self.needs_http} needs protocol http, and the management API's URL in host")
        if self.exchange and (self.protocol == "http" or self.needs_http):
            raise ValueError("exchange needs protocol amqp: the management API can't hear messages arrive")
        return self

    @property
    def needs_http(self) -> str:
        """The key that only the management API can serve, if there is one."""
        if self.gives_level:
            return f"mode {self.mode}"
        return "useRegex" if self.use_regex else ""

    @property
    def gives_level(self) -> bool:
        return self.mode not in (None, "QueueLength")

    @property
    def counts_unacked(self) -> bool:
        return not self.exclude_unacknowledged

    @property
    def target(self) -> float:
        return self.value or self.queue_length or _DEFAULT_TARGET

    @property
    def binding_key(self) -> str:
        return self.routing_key or self.queue_name

    def open(self, context: Context) -> Queue:
        from jobtide.connectors.rabbitmq.management import HttpQueue
        from jobtide.connectors.rabbitmq.queue import AmqpQueue

        endpoint, management = self.locate(context.parameters)
        for place in (endpoint, management, endpoint.api.oauth if endpoint.api else None):
            if place:
                context.allowed.check(*place.address)
        if endpoint.api:
            return HttpQueue(self, context, endpoint)
        return AmqpQueue(self, context, endpoint, management)

    def mailbox(self, context: Context) -> Mailbox:
        from jobtide.connectors.rabbitmq.mailbox import RabbitMailbox

        endpoint = parse_endpoint(context.parameters, unsafe_ssl=self.unsafe_ssl)
        if endpoint.api:
            raise invalid(_DISPATCH_NEEDS_AMQP)
        context.allowed.check(*endpoint.address)
        return RabbitMailbox(self.queue_name, context, endpoint)

    def evidence(self, parameters: Mapping[str, str]) -> Evidence:
        """The kind of queue may add to it: see management.py."""
        endpoint, management = self.locate(parameters)
        if endpoint.api:
            return Evidence.LEVEL if self.gives_level else Evidence.IN_FLIGHT
        return Evidence.ARRIVALS if self.exchange or management else Evidence.DEPTH

    def dispatch_faults(self, keys: Mapping[str, str]) -> Iterator[Fault]:
        if self.protocol == "http" or keys.get("host", "").startswith(("http://", "https://")):
            yield Fault(("host",), _DISPATCH_NEEDS_AMQP)
        if self.use_regex:
            yield Fault(("useRegex",), "dispatch takes from one queue: name it in queueName")
        if self.gives_level:
            yield Fault(("mode",), "dispatch makes one Job a message: use QueueLength")

    def check_dead_letter(self, name: str) -> None:
        if len(name.encode()) > 255 or name.startswith("amq."):
            raise ValueError("must name a queue in at most 255 bytes, not starting with amq.")

    def changes_from_keda(self) -> Iterator[Fault]:
        if self.use_regex:
            yield Fault(("useRegex",), "every page of matching queues counts; KEDA fails past the first")

    def locate(self, parameters: Mapping[str, str]) -> tuple[Endpoint, Endpoint | None]:
        """Where the queue is read, and the `managementHost` if there is one."""
        endpoint = parse_endpoint(parameters, unsafe_ssl=self.unsafe_ssl)
        management = parameters.get("managementHost", "").strip()
        if endpoint.api and (self.exchange or management):
            key = "exchange" if self.exchange else "managementHost"
            raise invalid(f"{key} is for hearing messages arrive, which needs an amqp:// or amqps:// host")
        if self.needs_http and not endpoint.api:
            raise invalid(f"{self.needs_http} needs the management API: give its http(s):// URL as host")
        return endpoint, parse_management(management, endpoint, self.unsafe_ssl) if management else None


def parse_endpoint(parameters: Mapping[str, str], *, unsafe_ssl: bool = False) -> Endpoint:
    given = trimmed(parameters)
    with or_invalid(_MALFORMED):
        url = _split(given.get("host", ""))
        _check_protocol(given.get("protocol", "auto"), url.scheme)
        tls = _tls(given, url.scheme, unsafe_ssl)
        if "workloadIdentityResource" in given:
            raise ProblemError(
                "ProviderNotSupported",
                "workloadIdentityResource (Azure) is not supported: give a password, or oauthTokenURI",
            )
        if url.scheme in _SCHEMES["http"]:
            # The last segment is the vhost, and `//` is the default one.
            base, _, vhost = url.path.rpartition("/")
            api = Api(_base(base), _oauth(given))
            login = None if api.oauth else _login(given, url, has_certificate=False)
            return Endpoint(_address(url), _vhost(given, vhost), login, tls, api)
        if "oauthTokenURI" in given:
            raise invalid("oauthTokenURI needs the management API: give its http(s):// URL as host")
        login = _login(given, url, has_certificate=bool(tls and tls.cert))
        return Endpoint(_address(url), _vhost(given, url.path[1:]), login, tls)


def parse_management(text: str, broker: Endpoint, unsafe_ssl: bool) -> Endpoint:
    """The vhost is the broker's, and so are the login and certificates unless the URL has a login."""
    with or_invalid("managementHost must be a URL such as http://HOST:15672"):
        url = _split(text)
        if url.scheme not in _SCHEMES["http"]:
            raise ValueError
        login = _login({}, url, has_certificate=False) if url.username else broker.login
        tls = (broker.tls or Tls(verify=not unsafe_ssl)) if url.scheme == "https" else None
        return Endpoint(_address(url), broker.vhost, login, tls, Api(_base(url.path)))


def _oauth(given: Mapping[str, str]) -> Grant | None:
    if "oauthTokenURI" not in given:
        return None
    if "username" in given or "password" in given:
        raise invalid("oauthTokenURI and username or password exclude each other: give one way to log in")
    if "clientID" not in given:
        raise invalid("oauthTokenURI needs clientID")
    return Grant.of(given, _split)


def _base(path: str) -> str:
    return quote(path.rstrip("/"), safe="/%")


def _split(text: str) -> SplitResult:
    url = urlsplit(text)
    # After an unescaped / ? or # in a password, its two halves would pass for a port and a vhost.
    if "@" in url.path + url.query + url.fragment:
        raise ValueError
    return url


def _check_protocol(protocol: str, scheme: str) -> None:
    if protocol not in _SCHEMES:
        raise invalid("protocol must be auto, amqp or http")
    if scheme not in _SCHEMES[protocol]:
        starts = " or ".join(f"{each}://" for each in _SCHEMES[protocol])
        under = "" if protocol == "auto" else f" under protocol {protocol}"
        raise invalid(f"host must start with {starts}{under}")


def _address(url: SplitResult) -> Address:
    return Address.parse(url.netloc.rpartition("@")[2], _DEFAULT_PORTS[url.scheme])


def _vhost(given: Mapping[str, str], escaped: str) -> str:
    vhost = given.get("vhostName") or unquote(escaped, errors="strict") or "/"
    if len(vhost.encode()) > _VHOST_BYTES_MAX:
        raise invalid(f"the vhost must be at most {_VHOST_BYTES_MAX} bytes")
    return vhost


def _login(given: Mapping[str, str], url: SplitResult, *, has_certificate: bool) -> Login | None:
    if ("username" in given) != ("password" in given):
        raise invalid("username and password go together: give both or neither")
    if "username" in given:
        return Login(given["username"], given["password"])
    if has_certificate and not url.password:
        return None
    return Login(
        unquote(url.username or _GUEST, errors="strict"), unquote(url.password or _GUEST, errors="strict")
    )


def _tls(given: Mapping[str, str], scheme: str, unsafe_ssl: bool) -> Tls | None:
    is_secure = scheme in ("amqps", "https")
    if not enables_tls(given):
        return Tls(verify=not unsafe_ssl) if is_secure else None
    if not is_secure:
        raise invalid(f"tls is enable, so host must start with {scheme}s://")
    return Tls.from_parameters(given, verify=not unsafe_ssl)


_URL = re.compile(r"(?P<scheme>amqps?)://(?:(?P<login>[^/?#]*)@)?(?P<place>[^?#@]+)(?:\?(?P<query>[^#]*))?")
_KEYS = ("username", "password", *TLS_KEYS, *FILE_KEYS)


def parse_url(url: str, own_keys: tuple[str, ...]) -> dict[str, str]:
    """Its query keys, and the rest as a trigger's parameters. A `ValueError` repeats no value."""
    parts = _URL.fullmatch(url)
    if parts is None:
        raise ValueError(
            "must be amqp[s]://[USER:PASSWORD@]HOST[:PORT]/VHOST?KEY=VALUE, "
            "with any / ? # % in the user or password percent-escaped"
        )
    given = read_keys(parts["login"] or "", parts["query"] or "", (*own_keys, *_KEYS))
    if parts["scheme"] == "amqps":
        given["tls"] = "enable"
    elif unused := [key for key in TLS_KEYS if key in given]:
        raise ValueError(f"{unused[0]} has no effect without amqps://")
    return given | {"host": f"{parts['scheme']}://{parts['place']}"}


TYPES = {"rabbitmq": RabbitSettings}
