"""The `kafka` trigger's declaration."""

from collections.abc import Iterator, Mapping
from typing import Annotated, ClassVar, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from jobtide.connectors.aws import keys as aws
from jobtide.connectors.kafka.endpoint import MSK_IAM, Endpoint, check_topic, parse_endpoint
from jobtide.connectors.keys import invalid
from jobtide.connectors.mailbox import Mailbox
from jobtide.connectors.queues import Context, Queue, TriggerType, require_libraries
from jobtide.pipeline.specs.faults import Fault
from jobtide.pipeline.specs.notation import INT32_MAX, parse_ranges
from jobtide.pipeline.specs.trigger import Evidence, PodIdentity, Source

GROUP_BYTES_MAX = 1024
_SECRETS = ("ca", "cert", "key", "keyPassword", "username", "password")
_OAUTH = ("oauthTokenEndpointUri", "scopes", "oauthExtensions")


class KafkaSettings(TriggerType):
    """The lag of a Kafka consumer group."""

    EVIDENCE = Evidence.ARRIVALS | Evidence.PARTITIONS
    DISPATCHES = COMMITS_EXPIRE = True
    IGNORED_KEYS = ("version",)
    CLOUD = "aws"
    PARAMETERS: ClassVar[dict[str, Source]] = {
        **dict.fromkeys(("bootstrapServers", "consumerGroup", "topic"), Source.METADATA | Source.ENVIRONMENT),
        **dict.fromkeys(("tls", "sasl", "saslTokenProvider"), Source.METADATA | Source.REFERENCE),
        **dict.fromkeys((*_SECRETS, *_OAUTH), Source.REFERENCE),
        **aws.PARAMETERS,
    }
    REQUIRED: ClassVar[tuple[str, ...]] = ("bootstrapServers", "consumerGroup")
    SAMPLES: ClassVar[dict[str, tuple[str, ...]]] = {
        **dict.fromkeys((*REQUIRED, "topic", "username", "password", "cert", "key"), ("unknown.invalid",)),
        "oauthTokenEndpointUri": ("https://unknown.invalid",),
        **aws.SAMPLES,
    }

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

    def open(self, context: Context) -> Queue:
        from jobtide.connectors.kafka.queue import KafkaQueue

        # Under dispatch no record is set aside, however long it waits: there is no worker that might skip it.
        off = dict.fromkeys(("exclude_persistent_lag", "scale_to_zero_on_invalid_offset"), False)
        settings = (
            self.model_copy(update=off | {"offset_reset_policy": "earliest"}) if context.dispatched else self
        )
        return KafkaQueue(settings, context)

    def mailbox(self, context: Context) -> Mailbox:
        from jobtide.connectors.kafka.mailbox import KafkaMailbox

        return KafkaMailbox(self, context)

    def check(self, parameters: Mapping[str, str]) -> None:
        if (login := self.locate(parameters)[0].login) and login.aws:
            require_libraries("IAM on MSK", aws.LIBRARIES, aws.EXTRA)

    def identity(self, parameters: Mapping[str, str], asked: PodIdentity | None) -> PodIdentity | None:
        return aws.aws_identity(parameters, asked) if parameters.get("saslTokenProvider") == MSK_IAM else None

    def locate(self, parameters: Mapping[str, str]) -> tuple[Endpoint, str, str]:
        """The cluster, the group, and the topic if it names one."""
        endpoint = parse_endpoint(parameters, unsafe_ssl=self.unsafe_ssl)
        group = parameters.get("consumerGroup", "").strip()
        if not 0 < len(group.encode()) <= GROUP_BYTES_MAX:
            raise invalid(f"consumerGroup must be a name of up to {GROUP_BYTES_MAX} bytes")
        try:
            return endpoint, group, check_topic(self.queue_in(parameters)) if self.names_topic else ""
        except ValueError as error:
            raise invalid(f"topic {error}") from None

    def queue_in(self, parameters: Mapping[str, str]) -> str:
        return parameters.get("topic", "").strip()

    def evidence(self, parameters: Mapping[str, str]) -> Evidence:
        is_unbounded = self.allow_idle_consumers and not self.ensure_even_distribution_of_partitions
        return Evidence.ARRIVALS if is_unbounded else self.EVIDENCE

    def dispatch_faults(self, keys: Mapping[str, str]) -> Iterator[Fault]:
        if not self.names_topic:
            yield Fault(("topic",), "required with dispatch")

    def check_dead_letter(self, name: str) -> None:
        if self.topic or not name.startswith(self.queue):  # else it is named after a topic not known yet
            check_topic(name)

    def changes_from_keda(self) -> Iterator[Fault]:
        if "isolation_level" not in self.model_fields_set:
            yield Fault(
                (),
                "lag leaves out transaction markers and expired, aborted and uncommitted records; add"
                " isolationLevel: read_uncommitted if the workers read the last two",
            )
        if self.scale_to_zero_on_invalid_offset:
            message = "a new record on a partition without a commit starts a Job; under KEDA it never did"
            yield Fault(("scaleToZeroOnInvalidOffset",), message)
        elif self.offset_reset_policy == "latest":
            yield Fault(
                ("offsetResetPolicy",),
                "under latest, a partition without a commit counts its records for 5 minutes; KEDA counts 1"
                " for ever, even if it is empty",
            )
        if self.exclude_persistent_lag:
            message = "a record stops counting after 5 minutes without a commit; under KEDA, after one poll"
            yield Fault(("excludePersistentLag",), message)


TYPES = {"kafka": KafkaSettings}
