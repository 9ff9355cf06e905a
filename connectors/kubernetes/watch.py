"""List, then watch, for ever: one kind of object, in one namespace or in all."""

import asyncio
import logging
import random
import time
from collections.abc import Callable
from dataclasses import replace
from http import HTTPStatus
from typing import Protocol

from jobtide.connectors.kubernetes.client import KubernetesClient
from jobtide.connectors.kubernetes.errors import NO_REPLY, ApiError
from jobtide.connectors.kubernetes.parsing import UNREADABLE, parse_object, split_lines
from jobtide.connectors.kubernetes.resources import Object, Resource
from jobtide.pipeline.specs.groups import GROUP

WATCH_SECONDS = (60, 90)  # spread out, so that the watches don't all reconnect together
SILENCE_MARGIN_S = 10.0
BACKOFF_FIRST_S = 0.1
BACKOFF_MAX_S = 5.0
CATCH_UP_LOOK_S = 0.02
SLICE_S = 0.002  # how long a run of objects may hold the event loop

# After these the version to resume from is worthless: the CRD was removed, the version has expired, or
# it is ahead of a server that was restored from a backup.
_START_OVER = (HTTPStatus.NOT_FOUND, HTTPStatus.GONE, HTTPStatus.GATEWAY_TIMEOUT)

log = logging.getLogger(__name__)

_Key = tuple[str, str]  # namespace, name


class Observer(Protocol):
    def changed(self, manifest: Object) -> None:
        """The object exists. After a new list this is said again of each, changed or not."""

    def deleted(self, uid: str, last: Object | None) -> None:
        """`last` is its final state, or None if the deletion itself was missed."""

    def listed(self) -> None:
        """The first list is complete."""


