"""The cluster's ScaledJobs, Jobs and pods, as events."""

import asyncio
import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from http import HTTPStatus
from typing import Generic, TypeVar, get_args

from jobtide.connectors.kubernetes.client import KubernetesClient
from jobtide.connectors.kubernetes.decode import decode_job, decode_keda_job, decode_pod
from jobtide.connectors.kubernetes.errors import ApiError
from jobtide.connectors.kubernetes.keda import KedaJobs, read_kedas
from jobtide.connectors.kubernetes.manifests import Catalog
from jobtide.connectors.kubernetes.ownership import Ownership
from jobtide.connectors.kubernetes.resources import (
    JOBS,
    KEDA_LABEL,
    KEDA_SCALED_JOBS,
    PODS,
    SCALED_JOB_LABEL,
    SCALED_JOBS,
    Object,
    Resource,
)
from jobtide.connectors.kubernetes.watch import Observer, Watch
from jobtide.connectors.trigger_types import read_scaled_job
from jobtide.pipeline.events import Clock, Emit, Event
from jobtide.pipeline.events.cluster import (
    JobChanged,
    JobDeleted,
    Kind,
    Listed,
    PodChanged,
    PodDeleted,
    PodWatchChanged,
    ScaledJobChanged,
    ScaledJobDeleted,
)
from jobtide.pipeline.records.nodes.selectors import Selector
from jobtide.pipeline.records.problem import Problem
from jobtide.pipeline.records.scaled_job import KedaRole, ScaledJobRecord
from jobtide.pipeline.records.workload import JobRecord, PodRecord
from jobtide.pipeline.specs.groups import is_kedas
from jobtide.pipeline.specs.reading import Blueprint

log = logging.getLogger(__name__)

_NOT_HISTORY = {JOBS: "status.successful=0", PODS: "status.phase!=Succeeded"}

Record = TypeVar("Record", JobRecord, PodRecord)
_Read = Callable[[Object], tuple[ScaledJobRecord, Blueprint | None]]


class ClusterSource:
    def __init__(
        self,
        client: KubernetesClient,
        namespaces: Sequence[str],
        emit: Emit,
        clock: Clock,
        catalog: Catalog,
        *,
        pod_watch: bool = True,
        keda: KedaRole | None = None,
        selector: Selector = (),
        standby: bool = False,
    ) -> None:
        """No namespaces means all. A standby emits nothing until it is told to `lead`."""
        ownership = self._ownership = (
            Ownership(emit, clock, selector, standby=standby) if selector or standby else None
        )
        emit = ownership.emit if ownership else emit
        scopes = list(dict.fromkeys(namespaces)) or [""]
        outlet = _Outlet(emit, clock, dict.fromkeys(get_args(Kind), len(scopes) * (2 if keda else 1)))
        subjects = _subjects(outlet, catalog, SCALED_JOBS, read_scaled_job, decode_job, SCALED_JOB_LABEL)
        if keda:
            outlet = replace(outlet, emit=KedaJobs(emit).emit)
            read, labels = partial(read_kedas, mode=keda), f"{KEDA_LABEL},!{SCALED_JOB_LABEL}"
            subjects += _subjects(outlet, catalog, KEDA_SCALED_JOBS, read, decode_keda_job, labels)
        # While people switch, either kind of ScaledJob may be yet to come, or gone.
        optional = (SCALED_JOBS, KEDA_SCALED_JOBS) if keda else ()
        self._watches = [
            Watch(
                client,
                resource,
                ownership.filtering(observer) if ownership and resource not in (JOBS, PODS) else observer,
                namespace=scope,
                selector=labels,
                empty_on=(HTTPStatus.NOT_FOUND,) if resource in optional else (),
                missed=True,
            )
            for resource, observer, labels in subjects
            for scope in scopes
            if pod_watch or resource is not PODS
        ]
        self._emit, self._clock, self._pod_gaps = emit, clock, 0
        for watch in self._watches:
            if watch.resource is PODS:
                watch.on_gap = self._note_pod_gap

    @property
    def problem(self) -> str | None:
        """None once every list is complete, while no watch is failing."""
        return next(filter(None, (watch.problem for watch in self._watches)), None)

    async def run(self) -> None:
        """Ends only by cancellation, or with an exception from `emit` or the catalog's `on_change`."""
        async with asyncio.TaskGroup() as watches:
            for watch in self._watches:
                watches.create_task(watch.run())

    async def lead(self) -> None:
        """Ends the standby. A watch that lagged behind the last leader's writes could break a maximum."""
        assert self._ownership
        await asyncio.gather(*map(_catch_up, self._watches))
        await self._ownership.lead()

    def _note_pod_gap(self, in_gap: bool) -> None:
        self._pod_gaps += 1 if in_gap else -1
        self._emit(PodWatchChanged(self._clock(), broken=bool(self._pod_gaps)))


async def _catch_up(watch: Watch) -> None:
    while True:
        try:
            return await watch.catch_up(_NOT_HISTORY.get(watch.resource, ""))
        except ApiError as error:
            log.warning("Can't take over yet: %s (retrying)", error.message)
            await asyncio.sleep(max(error.retry_after_s, 1.0))


