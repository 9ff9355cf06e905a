"""The Jobs that KEDA made, passed on as if jobtide had made them.

They don't say which template they are from. So each is put down to the one that its ScaledJob has when
jobtide first sees the Job, or takes the ScaledJob over: only a later edit can roll it out.
"""

from dataclasses import dataclass, replace

from jobtide.connectors.kubernetes.decode import owner_by_name
from jobtide.pipeline.events import Emit, Event
from jobtide.pipeline.events.cluster import JobChanged, JobDeleted, ScaledJobChanged, ScaledJobDeleted
from jobtide.pipeline.records.scaled_job import ScaledJobRecord
from jobtide.pipeline.records.workload import JobRecord


@dataclass(slots=True)
class _Job:
    seen: JobRecord
    scaled_job: str = ""  # a UID; until it has one, the Job is held back
    template: str = ""

    @property
    def record(self) -> JobRecord:
        return replace(self.seen, scaled_job=self.scaled_job, template=self.template)


class KedaJobs:
    """Stands between the watches on KEDA's objects and the engine."""

    def __init__(self, emit: Emit) -> None:
        self._emit = emit
        # Both by what a Job calls its owner: a UID, or `owner_by_name`.
        self._owners: dict[str, ScaledJobRecord] = {}
        self._jobs: dict[str, dict[str, _Job]] = {}  # and then by UID

    def emit(self, event: Event) -> None:
        if isinstance(event, JobChanged):
            self._job_changed(event)
        elif isinstance(event, JobDeleted):
            self._job_deleted(event)
        else:
            if isinstance(event, ScaledJobChanged):
                self._adopt_jobs(event)
            elif isinstance(event, ScaledJobDeleted):
                owner = self._owners.pop(event.uid)
                self._owners.pop(owner_by_name(owner.namespace, owner.name), None)
            self._emit(event)

    def _job_changed(self, event: JobChanged) -> None:
        seen = event.record
        job = self._jobs.setdefault(seen.scaled_job, {}).setdefault(seen.uid, _Job(seen))
        job.seen = seen
        if not job.scaled_job and (owner := self._owners.get(seen.scaled_job)):
            job.scaled_job, job.template = owner.uid, owner.rules.template
        if job.scaled_job:
            self._emit(JobChanged(event.time, job.record))

    def _job_deleted(self, event: JobDeleted) -> None:
        seen = event.record
        job = self._jobs[seen.scaled_job].pop(seen.uid)
        job.seen = seen
        if not self._jobs[seen.scaled_job]:
            del self._jobs[seen.scaled_job]
        if job.scaled_job:
            self._emit(JobDeleted(event.time, job.record))

    def _adopt_jobs(self, event: ScaledJobChanged) -> None:
        owner = event.record
        anew = owner.uid not in self._owners
        for key in (owner.uid, owner_by_name(owner.namespace, owner.name)):
            self._owners[key] = owner
            for job in self._jobs.get(key, {}).values():
                if job.scaled_job in ("", owner.uid) and (anew or not job.template):
                    job.scaled_job, job.template = owner.uid, owner.rules.template
                    self._emit(JobChanged(event.time, job.record))
