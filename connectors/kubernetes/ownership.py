"""Which ScaledJobs are this process's: those that `--selector` picks, and none on a standby.

The rest are still watched, with their Jobs and pods, and held back here. So one that comes our way, by a new
label or a fail-over, brings them along, and one that is another's is never taken for deleted.
"""

import asyncio
from functools import partial
from types import SimpleNamespace
from typing import Any

from jobtide.connectors.kubernetes.resources import Object
from jobtide.connectors.kubernetes.watch import Observer
from jobtide.pipeline.events import Clock, Emit, Event
from jobtide.pipeline.events.cluster import (
    JobChanged,
    JobDeleted,
    Listed,
    PodChanged,
    PodDeleted,
    PodWatchChanged,
    ScaledJobDeleted,
)
from jobtide.pipeline.records.nodes.selectors import Selector, selects
from jobtide.pipeline.records.workload import JobRecord, PodRecord


class Ownership:
    """Stands between the watches and the engine."""

    def __init__(self, emit: Emit, clock: Clock, selector: Selector, *, standby: bool) -> None:
        self._emit, self._clock, self._selector, self._standby = emit, clock, selector, standby
        self._hidden: set[str] = set()  # ScaledJobs, by UID
        self._gone: set[str] = set()  # those of them that are deleted, until their Jobs are too
        self._waiting: dict[str, tuple[Observer, Object]] = {}  # those of them that a leader would serve
        self._lists: list[Listed] | None = [] if standby else None
        self._pod_gap = False
        self._jobs: dict[str, dict[str, JobRecord]] = {}  # by ScaledJob, then UID
        self._owners: dict[str, str] = {}  # by Job
        self._pods: dict[str, dict[str, PodRecord]] = {}  # by Job, then UID

    def filtering(self, observer: Observer) -> Observer:
        """For a watch on ScaledJobs."""
        changed, deleted = partial(self.changed, observer), partial(self.deleted, observer)
        return SimpleNamespace(changed=changed, deleted=deleted, listed=observer.listed)

    async def lead(self) -> None:
        """Passes on all that a standby has held back, as first lists would."""
        self._standby = False
        if self._pod_gap:
            self._emit(PodWatchChanged(self._clock(), broken=True))
        for owner in self._jobs:
            if owner not in self._hidden:
                self._pass_on(owner)
        for job_uid, pods in self._pods.items():
            for pod in () if job_uid in self._owners else pods.values():
                self._emit(PodChanged(self._clock(), pod))
        while self._waiting:
            self.changed(*self._waiting.popitem()[1])
            await asyncio.sleep(0)  # reading a spec is slow, and the Lease must be renewed
        lists, self._lists = self._lists, None
        for event in lists or ():
            self._emit(Listed(self._clock(), event.kind))

    def changed(self, observer: Observer, manifest: Object) -> None:
        metadata = manifest["metadata"]
        uid, selected = metadata["uid"], selects(self._selector, metadata.get("labels") or {})
        self._waiting.pop(uid, None)
        if self._standby:
            self._hidden.add(uid)
            if selected:
                self._waiting[uid] = (observer, manifest)
        elif selected:
            if uid in self._hidden:
                self._hidden.remove(uid)
                self._pass_on(uid)  # first, or it would be decided on without them
            observer.changed(manifest)
        elif uid not in self._hidden:
            self._hidden.add(uid)
            self._emit(ScaledJobDeleted(self._clock(), uid, moved=True))
            observer.deleted(uid, None)

    def deleted(self, observer: Observer, uid: str, last: Object | None) -> None:
        if uid not in self._hidden:
            observer.deleted(uid, last)
        elif uid in self._jobs and uid not in self._waiting:
            self._gone.add(uid)  # whoever served it sees its dispatched Jobs out
        else:
            self._hidden.remove(uid)
            if self._waiting.pop(uid, None) and not self._standby:
                self._pass_on(uid)

    def emit(self, event: Event) -> None:
        owner = None
        match event:
            case JobChanged(record=job) | JobDeleted(record=job):
                owner = job.scaled_job
            case PodChanged(record=pod):  # its deletion always passes, as it may have come before its Job
                owner = self._owners.get(pod.job_uid)
            case Listed() if self._lists is not None:
                self._lists.append(event)
                return
        if not self._standby and owner not in self._hidden:
            self._emit(event)
        self._remember(event)

    def _remember(self, event: Event) -> None:
        match event:
            case JobChanged(record=job):
                self._jobs.setdefault(job.scaled_job, {})[job.uid] = job
                self._owners[job.uid] = job.scaled_job
            case JobDeleted(record=job):
                self._owners.pop(job.uid, None)
                if _discard(self._jobs, job.scaled_job, job.uid) and job.scaled_job in self._gone:
                    self._gone.remove(job.scaled_job)
                    self._hidden.remove(job.scaled_job)
            case PodChanged(record=pod):
                self._pods.setdefault(pod.job_uid, {})[pod.uid] = pod
            case PodDeleted(record=pod):
                _discard(self._pods, pod.job_uid, pod.uid)
            case PodWatchChanged():
                self._pod_gap = event.broken

    def _pass_on(self, owner: str) -> None:
        for job in self._jobs.get(owner, {}).values():
            self._emit(JobChanged(self._clock(), job))
            for pod in self._pods.get(job.uid, {}).values():
                self._emit(PodChanged(self._clock(), pod))


def _discard(groups: dict[str, dict[str, Any]], group: str, uid: str) -> bool:
    """Whether that was the last of its group."""
    members = groups.get(group, {})
    members.pop(uid, None)
    return not members and groups.pop(group, None) is not None
