"""The `kafka` trigger's declaration, and a cluster's place and login from its parameters or from a URL.

Only a URL on the command line, which is the administrator's, may name files. No error repeats a value, since
any of them may be a misplaced password.
"""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Annotated, ClassVar, Literal, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from jobtide.connectors.aws import keys as aws
from jobtide.connectors.hosts import Address, checked_url
from jobtide.connectors.identity import Identity
from jobtide.connectors.keys import Grant, Tls, enables_tls, invalid, or_invalid, trimmed
from jobtide.connectors.mailbox import Mailbox
from jobtide.connectors.queues import Context, Queue, TriggerType, from_field, require_libraries
from jobtide.connectors.topics import FILE_KEYS, TLS_KEYS, read_keys
from jobtide.pipeline.records.problem import ProblemError
from jobtide.pipeline.specs.faults import Fault
from jobtide.pipeline.specs.notation import INT32_MAX, parse_ranges
from jobtide.pipeline.specs.trigger import Evidence, PodIdentity, Source

GROUP_BYTES_MAX = 1024
_SECRETS = ("ca", "cert", "key", "keyPassword", "username", "password")
_OAUTH = ("oauthTokenEndpointUri", "scopes", "oauthExtensions")
SERVERS_MAX = 32
MSK_IAM = "aws_msk_iam"
_MSK_HOST = re.compile(rf".+\.kafka(-serverless)?\.{aws.REGION}\.amazonaws\.com(\.cn)?")
_DEFAULT_PORT = 9092
_MECHANISMS = {
    "plaintext": "PLAIN",
    "scram_sha256": "SCRAM-SHA-256",
    "scram_sha512": "SCRAM-SHA-512",
    "oauthbearer": "OAUTHBEARER",
}
_EXTENSION = re.compile(r"[A-Za-z]+=[ -~]+")  # RFC 7628


@dataclass(frozen=True, slots=True)
class Login:
    mechanism: str  # as SASL names it
    username: str = field(repr=False)
    password: str = field(repr=False)
    oauth: Grant | None = None
    extensions: tuple[str, ...] = field(default=(), repr=False)  # of OAUTHBEARER, as NAME=VALUE
    msk: aws.Access | None = None  # for MSK's IAM, in place of `oauth`


@dataclass(frozen=True, slots=True)
class Endpoint:
    """Triggers with equal endpoints can share connections."""

    servers: tuple[Address, ...]
    tls: Tls | None
    login: Login | None

    def __str__(self) -> str:
        return ",".join(map(str, self.servers))


def check_topic(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9._-]{1,249}", name) or name in (".", ".."):
        raise ValueError("must be one name of up to 249 letters, digits, dots, dashes and underscores")
    return name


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

    target: ClassVar = from_field("lag_threshold", float)
    activation: ClassVar = from_field("activation_lag_threshold", float)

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
        if (login := self.locate(parameters)[0].login) and login.msk:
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


def parse_endpoint(parameters: Mapping[str, str], *, unsafe_ssl: bool = False) -> Endpoint:
    given = trimmed(parameters)
    servers = _servers(given.get("bootstrapServers", ""))
    tls = Tls.from_parameters(given, verify=not unsafe_ssl) if enables_tls(given) else None
    if (given.get("sasl"), given.get("saslTokenProvider")) == ("oauthbearer", MSK_IAM):
        return Endpoint(servers, tls, _msk_login(aws.parse_access(parameters), servers, tls))
    return Endpoint(servers, tls, _login(given))


def _msk_login(access: aws.Access, servers: tuple[Address, ...], tls: Tls | None) -> Login:
    """Whoever gets the token can use it on any cluster that trusts its signer."""
    access.host_of("kafka")
    if tls is None:
        raise invalid(f"tls must be enable with saslTokenProvider {MSK_IAM}")
    is_msk = tls.verify and not tls.ca and all(_MSK_HOST.fullmatch(each.host) for each in servers)
    if isinstance(access.login, Identity) and access.login.is_controllers and not is_msk:
        raise invalid(
            "bootstrapServers must be MSK's own names, with no ca or unsafeSsl, for the controller's identity"
        )
    return Login(_MECHANISMS["oauthbearer"], "", "", msk=access)


