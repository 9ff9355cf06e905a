"""The `nats-jetstream` trigger's declaration."""

from collections.abc import Mapping
from typing import ClassVar, Literal

from pydantic import Field

from jobtide.connectors.hosts import Address
from jobtide.connectors.keys import Tls, invalid, trimmed
from jobtide.connectors.numbers import Target
from jobtide.connectors.queues import Context, Queue, TriggerType
from jobtide.pipeline.specs.trigger import Evidence, Source

_ENDPOINT = "natsServerMonitoringEndpoint"


class JetStreamSettings(TriggerType):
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

    @property
    def queue(self) -> str:
        return f"{self.stream}/{self.consumer}"

    @property
    def target(self) -> float:
        return self.lag_threshold

    @property
    def activation(self) -> float:
        return self.activation_lag_threshold

    @property
    def counts_unacked(self) -> bool:
        return self.lag_strategy == "all"

    def check(self, parameters: Mapping[str, str]) -> None:
        self._address(parameters)

    def open(self, context: Context) -> Queue:
        from jobtide.connectors.nats.consumer import ConsumerQueue
        from jobtide.connectors.nats.monitoring import Monitoring

        given, address = trimmed(context.parameters), self._address(context.parameters)
        context.allowed.check(*address)
        tls = Tls.from_parameters(given, verify=True) if self.use_https else None
        account = given.get("accountID") or given.get("account", "$G")
        monitoring = context.share(Monitoring, address, tls, account, context.allowed)
        return ConsumerQueue(monitoring, self.stream, self.consumer)

    def _address(self, parameters: Mapping[str, str]) -> Address:
        try:
            return Address.parse(parameters.get(_ENDPOINT, "").strip(), 443 if self.use_https else 80)
        except ValueError:
            raise invalid(f"{_ENDPOINT} must be HOST:PORT, such as nats.nats.svc:8222") from None


TYPES = {"nats-jetstream": JetStreamSettings}
