"""Leader election on a Lease.

Nobody trusts another's clock. A standby takes the Lease once it has seen it unchanged for its whole duration.
The leader counts its term from before each renewal is sent, and the term is the shorter of the two, so it has
stopped writing before anybody else can begin.
"""

import asyncio
import logging
import secrets
import socket
import time
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime
from http import HTTPStatus

from jobtide.connectors.kubernetes.client import KubernetesClient
from jobtide.connectors.kubernetes.errors import ApiError, ignoring
from jobtide.connectors.kubernetes.resources import LEASES, Object

log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class Timing:
    lease_s: int = 13
    term_s: float = 10.0
    renew_s: float = 2.0
    look_s: float = 0.5  # between a standby's looks, and after a failed renewal
    request_s: float = 3.0  # so that one hung request doesn't use up the term


class LeaseLostError(Exception):
    pass


class Lease:
    def __init__(
        self, client: KubernetesClient, namespace: str, name: str, timing: Timing | None = None
    ) -> None:
        self.title = f"the Lease {namespace}/{name}"
        self.identity = f"{socket.gethostname()}_{secrets.token_hex(4)}"
        self.problem: str | None = f"still reading {self.title}"
        self._client, self._namespace, self._name = client, namespace, name
        self._timing = timing or Timing()
        self._seen: Object = {}  # empty while there is none
        self._term_ends = float("-inf")
        self._has_claimed = False

    def check(self) -> None:
        """Raises unless this process may write now."""
        if time.monotonic() >= self._term_ends:
            cause = self.problem or f"it wasn't renewed for {self._timing.term_s:g} s"
            raise LeaseLostError(f"lost {self.title}: {cause}")

    async def acquire(self, is_fit: Callable[[], bool]) -> None:
        """Returns as the leader. A process that isn't fit to lead only looks on."""
        free_at, spec, leader = 0.0, None, ""
        while True:
            try:
                await self._read()
                if self._seen and self._seen["spec"] != spec:
                    # A Lease that has been deleted changes nothing: its holder doesn't know yet.
                    spec = self._seen["spec"]
                    held_s = spec.get("leaseDurationSeconds", self._timing.lease_s) if self._is_others else 0
                    free_at = time.monotonic() + held_s
                if self._is_others and leader != (leader := self._holder):
                    log.info("Standing by: %s holds %s", leader, self.title)
                if time.monotonic() >= free_at and is_fit():
                    await self._claim()
                    log.info("Leading: %s holds %s", self.identity, self.title)
                    return
                self.problem = None
            except ApiError as error:
                self._note(error)
            await asyncio.sleep(self._timing.look_s)

    async def keep(self) -> None:
        """Ends only by cancellation, or with `LeaseLostError`."""
        pause_s = self._timing.renew_s
        while True:
            await asyncio.sleep(pause_s)
            self.check()
            try:
                await self._renew()
                pause_s = self._timing.renew_s
            except ApiError as error:
                self._note(error)
                pause_s = self._timing.look_s

    async def release(self) -> None:
        """Ends the term, and lets a standby begin at once."""
        if not self._has_claimed:
            return
        self._term_ends = float("-inf")
        try:
            await self._read()  # a claim may have been cut short
            if self._holder == self.identity:
                await self._write({"holderIdentity": ""})
                log.info("Released %s", self.title)
        except ApiError as error:
            log.warning("Can't release %s, so a standby waits for its end: %s", self.title, error.message)

    @property
    def _holder(self) -> str:
        return str(self._seen.get("spec", {}).get("holderIdentity", ""))

    @property
    def _is_others(self) -> bool:
        return self._holder not in ("", self.identity)

    async def _renew(self) -> None:
        with ignoring(HTTPStatus.CONFLICT, HTTPStatus.NOT_FOUND):
            await self._claim()
            return
        await self._read()  # It may be our own write, whose reply was lost, or a new label.
        if self._seen and self._holder != self.identity:
            self._term_ends, self.problem = float("-inf"), f"{self._holder or 'nobody'} holds it now"
        self.check()
        await self._claim()

    async def _claim(self) -> None:
        began, self._has_claimed = time.monotonic(), True
        now = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
        spec = {
            "holderIdentity": self.identity,
            "leaseDurationSeconds": self._timing.lease_s,
            "renewTime": now,
        }
        if self._holder != self.identity:
            transitions = self._seen["spec"].get("leaseTransitions", 0) + 1 if self._seen else 0
            spec |= {"acquireTime": now, "leaseTransitions": transitions}
        await self._write(spec)
        self._term_ends, self.problem = began + self._timing.term_s, None

    async def _read(self) -> None:
        path, found = LEASES.path(self._namespace, self._name), {}
        with ignoring(HTTPStatus.NOT_FOUND):
            found = await self._client.urgently("GET", path, None, self._timing.request_s)
        self._seen = found

    async def _write(self, spec: Object) -> None:
        """Fails if the Lease has changed since it was seen."""
        new = {"name": self._name, "labels": {"app.kubernetes.io/name": "jobtide"}}
        lease = {"metadata": self._seen.get("metadata", new), "spec": self._seen.get("spec", {}) | spec}
        method, name = ("PUT", self._name) if self._seen else ("POST", "")
        self._seen = await self._client.urgently(
            method, LEASES.path(self._namespace, name), lease, self._timing.request_s
        )

    def _note(self, error: ApiError) -> None:
        if error.status == HTTPStatus.CONFLICT:
            return  # another standby was quicker
        problem = error.message
        if error.status == HTTPStatus.FORBIDDEN:
            problem += "; grant get, create and update on leases"
        if problem != self.problem:
            log.warning("Can't use %s: %s (retrying)", self.title, problem)
        self.problem = problem
