"""A variable of the Job template's container, as the kubelet would work it out."""

import re

from pydantic import ValidationError

from jobtide.connectors.kubernetes.references import References, quoted
from jobtide.connectors.kubernetes.resources import CONFIG_MAPS, SECRETS
from jobtide.pipeline.records.problem import ProblemError
from jobtide.pipeline.specs.base import Spec
from jobtide.pipeline.specs.faults import faults_of, one_line
from jobtide.pipeline.specs.scaled_job import ScaledJobSpec
from jobtide.pipeline.specs.trigger import Text

# Variables that each name the one before twice would otherwise grow without bound.
LOOKUPS_MAX = 100
VALUE_LENGTH_MAX = 2**20

_ESCAPE_OR_REFERENCE = re.compile(r"\$\$|\$\(([^)]{0,253})\)")


class _ObjectRef(Spec):
    name: str = ""
    key: str = ""
    optional: bool | None = None


class _FieldRef(Spec):
    field_path: str = ""


class _ValueFrom(Spec):
    secret_key_ref: _ObjectRef | None = None
    config_map_key_ref: _ObjectRef | None = None
    field_ref: _FieldRef | None = None


class _Variable(Spec):
    name: str
    value: Text = ""
    value_from: _ValueFrom | None = None


class _EnvFrom(Spec):
    prefix: Text = ""
    secret_ref: _ObjectRef | None = None
    config_map_ref: _ObjectRef | None = None


class _Container(Spec):
    name: Text = ""
    env: list[_Variable] | None = None
    env_from: list[_EnvFrom] | None = None


class Environment:
    """Works backwards from the variable that is asked for, so it reads only the objects that count."""

    def __init__(self, spec: ScaledJobSpec, references: References, container_name: str) -> None:
        """With no name, that of the first container."""
        container = _source_container(spec, container_name)
        self._container_name = container.name
        self._variables = container.env or []
        self._imports = container.env_from or []
        self._references = references
        self._lookups = 0

    async def value(self, name: str) -> str:
        """Empty if the variable is declared, but its optional source is missing."""
        value = await self._look_up(name, len(self._variables))
        if value is None and all(variable.name != name for variable in self._variables):
            container = quoted(self._container_name)
            raise ProblemError("VariableNotFound", f"container {container} has no variable {quoted(name)}")
        return (value or "").strip()

    async def _look_up(self, name: str, before: int) -> str | None:
        """The last definition wins, `env` comes after `envFrom`, and a variable sees only earlier ones."""
        self._lookups += 1
        if self._lookups > LOOKUPS_MAX:
            raise ProblemError("InvalidParameter", f"a variable needs more than {LOOKUPS_MAX} expansions")
        for index in reversed(range(before)):
            if self._variables[index].name == name and (value := await self._evaluate(index)) is not None:
                return value
        for source in reversed(self._imports):
            resource, ref = (
                (SECRETS, source.secret_ref) if source.secret_ref else (CONFIG_MAPS, source.config_map_ref)
            )
            if ref and name.startswith(source.prefix):
                key = name.removeprefix(source.prefix)
                value = await self._references.value(
                    resource, ref.name, key, object_optional=bool(ref.optional), key_optional=True
                )
                if value is not None:
                    return value
        return None

    async def _evaluate(self, index: int) -> str | None:
        variable = self._variables[index]
        source = variable.value_from
        if variable.value or source is None:
            return await self._expand(variable.value, index)
        for resource, ref in ((SECRETS, source.secret_key_ref), (CONFIG_MAPS, source.config_map_key_ref)):
            if ref:
                optional = bool(ref.optional)
                return await self._references.value(
                    resource, ref.name, ref.key, object_optional=optional, key_optional=optional
                )
        if source.field_ref and source.field_ref.field_path == "metadata.namespace":
            return self._references.namespace
        raise ProblemError(
            "VariableNotFound", f"variable {quoted(variable.name)} has a value only inside a running pod"
        )

    async def _expand(self, text: str, before: int) -> str:
        expanded, position = "", 0
        for match in _ESCAPE_OR_REFERENCE.finditer(text):
            value = "$" if match[1] is None else await self._look_up(match[1], before)
            expanded += text[position : match.start()] + (match[0] if value is None else value)
            position = match.end()
            if len(expanded) > VALUE_LENGTH_MAX:
                raise ProblemError("InvalidParameter", "a variable expands to more than 1 MiB")
        return expanded + text[position:]


def _source_container(spec: ScaledJobSpec, wanted: str) -> _Container:
    for index, raw in enumerate(spec.job_target_ref["template"]["spec"]["containers"]):
        if not wanted or (isinstance(raw, dict) and raw.get("name") == wanted):
            try:
                return _Container.model_validate(raw)
            except ValidationError as error:
                path = ("spec", "jobTargetRef", "template", "spec", "containers", index)
                raise ProblemError("InvalidSpec", one_line(faults_of(error, path))) from None
    field = "spec.envSourceContainerName" if wanted == spec.env_source_container_name else "env.containerName"
    raise ProblemError("ContainerNotFound", f"{field}: the template has no container {quoted(wanted)}")