def _items(text: str) -> list[str]:
    return [item.strip() for item in text.split(",") if item.strip()]


def _servers(text: str) -> tuple[Address, ...]:
    with or_invalid(f"bootstrapServers must be HOST:PORT, or up to {SERVERS_MAX} with commas between"):
        servers = sorted({Address.parse(item, _DEFAULT_PORT) for item in _items(text)})
        if not 0 < len(servers) <= SERVERS_MAX:
            raise ValueError
    return tuple(servers)


def _login(given: Mapping[str, str]) -> Login | None:
    sasl = given.get("sasl", "none")
    served = f"one of none, {', '.join(_MECHANISMS)}"
    if sasl == "none":
        return None
    if sasl == "gssapi":
        raise ProblemError("SaslNotSupported", f"sasl gssapi (Kerberos) is not supported: give {served}")
    if sasl not in _MECHANISMS:
        raise invalid(f"sasl must be {served}")
    oauth, extensions = (_oauth(given), _extensions(given)) if sasl == "oauthbearer" else (None, ())
    if "username" not in given or "password" not in given:
        raise invalid(f"sasl {sasl} needs username and password")
    return Login(_MECHANISMS[sasl], given["username"], given["password"], oauth, extensions)


def _oauth(given: Mapping[str, str]) -> Grant:
    if given.get("saslTokenProvider", "bearer") != "bearer":
        raise invalid(f"saslTokenProvider must be bearer or {MSK_IAM}")
    scope = " ".join(_items(given.get("scopes", "")))
    client = given.get("username", ""), given.get("password", "")
    shape = "an http(s):// URL with no user or password in it"
    with or_invalid(f"sasl oauthbearer needs oauthTokenEndpointUri: {shape}"):
        url = urlsplit(given.get("oauthTokenEndpointUri", ""))
        return Grant(*checked_url(url), client, (("scope", scope),) if scope else ())


def _extensions(given: Mapping[str, str]) -> tuple[str, ...]:
    extensions = _items(given.get("oauthExtensions", ""))
    if not all(map(_EXTENSION.fullmatch, extensions)):
        raise invalid("oauthExtensions must be NAME=VALUE pairs with commas between, and names of letters")
    return tuple(extensions)


_URL = re.compile(
    r"kafka://(?:(?P<login>[^/?#]*)@)?(?P<servers>[^/?#@]+)/(?P<topic>[^/?#@]+)(?:\?(?P<query>[^#]*))?"
)
_SASL_KEYS = ("username", "password", "saslTokenProvider", *_OAUTH)
_KEYS = ("tls", *TLS_KEYS, "sasl", *_SASL_KEYS, *FILE_KEYS)


def url_parameters(url: str) -> dict[str, str]:
    """The URL as a trigger's parameters. A `ValueError` says what is wrong, and repeats no value."""
    parts = _URL.fullmatch(url)
    if parts is None:
        raise ValueError(
            "must be kafka://[USER:PASSWORD@]HOST:PORT[,HOST:PORT]/TOPIC[?KEY=VALUE&...], "
            "with any / ? # % in the user or password percent-escaped"
        )
    given = read_keys(parts["login"] or "", parts["query"] or "", _KEYS)
    if given.get("saslTokenProvider") == MSK_IAM:
        raise ValueError(f"saslTokenProvider {MSK_IAM} is for triggers, and not supported in a URL")
    # Going on without them would send in the clear what was meant to be protected.
    for keys, switch, off in ((TLS_KEYS, "tls", "disable"), (_SASL_KEYS, "sasl", "none")):
        if given.get(switch, off) == off and (unused := [key for key in keys if key in given]):
            raise ValueError(f"{unused[0]} has no effect without {switch}= in the query")
    try:
        return given | {"bootstrapServers": parts["servers"], "topic": check_topic(parts["topic"])}
    except ValueError as error:
        raise ValueError(f"the topic {error}") from None


TYPES = {"kafka": KafkaSettings}
