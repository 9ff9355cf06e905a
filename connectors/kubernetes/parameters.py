"""A trigger's connection parameters, from its metadata, its references and the Job template."""

from connectors.kubernetes.client import KubernetesClient
from connectors.kubernetes.environment import Environment
from connectors.kubernetes.references import ClusterUnavailableError, ReferenceCache, References
from connectors.kubernetes.resources import CONFIG_MAPS, SECRETS
from pipeline.events import Clock
from pipeline.records.problem import ProblemError
from pipeline.specs.reading import Blueprint, TriggerBlueprint
from pipeline.specs.trigger import Source, Trigger

__all__ = ["ClusterUnavailableError", "ParameterResolver"]


class ParameterResolver:
    def __init__(self, client: KubernetesClient, clock: Clock) -> None:
        self._cache = ReferenceCache(client, clock)

    @property
    def objects_count(self) -> int:
        """How many Secrets and ConfigMaps are cached."""
        return len(self._cache)

    async def resolve(
        self, blueprint: Blueprint, trigger: TriggerBlueprint, *, max_age_s: float
    ) -> dict[str, str]:
        """The parameters that have a value.

        Raises `ProblemError` for what the ScaledJob's owner must mend, and `ClusterUnavailableError`
        when the API server can't say.
        """
        references = References(self._cache, blueprint.record.namespace, max_age_s)
        keys = trigger.trigger.keys
        parameters = {}
        for name, sources in trigger.settings.PARAMETERS.items():
            value = keys.get(name) if Source.METADATA in sources else None
            if not value and Source.REFERENCE in sources:
                value = await _referenced(name, trigger.trigger, references)
            if not value and Source.ENVIRONMENT in sources and (variable := keys.get(f"{name}FromEnv")):
                value = await Environment(blueprint.spec, references).value(variable)
            if value:
                parameters[name] = value
            elif name in trigger.settings.REQUIRED:
                raise ProblemError("ParameterEmpty", f"{name} is required, but its source is empty or unset")
        return parameters


async def _referenced(parameter: str, trigger: Trigger, references: References) -> str | None:
    for resource, refs in (
        (SECRETS, trigger.secret_target_ref),
        (CONFIG_MAPS, trigger.config_map_target_ref),
    ):
        for ref in reversed(refs):  # As in KEDA, a later entry wins.
            if ref.parameter == parameter and (
                value := await references.value(
                    resource, ref.name, ref.key, object_optional=False, key_optional=False
                )
            ):
                return value
    return None
