"""The identity that `podIdentity` asks for: the Job's ServiceAccount, or by permission the controller's."""

import asyncio
from fnmatch import fnmatchcase
from functools import partial
from http import HTTPStatus
from pathlib import Path
from typing import NamedTuple, Protocol

from jobtide.connectors.identity import Identity, IdentityRules, Renewed
from jobtide.connectors.kubernetes.errors import ApiError
from jobtide.connectors.kubernetes.references import ObjectReader, References
from jobtide.connectors.kubernetes.resources import SERVICE_ACCOUNTS, Object
from jobtide.pipeline.records.problem import ProblemError
from jobtide.pipeline.specs.scaled_job import ScaledJobSpec
from jobtide.pipeline.specs.trigger import CLOUDS, Cloud, PodIdentity

TOKEN_LIFE_S = 600  # the least that the API server grants
_TIMEOUT_S = 3.0


class Convention(NamedTuple):
    """What each cloud's webhook reads from a ServiceAccount, and puts in a pod's environment."""

    audience: str
    role_annotation: str
    role_variable: str
    token_variable: str


CONVENTIONS: dict[Cloud, Convention] = {
    "aws": Convention(
        "sts.amazonaws.com", "eks.amazonaws.com/role-arn", "AWS_ROLE_ARN", "AWS_WEB_IDENTITY_TOKEN_FILE"
    ),
    "azure": Convention(
        "api://AzureADTokenExchange",
        "azure.workload.identity/client-id",
        "AZURE_CLIENT_ID",
        "AZURE_FEDERATED_TOKEN_FILE",
    ),
}
_TENANT_ANNOTATION = "azure.workload.identity/tenant-id"


class TokenIssuer(ObjectReader, Protocol):
    async def urgently(self, method: str, path: str, body: Object | None, timeout_s: float) -> Object: ...


def service_account_of(spec: ScaledJobSpec) -> str:
    pod = spec.job_target_ref["template"]["spec"]
    return str(pod.get("serviceAccountName") or pod.get("serviceAccount") or "default")


class Identities:
    def __init__(self, client: TokenIssuer, rules: IdentityRules) -> None:
        self._client, self._rules = client, rules

    async def find(self, asked: PodIdentity, spec: ScaledJobSpec, references: References) -> Identity:
        """No token is asked for until one is needed."""
        cloud, rules = CLOUDS[asked.provider], self._rules
        convention = CONVENTIONS[cloud]
        service_url = rules.aws_sts_url if cloud == "aws" else rules.azure_authority_url
        if asked.identity_owner == "keda":
            path = self._controllers_token_file(convention, references.namespace)
            role = rules.environment[convention.role_variable]
            tenant = rules.environment.get("AZURE_TENANT_ID", rules.azure_tenant_id)
            return Identity(asked, "the controller", role, tenant, service_url, partial(_read_token, path))
        name = service_account_of(spec)
        subject = references.subject(SERVICE_ACCOUNTS, name)
        annotations = await references.content(SERVICE_ACCOUNTS, name)
        if annotations is None:
            raise ProblemError("ServiceAccountNotFound", f"{subject} does not exist")
        role = str(annotations.get(convention.role_annotation, "")).strip()
        if not (role or (asked.role_arn if cloud == "aws" else asked.identity_id)):
            fix = f"annotate it with {convention.role_annotation}, or run the Job as one that is"
            raise ProblemError("IdentityMissing", f"{subject} has no cloud identity; {fix}")
        tenant = str(annotations.get(_TENANT_ANNOTATION, rules.azure_tenant_id)).strip()
        path = f"{SERVICE_ACCOUNTS.path(references.namespace, name)}/token"
        token = Renewed(partial(self._request_token, path, subject, convention.audience))
        return Identity(asked, subject, role, tenant, service_url, token.get)

    def _controllers_token_file(self, convention: Convention, namespace: str) -> str:
        if not any(fnmatchcase(namespace, each) for each in self._rules.controller_namespaces):
            raise ProblemError(
                "ControllerIdentityDisabled",
                "identityOwner asks for the controller's identity, which needs jobtide run"
                f" --controller-identity {namespace}; or use podIdentity with the Job's ServiceAccount",
            )
        for variable in (convention.role_variable, convention.token_variable):
            if not self._rules.environment.get(variable):
                fix = f"annotate its ServiceAccount with {convention.role_annotation}, and restart it"
                raise ProblemError("IdentityMissing", f"the controller has no {variable}; {fix}")
        return self._rules.environment[convention.token_variable]

    async def _request_token(self, path: str, subject: str, audience: str) -> tuple[str, float]:
        request = {"spec": {"audiences": [audience], "expirationSeconds": TOKEN_LIFE_S}}
        try:
            # It stores nothing, so a dry run and a standby may ask too.
            reply = await self._client.urgently("POST", path, request, _TIMEOUT_S)
        except ApiError as error:
            fix = "grant it create on serviceaccounts/token (the chart's podIdentity.enabled)"
            cause = fix if error.status == HTTPStatus.FORBIDDEN else error.message
            raise ProblemError("TokenRequestFailed", f"jobtide got no token for {subject}: {cause}") from None
        return reply["status"]["token"], TOKEN_LIFE_S


async def _read_token(path: str) -> str:
    try:
        return (await asyncio.to_thread(Path(path).read_text)).strip()
    except OSError as error:
        raise ProblemError("TokenRequestFailed", f"the controller's token file: {error.strerror}") from None
