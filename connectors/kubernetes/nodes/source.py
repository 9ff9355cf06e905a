"""Scale-down's watches. All but the one on policies run only while there is something to do."""

import asyncio
import logging
from http import HTTPStatus

from jobtide.connectors.kubernetes.client import KubernetesClient
from jobtide.connectors.kubernetes.errors import ApiError
from jobtide.connectors.kubernetes.nodes.kinds import (
    CLUSTER_KINDS,
    NODE_KIND,
    POLICY_KIND,
    Kind,
    KindReporter,
)
from jobtide.connectors.kubernetes.nodes.marks import NEEDS_TENDING
from jobtide.connectors.kubernetes.resources import NODES
from jobtide.connectors.kubernetes.watch import BACKOFF_MAX_S, Watch
from jobtide.pipeline.events import Clock, Emit
from jobtide.pipeline.events.nodes import ClusterForgotten, SightChanged
from jobtide.pipeline.store.scale_down import LISTING

_LOOK_S = 0.1  # between two looks at the state of the watches
_LINGER_LOOKS = 50  # with nothing to do, since a cordon may still be on its way

log = logging.getLogger(__name__)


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
