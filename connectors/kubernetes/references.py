"""The objects that ScaledJobs refer to, read by name and kept for a while."""

import asyncio
import base64
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from http import HTTPStatus
from typing import Any, Protocol

from jobtide.connectors.kubernetes.errors import ApiError
from jobtide.connectors.kubernetes.resources import CONFIG_MAPS, SECRETS, SERVICE_ACCOUNTS, Object, Resource
from jobtide.pipeline.events import Clock
from jobtide.pipeline.records.problem import ProblemError
from jobtide.pipeline.specs.trigger import TargetRef

KEPT_MIN_S = 60.0
OBJECTS_MAX = 10_000  # past this the oldest reading is dropped

_OBJECT_NAME = re.compile(r"[a-z0-9]([-.a-z0-9]{0,251}[a-z0-9])?")
_KEY = re.compile(r"[-._a-zA-Z0-9]{1,253}")

_Key = tuple[Resource, str, str]  # namespace, name
_Data = dict[str, Any]  # `data`, a custom resource's `spec`, or a ServiceAccount's annotations


class ObjectReader(Protocol):
    """The API server or, for `validate`, the objects in a file."""

    async def get(self, path: str, /) -> Object: ...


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
    def __init__(self, client: ObjectReader, clock: Clock) -> None:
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
                if ref.parameter == name and (
                    value := await self.value(
                        resource, ref.name, ref.key, object_optional=False, key_optional=False
                    )
                ):
                    return value
        return None

    async def value(
        self, resource: Resource, name: str, key: str, *, object_optional: bool, key_optional: bool
    ) -> str | None:
        """The entry, trimmed. None if something optional is missing."""
        data = await self.content(resource, name)
        kind, subject = resource.kind, self.subject(resource, name)
        if data is None:
            if object_optional:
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
