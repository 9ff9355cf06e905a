"""The `rabbitmq` trigger's declaration."""

from collections.abc import Iterator, Mapping
from typing import Annotated, ClassVar, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from jobtide.connectors.keys import DEFAULT_TIMEOUT_S, Timeout, invalid
from jobtide.connectors.mailbox import Mailbox
from jobtide.connectors.queues import Context, Queue, TriggerType
from jobtide.connectors.rabbitmq.endpoint import Endpoint, parse_endpoint, parse_management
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


def _fits_amqp(name: str) -> str:
    if len(name.encode()) > 255:
        raise ValueError("must be at most 255 bytes")
    return name


AmqpName = Annotated[str, AfterValidator(_fits_amqp)]


class RabbitSettings(TriggerType):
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
    timeout: Timeout = DEFAULT_TIMEOUT_S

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
    def queue(self) -> str:
        return self.queue_name

    @property
    def target(self) -> float:
        return self.value or self.queue_length or _DEFAULT_TARGET

    @property
    def activation(self) -> float:
        return self.activation_value

    @property
    def binding_key(self) -> str:
        return self.routing_key or self.queue_name

    def open(self, context: Context) -> Queue:
        from jobtide.connectors.rabbitmq.management import HttpQueue
        from jobtide.connectors.rabbitmq.queue import AmqpQueue

        endpoint, management = self._endpoints(context.parameters)
        for place in (endpoint, management, endpoint.api.oauth if endpoint.api else None):
            if place:
                context.allowed.check(*place.address)
        return (
            HttpQueue(self, context, endpoint)
            if endpoint.api
            else AmqpQueue(self, context, endpoint, management)
        )

    def mailbox(self, context: Context) -> Mailbox:
        from jobtide.connectors.rabbitmq.mailbox import RabbitMailbox

        endpoint = parse_endpoint(context.parameters, unsafe_ssl=self.unsafe_ssl)
        if endpoint.api:
            raise invalid(_DISPATCH_NEEDS_AMQP)
        context.allowed.check(*endpoint.address)
        return RabbitMailbox(self.queue_name, context, endpoint)

    def check(self, parameters: Mapping[str, str]) -> None:
        self._endpoints(parameters)

    def evidence(self, parameters: Mapping[str, str]) -> Evidence:
        """The kind of queue may add to it: see management.py."""
        endpoint, management = self._endpoints(parameters)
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

    def _endpoints(self, parameters: Mapping[str, str]) -> tuple[Endpoint, Endpoint | None]:
        """Where the queue is read, and the `managementHost` if there is one."""
        endpoint = parse_endpoint(parameters, unsafe_ssl=self.unsafe_ssl)
        management = parameters.get("managementHost", "").strip()
        if endpoint.api and (self.exchange or management):
            key = "exchange" if self.exchange else "managementHost"
            raise invalid(f"{key} is for hearing messages arrive, which needs an amqp:// or amqps:// host")
        if self.needs_http and not endpoint.api:
            raise invalid(f"{self.needs_http} needs the management API: give its http(s):// URL as host")
        return endpoint, parse_management(management, endpoint, self.unsafe_ssl) if management else None


TYPES = {"rabbitmq": RabbitSettings}