class Watch:
    def __init__(
        self,
        client: KubernetesClient,
        resource: Resource,
        observer: Observer,
        *,
        namespace: str = "",
        selector: str = "",
        empty_on: tuple[int, ...] = (),
        missed: bool = False,
    ) -> None:
        """A status in `empty_on` is no failure, but means that there are no such objects for now.

        With `missed`, that is worth a warning.
        """
        self.resource = resource
        self.on_gap: Callable[[bool], None] = lambda in_gap: None  # whether changes go unseen
        self.empty_for: int | None = None  # the status in `empty_on` that holds now
        self.failure: str | None = None
        self._empty_on, self._missed = empty_on, missed
        self._client = client
        self._observer = observer
        self._namespace, self._path = namespace, resource.path(namespace)
        self._query = {"labelSelector": selector} if selector else {}
        self._subject = f"{resource.plural} in {namespace}" if namespace else resource.plural
        self._uids: dict[_Key, str] = {}
        self._version = ""
        self._listed = self._in_gap = False
        self._cause: tuple[int, str] | None = None
        self._slice_ends = 0.0

    @property
    def problem(self) -> str | None:
        """Why the observer's picture isn't whole and current."""
        is_whole = self._listed and (self._version or self.empty_for)
        return self.failure or (None if is_whole else f"still listing {self._subject}")

    async def run(self) -> None:
        """Ends only by cancellation, or with an exception from the observer."""
        backoff_s = 0.0
        while True:
            started, retry_after_s, resumed = time.monotonic(), 0.0, bool(self._version)
            try:
                if not self._version:
                    await self._list()
                await self._follow()
            except ApiError as error:
                retry_after_s = error.retry_after_s
                if error.status in _START_OVER or error.reason == UNREADABLE:
                    self._version = ""
                    if resumed:  # often the first answer after an outage, whose pauses are then over
                        backoff_s = 0.0
                if error.status in self._empty_on:
                    if self._missed and self.empty_for is None:
                        kind = f"{self.resource.plural}.{self.resource.group}"
                        log.warning("The CRD %s is not installed; going on without it", kind)
                    self.empty_for, self.failure, self._cause = error.status, None, None
                    await self._end_list(list(self._uids), "")
                elif error.status != HTTPStatus.GONE:
                    self._note_failure(error)
            # Going by duration also slows a server that ends each watch at once, without an error.
            lasted = time.monotonic() - started > BACKOFF_MAX_S
            backoff_s = 0.0 if lasted else min(max(2 * backoff_s, BACKOFF_FIRST_S), BACKOFF_MAX_S)
            self._note_gap(bool(backoff_s or self.problem))
            await asyncio.sleep(max(retry_after_s, backoff_s * random.uniform(0.5, 1.0)))

    async def catch_up(self, fields: str = "") -> None:
        """Returns once the observer knows what the server now has of the objects with these fields."""
        if self.empty_for:
            return
        newest = 0
        async for page in self._client.pages(self._path, {**self._query, "fieldSelector": fields}):
            for manifest in page.get("items") or ():
                newest = max(newest, int(manifest["metadata"]["resourceVersion"]))
        # Polled, since it is too rare to cost each event a signal. The CRD may go meanwhile.
        while not self.empty_for and int(self._version or 0) < newest:  # noqa: ASYNC110
            await asyncio.sleep(CATCH_UP_LOOK_S)

    async def _list(self) -> None:
        vanished = dict(self._uids)
        self._path = (await served(self._client, self.resource)).path(self._namespace)
        async for page in self._client.pages(self._path, self._query):
            metadata = _metadata(page, "resourceVersion")
            for manifest in page.get("items") or ():
                vanished.pop(self._put(manifest), None)
                await self._share_loop()
        self.empty_for = None
        await self._end_list(list(vanished), metadata["resourceVersion"])

    async def _end_list(self, vanished: list[_Key], version: str) -> None:
        for key in vanished:
            self._observer.deleted(self._uids.pop(key), None)
            await self._share_loop()
        self._version = version
        if not self._listed:
            self._listed = True
            self._observer.listed()

    async def _follow(self) -> None:
        seconds = random.randint(*WATCH_SECONDS)
        query: dict[str, str | int] = {
            **self._query,
            "watch": "true",
            "allowWatchBookmarks": "true",
            "resourceVersion": self._version,
            "timeoutSeconds": seconds,
        }
        async with self._client.stream(self._path, query, silence_s=seconds + SILENCE_MARGIN_S) as chunks:
            if self.failure:
                log.info("Watching %s again", self._subject)
            self.failure = self._cause = None
            self._note_gap(False)
            async for line in split_lines(chunks):
                self._apply(parse_object(line))
                await self._share_loop()

    def _apply(self, event: Object) -> None:
        kind, manifest = event.get("type"), event.get("object") or {}
        if kind == "ERROR":
            raise ApiError(manifest.get("code", 500), manifest.get("reason", ""), manifest.get("message", ""))
        version = _metadata(manifest, "resourceVersion")["resourceVersion"]
        if kind == "DELETED":
            del self._uids[self._identify(manifest)]
            self._observer.deleted(manifest["metadata"]["uid"], manifest)
        elif kind != "BOOKMARK":
            self._put(manifest)
        self._version = version

    def _put(self, manifest: Object) -> _Key:
        key = self._identify(manifest)
        self._observer.changed(manifest)
        return key

    def _identify(self, manifest: Object) -> _Key:
        """Note whose name this is now. A namesake from before must have been deleted unseen."""
        metadata = _metadata(manifest, "uid")
        key = (metadata.get("namespace", ""), metadata["name"])
        uid: str = metadata["uid"]
        before = self._uids.get(key, uid)
        self._uids[key] = uid
        if before != uid:
            self._observer.deleted(before, None)
        return key

    async def _share_loop(self) -> None:
        if time.monotonic() > self._slice_ends:
            await asyncio.sleep(0)
            self._slice_ends = time.monotonic() + SLICE_S

    def _note_gap(self, in_gap: bool) -> None:
        if in_gap != self._in_gap:
            self._in_gap = in_gap
            self.on_gap(in_gap)

    def _note_failure(self, error: ApiError) -> None:
        self.failure = f"can't watch {self._subject}: {self._explain(error)}"
        if self._cause != (error.status, error.reason):
            self._cause = (error.status, error.reason)
            log.warning("%s (retrying)", self.failure)

    def _explain(self, error: ApiError) -> str:
        match error.status:
            case HTTPStatus.NOT_FOUND if self.resource.group == GROUP:
                return "the CRD is not installed; run: jobtide crds | kubectl apply -f -"
            case HTTPStatus.FORBIDDEN:
                return f"{error.message}; grant list and watch on {self.resource.plural}"
            case HTTPStatus.UNAUTHORIZED:
                return "the API server rejects the credentials; renew them"
            case _:
                return error.message


async def served(client: KubernetesClient, resource: Resource) -> Resource:
    """In the newest of its versions that the server has. Raises a 404 if it has a choice, and none."""
    versions = (resource.version, *resource.older)
    for version in versions if resource.older else ():
        try:
            await client.get((found := replace(resource, version=version)).path(), {"limit": 1})
            return found
        except ApiError as error:
            if error.status != HTTPStatus.NOT_FOUND or version == versions[-1]:
                raise
    return resource


def _metadata(manifest: Object, needed: str) -> Object:
    metadata = manifest.get("metadata")
    if not isinstance(metadata, dict) or not metadata.get(needed):
        raise ApiError(NO_REPLY, UNREADABLE, f"the API server's reply has no metadata.{needed}")
    return metadata
