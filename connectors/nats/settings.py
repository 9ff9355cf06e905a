"""The `nats-jetstream` trigger's declaration."""

from collections.abc import Mapping
from typing import ClassVar, Literal

from pydantic import Field

from jobtide.connectors.hosts import Address
from jobtide.connectors.keys import Tls, or_invalid, trimmed
from jobtide.connectors.numbers import Target
from jobtide.connectors.queues import Context, Queue, ServerType, from_field
from jobtide.pipeline.specs.trigger import Evidence, Source

_ENDPOINT = "natsServerMonitoringEndpoint"


class JetStreamSettings(ServerType):
    """What a JetStream consumer has yet to deliver."""

    EVIDENCE = Evidence.ARRIVALS | Evidence.IN_FLIGHT
    PARAMETERS: ClassVar[dict[str, Source]] = {
        **dict.fromkeys((_ENDPOINT, "account", "accountID"), Source.METADATA | Source.REFERENCE),
        "ca": Source.REFERENCE,
    }
    REQUIRED = (_ENDPOINT,)

    stream: str = Field(max_length=255)
    consumer: str = Field(max_length=255)
    lag_threshold: Target = 10.0
    activation_lag_threshold: float = Field(0.0, ge=0)
    lag_strategy: Literal["all", "pending"] = "all"
    use_https: bool = False

    target: ClassVar = from_field("lag_threshold", float)
    activation: ClassVar = from_field("activation_lag_threshold", float)

    @property
    def queue(self) -> str:
        return f"{self.stream}/{self.consumer}"

    @property
    def counts_unacked(self) -> bool:
        return self.lag_strategy == "all"

    def open(self, context: Context) -> Queue:
        from jobtide.connectors.nats.monitoring import ConsumerQueue, Monitoring

        given, address = trimmed(context.parameters), self.locate(context.parameters)
        context.allowed.check(*address)
        tls = Tls.from_parameters(given, verify=True) if self.use_https else None
        account = given.get("accountID") or given.get("account", "$G")
        monitoring = context.share(Monitoring, address, tls, account, context.allowed)
        return ConsumerQueue(monitoring, self.stream, self.consumer)

    def locate(self, parameters: Mapping[str, str]) -> Address:
        with or_invalid(f"{_ENDPOINT} must be HOST:PORT, such as nats.nats.svc:8222"):
            return Address.parse(parameters.get(_ENDPOINT, "").strip(), 443 if self.use_https else 80)


TYPES = {"nats-jetstream": JetStreamSettings}
