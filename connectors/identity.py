"""Whom a trigger logs in to a cloud as. A tenant chooses neither a token's audience nor where it goes."""

import asyncio
import math
import time
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from typing import Generic, TypeVar

from jobtide.pipeline.records.problem import ProblemError
from jobtide.pipeline.specs.trigger import PodIdentity

T = TypeVar("T")

_RETRY_S = 10.0  # between attempts to renew what still works
_MARGIN = 0.9  # of a lifetime, past which nothing is relied on


@dataclass(frozen=True, slots=True)
class IdentityRules:
    """The administrator's."""

    controller_namespaces: tuple[str, ...] = ()  # whose ScaledJobs may act as the controller; may hold `*`
    aws_sts_url: str = ""
    azure_authority_url: str = ""
    azure_tenant_id: str = ""
    environment: Mapping[str, str] = field(default_factory=dict, repr=False)  # names the controller's role


@dataclass(frozen=True, slots=True)
class Identity:
    """Triggers with equal identities can share credentials."""

    asked: PodIdentity
    subject: str  # in words: a ServiceAccount with its namespace, or the controller
    role: str  # the subject's own, if it has one: an ARN, or a client id
    tenant: str  # Azure's
    service_url: str  # where the token is exchanged, if not at the cloud's own service
    token: Callable[[], Awaitable[str]] = field(compare=False, repr=False)  # the subject's, for that service

    @property
    def is_controllers(self) -> bool:
        """Then no bearer token may go to a host that the tenant could own."""
        return self.asked.identity_owner == "keda"


class Parameters(dict[str, str]):
    """A trigger's resolved parameters, and its identity if it has one."""

    def __init__(self, values: Mapping[str, str], identity: Identity | None) -> None:
        super().__init__(values)
        self.identity = identity

    def __eq__(self, other: object) -> bool:
        return isinstance(other, dict) and super().__eq__(other) and self.identity == identity_of(other)

    def __ne__(self, other: object) -> bool:
        return not self == other


def identity_of(parameters: Mapping[str, str]) -> Identity | None:
    return parameters.identity if isinstance(parameters, Parameters) else None


class Renewed(Generic[T]):
    """A credential that is fetched again at half its life, and outlasts a short outage of its source."""

    _value: T

    def __init__(self, fetch: Callable[[], Awaitable[tuple[T, float]]]) -> None:
        """`fetch` also gives the lifetime in seconds."""
        self._fetch = fetch
        self._renew_at = self._good_until = -math.inf
        self._lock = asyncio.Lock()

    async def get(self) -> T:
        if time.monotonic() < (self._good_until if self._lock.locked() else self._renew_at):
            return self._value
        async with self._lock:
            if (now := time.monotonic()) >= self._renew_at:
                self._renew_at = min(now + _RETRY_S, self._good_until)
                try:
                    self._value, lifetime_s = await self._fetch()
                    self._renew_at, self._good_until = now + lifetime_s / 2, now + lifetime_s * _MARGIN
                except ProblemError:
                    if now >= self._good_until:
                        raise
        return self._value

    def forget(self) -> None:
        """After a refusal."""
        self._renew_at = self._good_until = -math.inf
