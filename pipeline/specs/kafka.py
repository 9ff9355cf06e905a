"""The metadata of a `kafka` trigger."""

import re
from typing import Annotated, ClassVar, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from jobtide.pipeline.specs.base import INT32_MAX
from jobtide.pipeline.specs.ranges import parse_ranges
from jobtide.pipeline.specs.trigger import Source, TriggerSettings

_SECRETS = ("ca", "cert", "key", "keyPassword", "username", "password")
_OAUTH = ("oauthTokenEndpointUri", "scopes", "oauthExtensions")


def check_topic(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9._-]{1,249}", name) or name in (".", ".."):
        raise ValueError("must be one name of up to 249 letters, digits, dots, dashes and underscores")
    return name


class KafkaSettings(TriggerSettings):
    PARAMETERS: ClassVar[dict[str, Source]] = {
        **dict.fromkeys(("bootstrapServers", "consumerGroup", "topic"), Source.METADATA | Source.ENVIRONMENT),
        **dict.fromkeys(("tls", "sasl", "saslTokenProvider"), Source.METADATA | Source.REFERENCE),
        **dict.fromkeys((*_SECRETS, *_OAUTH), Source.REFERENCE),
    }
    REQUIRED: ClassVar[tuple[str, ...]] = ("bootstrapServers", "consumerGroup")

    # These four name the queue. Connectors take the resolved values from the parameters.
    topic: Annotated[str, AfterValidator(check_topic)] = ""
    topic_from_env: str = ""
    consumer_group: str = ""
    consumer_group_from_env: str = ""

    lag_threshold: int = Field(10, gt=0, le=INT32_MAX)
    activation_lag_threshold: int = Field(0, ge=0, le=2**63 - 1)
    offset_reset_policy: Literal["latest", "earliest"] = "latest"
    isolation_level: Literal["read_committed", "read_uncommitted"] = "read_committed"
    scale_to_zero_on_invalid_offset: bool = False
    allow_idle_consumers: bool = False
    exclude_persistent_lag: bool = False
    limit_to_partitions_with_lag: bool = False
    ensure_even_distribution_of_partitions: bool = False
    partition_limitation: Annotated[tuple[tuple[int, int], ...], BeforeValidator(parse_ranges)] = ()
    unsafe_ssl: bool = False

    @model_validator(mode="after")
    def _check_together(self) -> Self:
        limit, even = "limitToPartitionsWithLag", "ensureEvenDistributionOfPartitions"
        if self.limit_to_partitions_with_lag and self.allow_idle_consumers:
            raise ValueError(f"{limit} and allowIdleConsumers contradict each other: give one")
        if self.limit_to_partitions_with_lag and self.ensure_even_distribution_of_partitions:
            raise ValueError(f"{limit} and {even} contradict each other: give one")
        if self.limit_to_partitions_with_lag and not self.names_topic:
            raise ValueError(f"{limit} needs topic")
        if self.ensure_even_distribution_of_partitions and not self.names_topic:
            raise ValueError(f"{even} needs topic")
        return self

    @property
    def names_topic(self) -> bool:
        return bool(self.topic or self.topic_from_env)

    @property
    def queue(self) -> str:
        if self.names_topic:
            return self.topic or f"${self.topic_from_env}"
        return f"topics of {self.consumer_group or f'${self.consumer_group_from_env}'}"

    @property
    def target(self) -> float:
        return float(self.lag_threshold)

    @property
    def activation(self) -> float:
        return float(self.activation_lag_threshold)

    def considers(self, partition: int) -> bool:
        """As in KEDA, `partitionLimitation` is dropped without a topic."""
        ranges = self.partition_limitation if self.names_topic else ()
        return not ranges or any(low <= partition <= high for low, high in ranges)
