"""KEDA's TriggerAuthentication and ClusterTriggerAuthentication, which have the same spec."""

from typing import Any

from pydantic import Field, ValidationError

from jobtide.pipeline.records.problem import ProblemError
from jobtide.pipeline.specs.base import Spec, describe
from jobtide.pipeline.specs.identity import CLOUDS, PodIdentity
from jobtide.pipeline.specs.trigger import TargetRef

UNSERVED_PROVIDERS = (
    "hashiCorpVault",
    "azureKeyVault",
    "gcpSecretManager",
    "awsSecretManager",
    "boundServiceAccountToken",
    "oauth2",
    "filePath",
)


class EnvRef(Spec):
    parameter: str
    name: str
    container_name: str = Field("", description="By default the first, whatever envSourceContainerName is.")


class AuthenticationSpec(Spec):
    """For one parameter, the last field that has it wins, and in a field the last entry."""

    env: list[EnvRef] = Field([])
    config_map_target_ref: list[TargetRef] = Field([])
    secret_target_ref: list[TargetRef] = Field([])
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
