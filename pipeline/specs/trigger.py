"""A trigger, as far as all types are alike."""

from enum import Flag, auto
from typing import Annotated, ClassVar, Literal

from pydantic import BeforeValidator, Field, WithJsonSchema

from jobtide.pipeline.specs.base import Spec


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
    secret_target_ref: list[TargetRef] = Field([], description="Parameters read from Secrets.")
    config_map_target_ref: list[TargetRef] = Field([], description="Parameters read from ConfigMaps.")
    authentication_ref: AuthenticationRef | None = Field(
        None, description="One of KEDA's authentication objects, for parameters that aren't given inline."
    )

    @property
    def references(self) -> dict[str, list[TargetRef]]:
        return {"secretTargetRef": self.secret_target_ref, "configMapTargetRef": self.config_map_target_ref}

    @property
    def keys(self) -> dict[str, str]:
        """The metadata as KEDA reads it: trimmed, and an empty value is none."""
        return {key: value.strip() for key, value in self.metadata.items() if value.strip()}


class TriggerSettings(Spec):
    """One trigger type's metadata, less the connection parameters, which only connectors see."""

    PARAMETERS: ClassVar[dict[str, Source]] = {}
    REQUIRED: ClassVar[tuple[str, ...]] = ()
    REPORTED: ClassVar[bool] = False  # no connector reads it

    @classmethod
    def parameters_from(cls, source: Source) -> list[str]:
        return [name for name, sources in cls.PARAMETERS.items() if source in sources]

    @property
    def queue(self) -> str:
        raise NotImplementedError

    @property
    def target(self) -> float:
        """Messages for each Job."""
        raise NotImplementedError

    @property
    def activation(self) -> float:
        """The trigger counts only while more messages than this wait."""
        return 0.0

    @property
    def gives_level(self) -> bool:
        """It asks for a number of Jobs to be kept unfinished, and counts no messages."""
        return False

    @property
    def counts_unacked(self) -> bool:
        """KEDA's formulas add the messages that workers hold, where those are known."""
        return False