@dataclass(frozen=True, slots=True)
class _Outlet:
    """What the observers share. Each serves all the watches on one kind."""

    emit: Emit
    clock: Clock
    lists_left: dict[Kind, int]

    def listed(self, kind: Kind) -> None:
        self.lists_left[kind] -= 1
        if not self.lists_left[kind]:
            self.emit(Listed(self.clock(), kind))


def _subjects(
    outlet: _Outlet,
    catalog: Catalog,
    owners: Resource,
    read: _Read,
    decode: Callable[[Object], JobRecord | None],
    selector: str,
) -> list[tuple[Resource, Observer, str]]:
    """What to watch for one kind of ScaledJob."""
    jobs = _Workloads("jobs", outlet, decode, lambda job: job.scaled_job, JobChanged, JobDeleted)
    pods = _Workloads("pods", outlet, decode_pod, lambda pod: pod.job_uid, PodChanged, PodDeleted)
    return [(owners, _ScaledJobs(outlet, catalog, read), ""), (JOBS, jobs, selector), (PODS, pods, selector)]


def _log_unreadable(kind: Kind, manifest: Object, error: Exception) -> None:
    # Only the type: the text could quote the object.
    namespace, name = manifest["metadata"].get("namespace"), manifest["metadata"]["name"]
    log.warning("Can't read %s %s/%s: %s", kind, namespace, name, type(error).__name__)


@dataclass(frozen=True, slots=True)
class _Seen:
    inputs: tuple[object, ...]  # what a blueprint depends on; a status write changes none of it
    announced: tuple[int, bool]  # generation, paused
    keda: KedaRole | None


class _ScaledJobs:
    def __init__(self, outlet: _Outlet, catalog: Catalog, read: _Read) -> None:
        self._emit, self._clock, self._catalog, self._read_valid = outlet.emit, outlet.clock, catalog, read
        self.listed = partial(outlet.listed, "scaledjobs")
        self._seen: dict[str, _Seen] = {}

    def changed(self, manifest: Object) -> None:
        metadata = manifest["metadata"]
        uid = metadata["uid"]
        if "deletionTimestamp" in metadata:
            self.deleted(uid, manifest)
            return
        inputs = (metadata.get("generation"), metadata.get("labels"), metadata.get("annotations"))
        before = self._seen.get(uid)
        if before and before.inputs == inputs:
            return
        record, blueprint = self._read(manifest)
        if before and before.keda != record.keda:
            self.deleted(uid, None)  # nothing that a shadow has imagined may count in earnest
            before = None
        now = self._seen[uid] = _Seen(inputs, (record.generation, record.paused), record.keda)
        if before and before.announced == now.announced:
            self._catalog.refresh(uid, blueprint)
        else:
            self._catalog.put(uid, blueprint)
            self._emit(ScaledJobChanged(self._clock(), record))

    def deleted(self, uid: str, last: Object | None) -> None:
        if self._seen.pop(uid, None):
            self._catalog.put(uid, None)
            self._emit(ScaledJobDeleted(self._clock(), uid))

    def _read(self, manifest: Object) -> tuple[ScaledJobRecord, Blueprint | None]:
        try:
            return self._read_valid(manifest)
        except Exception as error:  # One tenant's object must not stop everyone's watch.
            _log_unreadable("scaledjobs", manifest, error)
            metadata = manifest["metadata"]
            identity = (metadata["namespace"], metadata["name"], metadata["uid"], metadata["generation"])
            problem = Problem("InvalidSpec", f"spec: can't be read ({type(error).__name__})")
            keda: KedaRole | None = "shadow" if is_kedas(manifest) else None
            return ScaledJobRecord(*identity, problem=problem, keda=keda), None


@dataclass(slots=True)
class _Workloads(Generic[Record]):
    kind: Kind
    outlet: _Outlet
    decode: Callable[[Object], Record | None]
    owner: Callable[[Record], str]
    as_changed: Callable[[float, Record], Event]
    as_deleted: Callable[[float, Record], Event]
    _records: dict[str, Record] = field(default_factory=dict)

    def listed(self) -> None:
        self.outlet.listed(self.kind)

    def changed(self, manifest: Object) -> None:
        uid = manifest["metadata"]["uid"]
        before = self._records.get(uid)
        record = self._read(manifest, before)
        if record == before:
            return
        if before and (record is None or self.owner(record) != self.owner(before)):
            self.deleted(uid, None)
        if record:
            self._records[uid] = record
            self.outlet.emit(self.as_changed(self.outlet.clock(), record))

    def deleted(self, uid: str, last: Object | None) -> None:
        if before := self._records.pop(uid, None):
            record = self._read(last, before) if last else None
            if record is None or self.owner(record) != self.owner(before):
                record = before
            self.outlet.emit(self.as_deleted(self.outlet.clock(), record))

    def _read(self, manifest: Object, before: Record | None) -> Record | None:
        try:
            return self.decode(manifest)
        except Exception as error:  # One tenant's object must not stop everyone's watch.
            _log_unreadable(self.kind, manifest, error)
            return before
