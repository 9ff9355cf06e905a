"""The metadata of a `rabbitmq` trigger."""

from typing import Annotated, ClassVar, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from pipeline.specs.base import INT32_MAX
from pipeline.specs.trigger import Source, TriggerSettings

_DEFAULT_TARGET = 20.0  # KEDA's


def _fits_amqp(name: str) -> str:
    if len(name.encode()) > 255:
        raise ValueError("must be at most 255 bytes")
    return name


AmqpName = Annotated[str, AfterValidator(_fits_amqp)]


class RabbitSettings(TriggerSettings):
    PARAMETERS: ClassVar[dict[str, Source]] = {
        "host": Source.METADATA | Source.REFERENCE | Source.ENVIRONMENT,
        "protocol": Source.METADATA | Source.REFERENCE,
        "vhostName": Source.METADATA | Source.REFERENCE,
        "username": Source.REFERENCE | Source.ENVIRONMENT,
        "password": Source.REFERENCE | Source.ENVIRONMENT,
        **dict.fromkeys(("tls", "ca", "cert", "key", "keyPassword"), Source.REFERENCE),
    }
    REQUIRED: ClassVar[tuple[str, ...]] = ("host",)

    queue_name: AmqpName
    mode: Literal["QueueLength"] | None = None
    value: float | None = Field(None, gt=0, le=INT32_MAX)
    queue_length: float | None = Field(None, gt=0, le=INT32_MAX)
    activation_value: float = Field(0.0, ge=0)
    exchange: AmqpName = ""
    routing_key: AmqpName | None = None
    unsafe_ssl: bool = False
    use_regex: bool = False

    @model_validator(mode="after")
    def _check_together(self) -> Self:
        if self.queue_length is not None and (self.mode or self.value is not None):
            raise ValueError("queueLength is the old form of mode and value: give only those two")
        if (self.mode is None) != (self.value is None):
            raise ValueError("mode and value go together: give both, such as mode: QueueLength, value: 1")
        if self.routing_key is not None and not self.exchange:
            raise ValueError("routingKey needs exchange")
        if self.use_regex:
            raise ValueError("useRegex is not supported: name one queue in queueName")
        return self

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
