"""What ScaledJobs refer to: objects, which are read by name and kept for a while, and variables."""

import asyncio
import base64
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from http import HTTPStatus
from typing import Any, Protocol

from pydantic import ValidationError

from jobtide.connectors.kubernetes.errors import ApiError
from jobtide.connectors.kubernetes.resources import CONFIG_MAPS, SECRETS, SERVICE_ACCOUNTS, Object, Resource
from jobtide.pipeline.events import Clock
from jobtide.pipeline.records.problem import ProblemError
from jobtide.pipeline.specs.base import Spec
from jobtide.pipeline.specs.faults import faults_of, one_line
from jobtide.pipeline.specs.scaled_job import ScaledJobSpec
from jobtide.pipeline.specs.trigger import TargetRef, Text

KEPT_MIN_S = 60.0
OBJECTS_MAX = 10_000  # past this the oldest reading is dropped

_OBJECT_NAME = re.compile(r"[a-z0-9]([-.a-z0-9]{0,251}[a-z0-9])?")
_KEY = re.compile(r"[-._a-zA-Z0-9]{1,253}")

_Key = tuple[Resource, str, str]  # namespace, name
_Data = dict[str, Any]  # `data`, a custom resource's `spec`, or a ServiceAccount's annotations

# Variables that each name the one before twice would otherwise grow without bound.
LOOKUPS_MAX = 100
VALUE_LENGTH_MAX = 2**20

_ESCAPE_OR_REFERENCE = re.compile(r"\$\$|\$\(([^)]{0,253})\)")


class Cluster(Protocol):
    """The API server or, for `validate`, the objects in a file."""

    async def get(self, path: str, /) -> Object: ...

    async def urgently(self, method: str, path: str, body: Object | None, timeout_s: float) -> Object: ...


class ClusterUnavailableError(Exception):
    """The API server gave no answer, so nothing is known to be wrong with the ScaledJob."""


@dataclass(frozen=True, slots=True)
class _Reading:
    asked_at: float
    answer: asyncio.Task[_Data | ApiError] = field(repr=False)
    expiry: asyncio.TimerHandle

    def serves(self, oldest: float, now: float) -> bool:
        if not self.answer.done():
            return True
        if self.answer.cancelled() or self.answer.exception():
            return False
        answer = self.answer.result()
        return oldest < self.asked_at <= now and (not isinstance(answer, ApiError) or _is_verdict(answer))


class ReferenceCache:
    def __init__(self, client: Cluster, clock: Clock) -> None:
        self._client = client
        self._clock = clock
        self._readings: dict[_Key, _Reading] = {}

    def __len__(self) -> int:
        return len(self._readings)

    async def read(self, resource: Resource, namespace: str, name: str, max_age_s: float) -> _Data | ApiError:
        key, now = (resource, namespace, name), self._clock()
        reading = self._readings.get(key)
        if reading is None or not reading.serves(now - max_age_s, now):
            self._forget(key)
            if len(self._readings) >= OBJECTS_MAX:
                self._forget(next(iter(self._readings)))
            expiry = asyncio.get_running_loop().call_later(max(max_age_s, KEPT_MIN_S), self._forget, key)
            reading = self._readings[key] = _Reading(now, asyncio.create_task(self._fetch(*key)), expiry)
        # Others may be waiting for the same answer when this caller is cancelled.
        return await asyncio.shield(reading.answer)

    async def _fetch(self, resource: Resource, namespace: str, name: str) -> _Data | ApiError:
        try:
            found = await self._client.get(resource.path(namespace, name))
            if resource is SERVICE_ACCOUNTS:
                return found["metadata"].get("annotations") or {}
            return found.get("spec" if resource.group else "data") or {}
        except ApiError as error:
            return error

    def _forget(self, key: _Key) -> None:
        if reading := self._readings.pop(key, None):
            reading.expiry.cancel()


@dataclass(frozen=True, slots=True)
class References:
    """What one ScaledJob may read: the objects of its own namespace."""

    cache: ReferenceCache
    namespace: str
    max_age_s: float

    def subject(self, resource: Resource, name: str) -> str:
        return f"{resource.kind} {self.namespace}/{name}" if self.namespace else f"{resource.kind} {name}"

    async def content(self, resource: Resource, name: str) -> _Data | None:
        """None if the object doesn't exist, or its CRD."""
        kind = resource.kind
        if not _OBJECT_NAME.fullmatch(name):
            raise ProblemError(f"{kind}NotFound", f"{quoted(name)} is not a valid name for a {kind}")
        data = await self.cache.read(resource, self.namespace, name, self.max_age_s)
        if not isinstance(data, ApiError):
            return data
        subject = self.subject(resource, name)
        if not _is_verdict(data):
            raise ClusterUnavailableError(f"can't read {subject}: {data.message}")
        if data.status == HTTPStatus.FORBIDDEN:
            fix = f"grant it get on {resource.plural}"
            raise ProblemError(f"{kind}Forbidden", f"jobtide may not read {subject}; {fix}")
        return None

    async def parameter(
        self, name: str, secrets: Sequence[TargetRef], config_maps: Sequence[TargetRef]
    ) -> str | None:
        """As in KEDA, a Secret wins over a ConfigMap, and a later entry over an earlier."""
        for resource, refs in ((SECRETS, secrets), (CONFIG_MAPS, config_maps)):
            for ref in reversed(refs):
                if ref.parameter == name and (value := await self.value(resource, ref.name, ref.key)):
                    return value
        return None

    async def value(
        self,
        resource: Resource,
        name: str,
        key: str,
        optional: bool = False,
        *,
        key_optional: bool = False,
    ) -> str | None:
        """The entry, trimmed. None if the object is missing and `optional`, or likewise the key."""
        data = await self.content(resource, name)
        kind, subject = resource.kind, self.subject(resource, name)
        if data is None:
            if optional:
                return None
            raise ProblemError(f"{kind}NotFound", f"{subject} does not exist")
        if key not in data:
            if key_optional:
                return None
            raise ProblemError(f"{kind}KeyNotFound", f"{subject} has no key {quoted(key)}")
        try:
            return (base64.b64decode(data[key]).decode() if resource is SECRETS else data[key]).strip()
        except ValueError:
            raise ProblemError("InvalidParameter", f"key {quoted(key)} of {subject} is not text") from None


def quoted(name: str) -> str:
    """A name for a message, unless it looks like a URL or password that was put there by mistake."""
    return repr(name) if _KEY.fullmatch(name) else "<not a name>"


def _is_verdict(error: ApiError) -> bool:
    """Whether the error is about the object, rather than about the server or our login."""
    return error.status in (HTTPStatus.NOT_FOUND, HTTPStatus.FORBIDDEN)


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
    """The variables of the Job template's container, as the kubelet would work them out.

    It works backwards from the one that is asked for, so it reads only the objects that count.
    """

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
                    resource, ref.name, key, bool(ref.optional), key_optional=True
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
                    resource, ref.name, ref.key, optional, key_optional=optional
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
