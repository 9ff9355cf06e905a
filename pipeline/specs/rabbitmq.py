"""The metadata of a `rabbitmq` trigger."""

from typing import Annotated, ClassVar, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from jobtide.pipeline.specs.base import INT32_MAX, parse_duration
from jobtide.pipeline.specs.trigger import Source, TriggerSettings

_DEFAULT_TARGET = 20.0  # KEDA's
_DEFAULT_TIMEOUT_S = 3.0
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


def _parse_timeout(text: str) -> float:
    """A bare number is milliseconds, and 0 stands for the default."""
    return parse_duration(f"{text}ms" if text.isdecimal() else text) or _DEFAULT_TIMEOUT_S


AmqpName = Annotated[str, AfterValidator(_fits_amqp)]


class RabbitSettings(TriggerSettings):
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
    timeout: Annotated[float, BeforeValidator(_parse_timeout)] = _DEFAULT_TIMEOUT_S  # in seconds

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
