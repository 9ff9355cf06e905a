"""A trigger's connection parameters, from its metadata, its references and the Job template."""

from collections.abc import Callable

from jobtide.connectors.identity import Identity, IdentityRules, Parameters
from jobtide.connectors.kubernetes.authentication import Authentication
from jobtide.connectors.kubernetes.environment import Environment
from jobtide.connectors.kubernetes.identities import Identities, TokenIssuer
from jobtide.connectors.kubernetes.references import (
    ClusterUnavailableError,
    ReferenceCache,
    References,
)
from jobtide.connectors.queues import declaration
from jobtide.pipeline.events import Clock
from jobtide.pipeline.records.problem import Problem, ProblemError
from jobtide.pipeline.specs.reading import Blueprint, TriggerBlueprint
from jobtide.pipeline.specs.trigger import CLOUDS, PodIdentity, Source

__all__ = ["ClusterUnavailableError", "ParameterResolver"]


class ParameterResolver:
    def __init__(
        self, client: TokenIssuer, clock: Clock, cluster_secrets: str = "", rules: IdentityRules | None = None
    ) -> None:
        """`cluster_secrets` is the namespace that ClusterTriggerAuthentications read, if they may."""
        self._cluster_secrets = cluster_secrets
        self._cache = ReferenceCache(client, clock)
        self._identities = Identities(client, rules or IdentityRules())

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
        authentication = Authentication(blueprint.spec, references)
        if trigger.trigger.authentication_ref and trigger.settings.parameter_sources:
            await authentication.load(trigger.trigger.authentication_ref, self._cluster_secrets)
        parameters = {}
        for name, sources in trigger.settings.parameter_sources.items():
            value = keys.get(name) if Source.METADATA in sources else None
            if not value and Source.REFERENCE in sources:
                value = await references.parameter(name, secrets, config_maps) or await authentication.value(
                    name
                )
            if not value and Source.ENVIRONMENT in sources and (variable := keys.get(f"{name}FromEnv")):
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
        asked = trigger.trigger.pod_identity or authentication.pod_identity
        return Parameters(parameters, await self._identity(asked, parameters, blueprint, trigger, references))

    async def _identity(
        self,
        asked: PodIdentity | None,
        parameters: dict[str, str],
        blueprint: Blueprint,
        trigger: TriggerBlueprint,
        references: References,
    ) -> Identity | None:
        declared = declaration(trigger.settings)
        asked = declared.identity(parameters, asked if asked and asked.provider in CLOUDS else None)
        if asked is None:
            return None
        if CLOUDS[asked.provider] != declared.CLOUD:
            message = f"podIdentity {asked.provider} is of no use to a trigger of type {trigger.trigger.type}"
            raise ProblemError("ProviderNotSupported", f"{message}; give it parameters from a Secret")
        return await self._identities.find(asked, blueprint.spec, references)
