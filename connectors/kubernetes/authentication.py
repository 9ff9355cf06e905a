"""The parameters that a trigger has by `authenticationRef`.

As in KEDA, an object or entry that is missing only leaves its parameter unset. It is noted, since it is
the likely cause if the trigger then fails.
"""

from dataclasses import replace

from jobtide.connectors.kubernetes.environment import Environment
from jobtide.connectors.kubernetes.references import References, quoted
from jobtide.connectors.kubernetes.resources import CLUSTER_TRIGGER_AUTHENTICATIONS, TRIGGER_AUTHENTICATIONS
from jobtide.pipeline.records.problem import Problem, ProblemError
from jobtide.pipeline.specs.scaled_job import ScaledJobSpec
from jobtide.pipeline.specs.trigger import (
    AuthenticationRef,
    AuthenticationSpec,
    PodIdentity,
    read_authentication,
)


class Authentication:
    def __init__(self, spec: ScaledJobSpec, own: References) -> None:
        self.missing: Problem | None = None
        self._scaled_job, self._own = spec, own
        self._references = own
        self._spec = AuthenticationSpec()

    @property
    def pod_identity(self) -> PodIdentity | None:
        return self._spec.pod_identity

    async def load(self, ref: AuthenticationRef, cluster_secrets: str) -> None:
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
            self._spec = read_authentication(raw, subject)

    async def value(self, parameter: str) -> str | None:
        spec = self._spec
        try:
            if value := await self._references.parameter(
                parameter, spec.secret_target_ref, spec.config_map_target_ref
            ):
                return value
            for ref in reversed(spec.env):
                if ref.parameter == parameter:
                    return await Environment(self._scaled_job, self._own, ref.container_name).value(ref.name)
        except ProblemError as error:
            if not error.problem.reason.endswith("NotFound"):
                raise
            self.missing = self.missing or error.problem
        return None
