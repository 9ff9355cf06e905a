"""Scale-down's watches. All but the one on policies run only while there is something to do."""

import asyncio
import logging
from collections.abc import Iterator
from http import HTTPStatus
from typing import Any

from jobtide.connectors.kubernetes.client import KubernetesClient
from jobtide.connectors.kubernetes.errors import ApiError
from jobtide.connectors.kubernetes.nodes.decode.nodes import NEEDS_TENDING
from jobtide.connectors.kubernetes.nodes.kinds import CLUSTER_KINDS, NODE_KIND, POLICY_KIND, Kind
from jobtide.connectors.kubernetes.resources import NODES, Object
from jobtide.connectors.kubernetes.watch import BACKOFF_MAX_S, Watch
from jobtide.pipeline.events import Clock, Emit, Event
from jobtide.pipeline.events.nodes import (
    ClusterForgotten,
    ClusterPodChanged,
    ClusterPodDeleted,
    FactDeleted,
    FactsChanged,
    NodeChanged,
    NodeDeleted,
    PolicyChanged,
    PolicyDeleted,
    SightChanged,
)
from jobtide.pipeline.records.nodes.facts import Facts
from jobtide.pipeline.store.scale_down import LISTING

_LOOK_S = 0.1  # between two looks at the state of the watches
_LINGER_LOOKS = 50  # with nothing to do, since a cordon may still be on its way

log = logging.getLogger(__name__)


class KindReporter:
    def __init__(self, kind: Kind, emit: Emit, clock: Clock) -> None:
        self.complete = asyncio.Event()  # the first list is
        self.present = asyncio.Event()  # set while there is any record
        self.unreadable: dict[str, str] = {}  # by UID: a sentence
        self._kind, self._emit, self._clock = kind, emit, clock
        self._records: dict[str, tuple[str, Any]] = {}  # by UID: the key too

    def records(self) -> Iterator[Any]:
        return (record for _, record in self._records.values())

    def changed(self, manifest: Object) -> None:
        kind, uid = self._kind, manifest["metadata"]["uid"]
        key, before = kind.key(manifest), self._records.get(uid)
        try:
            record = kind.decode(manifest)
        except Exception as error:  # One tenant's object must not stop everyone's watch.
            if uid not in self.unreadable:
                # Only the type: the text could quote the object.
                self.unreadable[uid] = f"can't read {kind.resource.kind} {manifest['metadata']['name']}"
                log.warning("Scale-down %s: %s", self.unreadable[uid], type(error).__name__)
            return
        if record is None:
            self.deleted(uid, None)
        elif before != (key, record):
            self._records[uid] = (key, record)
            self.present.set()
            self._emit(_change(kind.table, self._clock(), key, record))
        self.unreadable.pop(uid, None)

    def deleted(self, uid: str, last: Object | None) -> None:
        self.unreadable.pop(uid, None)
        if before := self._records.pop(uid, None):
            self._emit(_deletion(self._kind.table, self._clock(), *before))
        if not self._records:
            self.present.clear()

    def listed(self) -> None:
        self.complete.set()


def _change(table: str, time: float, key: str, record: Any) -> Event:
    match table:
        case "pods":
            return ClusterPodChanged(time, record)
        case "nodes":
            return NodeChanged(time, record)
        case "policies":
            return PolicyChanged(time, record)
        case _:
            return FactsChanged(time, Facts(**{table: {key: record}}))


def _deletion(table: str, time: float, key: str, record: Any) -> Event:
    match table:
        case "pods":
            return ClusterPodDeleted(time, key, record.node)
        case "nodes":
            return NodeDeleted(time, key)
        case "policies":
            return PolicyDeleted(time, key)
        case _:
            return FactDeleted(time, table, key)


class NodeSource:
    def __init__(self, client: KubernetesClient, emit: Emit, clock: Clock) -> None:
        self._client, self._emit, self._clock = client, emit, clock
        self._policies = KindReporter(POLICY_KIND, emit, clock)
        # An installation without scale-down has no rights on policies.
        absent = (HTTPStatus.NOT_FOUND, HTTPStatus.FORBIDDEN)
        self._policy_watch = Watch(client, POLICY_KIND.resource, self._policies, empty_on=absent)

    async def run(self) -> None:
        """Ends only by cancellation, or with an exception from `emit`."""
        async with asyncio.TaskGroup() as group:
            group.create_task(self._policy_watch.run())
            await self._policies.complete.wait()
            if self._policy_watch.empty_for == HTTPStatus.FORBIDDEN:
                log.info("Scale-down is off: no right to list scaledownpolicies")
            if not self._policies.present.is_set() and await self._has_marked_nodes():
                await self._watch_cluster()
            while True:
                await self._policies.present.wait()
                await self._watch_cluster()

    async def _has_marked_nodes(self) -> bool:
        """The last policy may have been deleted while no jobtide was running."""
        # Without the right to see policies, the marks may be those of another installation's.
        while self._policy_watch.empty_for != HTTPStatus.FORBIDDEN:
            try:
                page = await self._client.get(NODES.path(), {"labelSelector": NEEDS_TENDING, "limit": 1})
                return bool(page.get("items"))
            except ApiError as error:
                if error.is_refusal:
                    break
                await asyncio.sleep(BACKOFF_MAX_S)
        return False

    async def _watch_cluster(self) -> None:
        log.info("Watching nodes and pods for scale-down")
        reporters = {kind: KindReporter(kind, self._emit, self._clock) for kind in CLUSTER_KINDS}
        watches = {kind: self._watch(kind, reporter) for kind, reporter in reporters.items()}
        nodes, blind, idle_looks = reporters[NODE_KIND], None, 0
        async with asyncio.TaskGroup() as group:
            tasks: dict[Kind, asyncio.Task[None]] = {}
            while idle_looks < _LINGER_LOOKS:
                needed = [self._policy_watch]
                for kind, watch in watches.items():
                    if kind.matters(self._policies.records(), nodes.records()):
                        needed.append(watch)
                        if kind not in tasks:
                            tasks[kind] = group.create_task(watch.run())
                if blind != (blind := _why_blind(needed, reporters)):
                    self._emit(SightChanged(self._clock(), blind))
                busy = (
                    self._policies.present.is_set()
                    or not nodes.complete.is_set()
                    or any(node.marks.need_tending for node in nodes.records())
                )
                idle_looks = 0 if busy else idle_looks + 1
                await asyncio.sleep(_LOOK_S)
            for task in tasks.values():
                task.cancel()
        self._emit(ClusterForgotten(self._clock()))
        log.info("No ScaleDownPolicy is left; no longer watching nodes")

    def _watch(self, kind: Kind, reporter: KindReporter) -> Watch:
        absent = (HTTPStatus.NOT_FOUND,) if kind.custom else ()
        return Watch(self._client, kind.resource, reporter, empty_on=absent)


def _why_blind(watches: list[Watch], reporters: dict[Kind, KindReporter]) -> str:
    """A ScaledJob that can't be read makes no Jobs. Anything else might be what keeps a node."""
    for watch in watches:
        if watch.failure:
            return watch.failure
    for kind, reporter in reporters.items():
        if reporter.unreadable and kind.table != "job_templates":
            return next(iter(reporter.unreadable.values()))
    return LISTING if any(watch.problem for watch in watches) else ""
