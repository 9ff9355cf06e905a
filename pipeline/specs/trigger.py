"""A trigger, as far as all types are alike, and where its credentials come from."""

from collections.abc import Iterable, Mapping
from enum import Flag, auto
from functools import cache, cached_property
from typing import Annotated, Any, ClassVar, Literal

from pydantic import BeforeValidator, Field, ValidationError, WithJsonSchema

from jobtide.pipeline.records.problem import ProblemError
from jobtide.pipeline.specs.base import Spec
from jobtide.pipeline.specs.faults import Fault, describe

Cloud = Literal["aws", "azure"]
CLOUDS: dict[str, Cloud] = {"aws": "aws", "aws-eks": "aws", "azure-workload": "azure"}  # by provider
UNSERVED_PROVIDERS = (
    "hashiCorpVault",
    "azureKeyVault",
    "gcpSecretManager",
    "awsSecretManager",
    "boundServiceAccountToken",
    "oauth2",
    "filePath",
)


# Logging in to a cloud as a ServiceAccount.
class PodIdentity(Spec):
    provider: Literal["none", "aws", "aws-eks", "azure-workload"] = Field(description="The cloud.")
    identity_owner: Literal["workload", "keda"] = Field(
        "workload",
        description="workload is the Job's ServiceAccount. keda is the controller's, and needs jobtide run"
        " --controller-identity.",
    )
    role_arn: str = Field("", max_length=2048, description="AWS: another role than the ServiceAccount's.")
    external_id: str = Field("", alias="externalID", max_length=1224, description="AWS: for roleArn.")
    identity_id: str = Field(
        "", max_length=255, description="Azure: another client id than the ServiceAccount's."
    )
    identity_tenant_id: str = Field("", max_length=255, description="Azure: another tenant, likewise.")
    identity_authority_host: str = Field("", description="Ignored: the trigger's cloud decides.")


def _as_text(value: object) -> object:
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, int | float):
        return str(value)
    return "" if value is None else value


# People leave numbers and booleans unquoted. A CRD has no union for that, so the schema admits anything.
Text = Annotated[
    str, BeforeValidator(_as_text), WithJsonSchema({"x-kubernetes-preserve-unknown-fields": True})
]


class Source(Flag):
    """Where a connection parameter may come from. The first that has it wins, in this order."""

    METADATA = auto()
    REFERENCE = auto()  # secretTargetRef, configMapTargetRef, authenticationRef
    ENVIRONMENT = auto()  # the Job template's variable that metadata's `<key>FromEnv` names


class Evidence(Flag):
    """What a reading carries besides the depth. The core picks its counter by that."""

    DEPTH = 0
    ARRIVALS = auto()  # a running total
    IN_FLIGHT = auto()  # `unacked`
    PARTITIONS = auto()
    STALE = auto()
    LEVEL = auto()  # in place of a depth


class TargetRef(Spec):
    parameter: str = Field(description="The trigger parameter to set, such as host.")
    name: str = Field(description="The object's name, in the ScaledJob's namespace.")
    key: str = Field(description="The entry that holds the value.")


class AuthenticationRef(Spec):
    name: str = Field(description="The object's name.")
    kind: Literal["TriggerAuthentication", "ClusterTriggerAuthentication"] = Field(
        "TriggerAuthentication", description="The cluster-wide kind needs jobtide run --cluster-secrets."
    )


class Trigger(Spec):
    type: str = Field(min_length=1, description="The kind of queue.")
    name: str = Field("", description="A name for the trigger, unique in the ScaledJob.")
    metadata: dict[str, Text] = Field(description="The keys of this trigger type.")
    secret_target_ref: list[TargetRef] = Field(
        default_factory=list, description="Parameters read from Secrets."
    )
    config_map_target_ref: list[TargetRef] = Field(
        default_factory=list, description="Parameters read from ConfigMaps."
    )
    authentication_ref: AuthenticationRef | None = Field(
        None, description="One of KEDA's authentication objects, for parameters that aren't given inline."
    )
    pod_identity: PodIdentity | None = Field(
        None, description="Log in to a cloud as the Job's ServiceAccount."
    )

    @property
    def references(self) -> dict[str, list[TargetRef]]:
        return {"secretTargetRef": self.secret_target_ref, "configMapTargetRef": self.config_map_target_ref}

    @cached_property
    def keys(self) -> dict[str, str]:
        """The metadata as KEDA reads it: trimmed, and an empty value is none."""
        return {key: value.strip() for key, value in self.metadata.items() if value.strip()}


