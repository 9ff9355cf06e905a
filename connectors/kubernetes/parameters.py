"""A trigger's connection parameters and cloud identity, from its metadata, references and Job template."""

import asyncio
from collections.abc import Callable
from dataclasses import replace
from fnmatch import fnmatchcase
from functools import partial
from http import HTTPStatus
from pathlib import Path
from typing import NamedTuple

from jobtide.connectors.identity import Identity, IdentityRules, Parameters, Renewed
from jobtide.connectors.kubernetes.errors import ApiError
from jobtide.connectors.kubernetes.references import Cluster, Environment, ReferenceCache, References, quoted
from jobtide.connectors.kubernetes.resources import (
    CLUSTER_TRIGGER_AUTHENTICATIONS,
    SERVICE_ACCOUNTS,
    TRIGGER_AUTHENTICATIONS,
)
from jobtide.connectors.queues import declaration
from jobtide.pipeline.events import Clock
from jobtide.pipeline.records.problem import Problem, ProblemError
from jobtide.pipeline.specs.reading import Blueprint, TriggerBlueprint
from jobtide.pipeline.specs.scaled_job import ScaledJobSpec
from jobtide.pipeline.specs.trigger import (
    CLOUDS,
    AuthenticationRef,
    AuthenticationSpec,
    Cloud,
    PodIdentity,
    Source,
    read_authentication,
)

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


def service_account_of(spec: ScaledJobSpec) -> str:
    pod = spec.job_target_ref["template"]["spec"]
    return str(pod.get("serviceAccountName") or pod.get("serviceAccount") or "default")


class ParameterResolver:
    def __init__(
        self,
        client: Cluster,
        clock: Clock,
        cluster_secrets: str | None = None,
        rules: IdentityRules | None = None,
    ) -> None:
        """`cluster_secrets` is the namespace that ClusterTriggerAuthentications read, if they may."""
        self._cluster_secrets = cluster_secrets
        self._cache = ReferenceCache(client, clock)
        self._client, self._rules = client, rules or IdentityRules()

    @property
    def objects_count(self) -> int:
        """How many objects are cached."""
        return len(self._cache)

    async def resolve(
        self,
        blueprint: Blueprint,
        trigger: TriggerBlueprint,
        *,
        max_age_s: float,
        on_missing: Callable[[Problem], None] = lambda problem: None,
    ) -> Parameters:
        """The parameters that have a value, and the identity.

        Raises `ProblemError` for what the ScaledJob's owner must mend, and `ClusterUnavailableError`
        when the API server can't say. `on_missing` is told of what `authenticationRef` lacks, if that can
        be done without.
        """
        references = References(self._cache, blueprint.record.namespace, max_age_s)
        keys = trigger.trigger.keys
        secrets, config_maps = trigger.trigger.secret_target_ref, trigger.trigger.config_map_target_ref
        authentication = _Authentication(blueprint.spec, references)
        if trigger.trigger.authentication_ref and trigger.settings.parameter_sources:
            await authentication.load(trigger.trigger.authentication_ref, self._cluster_secrets)
        theirs = authentication.spec
        lists = (secrets, config_maps, theirs.secret_target_ref, theirs.config_map_target_ref, theirs.env)
        parameters, referred = {}, {ref.parameter for refs in lists for ref in refs}
        for name, sources in trigger.settings.parameter_sources.items():
            value = keys[name] if name in keys and Source.METADATA in sources else None
            if not value and name in referred and Source.REFERENCE in sources:
                inline = await references.parameter(name, secrets, config_maps)
                value = inline or await authentication.value(name)
            if not value and (variable := keys.get(f"{name}FromEnv")) and Source.ENVIRONMENT in sources:
                container = blueprint.spec.env_source_container_name
                value = await Environment(blueprint.spec, references, container).value(variable)
            if value:
                parameters[name] = value
            elif name in trigger.settings.REQUIRED:
                if missing := authentication.missing:
                    raise ProblemError(missing.reason, f"{missing.message}, so {name} is unset")
                raise ProblemError("ParameterEmpty", f"{name} is required, but its source is empty or unset")
        if authentication.missing:
            on_missing(authentication.missing)
        asked = trigger.trigger.pod_identity or authentication.spec.pod_identity
        declared = declaration(trigger.settings)
        asked = declared.identity(parameters, asked if asked and asked.provider in CLOUDS else None)
        if asked is None:
            return Parameters(parameters, None)
        if CLOUDS[asked.provider] != declared.CLOUD:
            message = f"podIdentity {asked.provider} is of no use to a trigger of type {trigger.trigger.type}"
            raise ProblemError("ProviderNotSupported", f"{message}; give it parameters from a Secret")
        return Parameters(parameters, await self._identity(asked, blueprint.spec, references))

    async def _identity(self, asked: PodIdentity, spec: ScaledJobSpec, references: References) -> Identity:
        """The Job's ServiceAccount, or by permission the controller's. No token is asked for yet."""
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


class _Authentication:
    """The parameters that a trigger has by `authenticationRef`.

    As in KEDA, an object or entry that is missing only leaves its parameter unset. It is noted, since it is
    the likely cause if the trigger then fails.
    """

    def __init__(self, spec: ScaledJobSpec, own: References) -> None:
        self.missing: Problem | None = None
        self._scaled_job, self._own = spec, own
        self._references = own
        self.spec = AuthenticationSpec()

    async def load(self, ref: AuthenticationRef, cluster_secrets: str | None) -> None:
        resource, holder = TRIGGER_AUTHENTICATIONS, self._own
        if ref.kind == CLUSTER_TRIGGER_AUTHENTICATIONS.kind:
            if not cluster_secrets:
                raise ProblemError(
                    "ClusterSecretsDisabled",
                    f"{ref.kind} {quoted(ref.name)} is read only when jobtide runs with --cluster-secrets",
                )
            resource, holder = CLUSTER_TRIGGER_AUTHENTICATIONS, replace(self._own, namespace="")
            self._references = replace(self._own, namespace=cluster_secrets)
        raw = await holder.content(resource, ref.name)
        subject = holder.subject(resource, ref.name)
        if raw is None:
            self.missing = Problem(f"{ref.kind}NotFound", f"{subject} does not exist")
        else:
            self.spec = read_authentication(raw, subject)

    async def value(self, parameter: str) -> str | None:
        secrets, config_maps = self.spec.secret_target_ref, self.spec.config_map_target_ref
        try:
            if value := await self._references.parameter(parameter, secrets, config_maps):
                return value
            for ref in reversed(self.spec.env):
                if ref.parameter == parameter:
                    return await Environment(self._scaled_job, self._own, ref.container_name).value(ref.name)
        except ProblemError as error:
            if not error.problem.reason.endswith("NotFound"):
                raise
            self.missing = self.missing or error.problem
        return None


async def _read_token(path: str) -> str:
    try:
        return (await asyncio.to_thread(Path(path).read_text)).strip()
    except OSError as error:
        raise ProblemError("TokenRequestFailed", f"the controller's token file: {error.strerror}") from None