class TriggerSettings(Spec):
    """What the core asks of a trigger type. Its fields are the metadata, less the connection parameters."""

    PARAMETERS: ClassVar[dict[str, Source]] = {}  # may be credentials, so only connectors see their values
    REQUIRED: ClassVar[tuple[str, ...]] = ()
    EVIDENCE: ClassVar[Evidence] = Evidence.DEPTH  # all that its readings can carry
    REPORTED: ClassVar[bool] = False  # its depth comes in events, and nothing reads it
    DISPATCHES: ClassVar[bool] = False  # it has a mailbox
    COMMITS_EXPIRE: ClassVar[bool] = False  # under dispatch, a quiet queue's place must be renewed
    LONG_POLLS: ClassVar[bool] = False  # a take waits for messages, so one is kept open while there is room

    @classmethod
    @cache
    def parameters_from(cls, source: Source) -> tuple[str, ...]:
        return tuple(name for name, sources in cls.PARAMETERS.items() if source in sources)

    @property
    def parameter_sources(self) -> Mapping[str, Source]:
        """For a type whose parameters depend on its metadata."""
        return self.PARAMETERS

    @property
    def queue(self) -> str:
        """Its name in statuses and events."""
        raise NotImplementedError

    @property
    def target(self) -> float:
        """Messages for each Job."""
        return 1.0

    @property
    def activation(self) -> float:
        """The trigger counts only while more messages than this wait."""
        return 0.0

    @property
    def gives_level(self) -> bool:
        """It asks for a number of Jobs to be kept unfinished, and counts no messages."""
        return self.EVIDENCE is Evidence.LEVEL

    @property
    def counts_unacked(self) -> bool:
        """KEDA's formulas add the messages that workers hold, where those are known."""
        return False

    def dispatch_faults(self, keys: Mapping[str, str]) -> Iterable[Fault]:
        """The keys of the metadata that rule out dispatch."""
        return ()

    def keeps_order(self, queue: str) -> bool:
        """The broker gives one key's messages to one worker at a time, which dispatch must keep up."""
        return False

    def default_dead_letter(self, queue: str) -> str:
        return f"{queue}.dead-letter"

    def check_dead_letter(self, name: str) -> None:
        """Raises `ValueError` if the broker can have no queue of this name."""


TriggerTypes = Mapping[str, type[TriggerSettings]]  # a type that can't be loaded raises `ProblemError`


class EnvRef(Spec):
    parameter: str
    name: str
    container_name: str = Field("", description="By default the first, whatever envSourceContainerName is.")


class AuthenticationSpec(Spec):
    """Of KEDA's TriggerAuthentication and ClusterTriggerAuthentication.

    For one parameter, the last field that has it wins, and in a field the last entry.
    """

    env: list[EnvRef] = Field(default_factory=list)
    config_map_target_ref: list[TargetRef] = Field(default_factory=list)
    secret_target_ref: list[TargetRef] = Field(default_factory=list)
    pod_identity: PodIdentity | None = None


def unserved_providers(spec: dict[str, Any]) -> list[str]:
    """The fields of a raw spec that ask for what jobtide can't give."""
    unserved = [provider for provider in UNSERVED_PROVIDERS if spec.get(provider)]
    match spec.get("podIdentity"):
        case {"provider": str(name)} if name not in ("none", *CLOUDS):
            unserved.append("podIdentity")
    return unserved


def read_authentication(spec: dict[str, Any], subject: str) -> AuthenticationSpec:
    """`subject` names the object in a `ProblemError`."""
    if unserved := unserved_providers(spec):
        fix = "put the values in a Secret, and name it in secretTargetRef"
        raise ProblemError("ProviderNotSupported", f"{subject}: spec.{unserved[0]} is not supported; {fix}")
    try:
        return AuthenticationSpec.model_validate(spec)
    except ValidationError as error:
        raise ProblemError("InvalidAuthentication", f"{subject}: {describe(error, 'spec')}") from None
