"""An API server with its Job controller, for one ScaledJob. Pods move only when they are told to."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from operator import attrgetter
from typing import Any, TypeVar

from jobtide.connectors.kubernetes.errors import DONE, Outcome
from jobtide.connectors.trigger_types import read_scaled_job
from jobtide.controller.pretend import PretendJobs
from jobtide.pipeline.commands import (
    Command,
    DeleteJob,
    SetDeadline,
    WriteStatus,
)
from jobtide.pipeline.events import Event
from jobtide.pipeline.events.cluster import (
    JobChanged,
    JobDeleted,
    Kind,
    PodChanged,
    PodDeleted,
    ScaledJobChanged,
)
from jobtide.pipeline.records.scaled_job import ScaledJobRecord
from jobtide.pipeline.records.workload import Assignment, JobRecord, PodRecord
from jobtide.strategies.jobs.dispatch.retries import OUTDATED
from jobtide.tools.simulator.agenda import Agenda

Record = ScaledJobRecord | JobRecord | PodRecord
Change = Callable[[float, Any], Event]  # the type of event that tells of a record
Versioned = TypeVar("Versioned", JobRecord, PodRecord)

_FIELDS = {kind: attrgetter(*kind.__match_args__) for kind in (JobRecord, PodRecord)}
ENDED = ("Succeeded", "Failed")
_JOB_SYNC_S = 1.0  # the Job controller gathers pod changes for this long
_POD_RETRY_S = 10.0


def _changed(record: Versioned, fields: dict[str, Any], version: int) -> Versioned:
    """As `replace`, in a fifth of the time. A simulation does little else."""
    copy = type(record)(*_FIELDS[type(record)](record))
    fields["version"] = str(version)
    for name, value in fields.items():
        setattr(copy, name, value)
    return copy


@dataclass(eq=False)
class PodSlot:
    """The place of a pod that must succeed. A Job has several only under `parallelismMode: fit`."""

    job: "Job" = field(repr=False)
    name: str
    pod: PodRecord | None = None


class Job(PodSlot):
    """It is its own first slot."""

    def __init__(self, record: JobRecord, spec: dict[str, Any]) -> None:
        super().__init__(self, record.name)
        self.record = record
        self.retries: int = spec.get("backoffLimit", 6)  # failed pods that it may still replace
        self.slots: list[PodSlot] = [self]
        for index in range(1, record.parallelism):
            self.slots.append(PodSlot(self, f"{record.name}/{index}"))
        self.failed_pods: list[PodRecord] = []  # that have been replaced

    @property
    def pods(self) -> list[PodRecord]:
        return self.failed_pods + [slot.pod for slot in self.slots if slot.pod]

    @property
    def active_pods(self) -> int:
        return len([slot for slot in self.slots if slot.pod and slot.pod.phase not in ENDED])


class Cluster(PretendJobs):
    def __init__(self, agenda: Agenda, manifest: dict[str, Any], versions: Iterator[int]) -> None:
        self._agenda, self._versions = agenda, versions
        metadata = {"namespace": "default", "uid": "simulated", "generation": 1, **manifest["metadata"]}
        self.manifest = {**manifest, "metadata": metadata}
        self.scaled_job = read_scaled_job(self.manifest)[0]
        self.jobs: dict[str, Job] = {}
        self.created, self._past_pod_s = 0, 0.0
        self._born: dict[str, float] = {}  # of the pods that live
        self.names: list[str] = []  # of all that were ever made
        self.unfinished = self.most_unfinished = 0
        self.on_change: Callable[[Change, Record], None] = lambda change, record: None
        self.on_pod_created: Callable[[PodSlot], None] = lambda slot: None
        self.on_pod_deleted: Callable[[PodSlot], None] = lambda slot: None
        self.on_pod_over: Callable[[PodRecord], None] = lambda pod: None  # ended or deleted

    def listing(self, kind: Kind) -> Sequence[tuple[Change, Record]]:
        if kind == "scaledjobs":
            return [(ScaledJobChanged, read_scaled_job(self.manifest)[0])]
        if kind == "jobs":
            return [(JobChanged, job.record) for job in self.jobs.values()]
        return [
            (PodChanged, pod)
            for job in self.jobs.values()
            if not job.record.managed_elsewhere
            for pod in job.pods
        ]

    def edit(self, spec: dict[str, Any], annotations: dict[str, str]) -> None:
        metadata = self.manifest["metadata"]
        metadata["generation"] += bool(spec)
        metadata["annotations"] = {**metadata.get("annotations", {}), **annotations}
        self.manifest["spec"] = {**self.manifest["spec"], **spec}
        self.scaled_job = read_scaled_job(self.manifest)[0]
        self.on_change(ScaledJobChanged, self.scaled_job)

    def execute(self, command: Command) -> Outcome:
        if isinstance(command, WriteStatus):
            self.manifest["status"] = command.status
        elif isinstance(command, SetDeadline) and command.claimants == OUTDATED and command.name in self.jobs:
            # No other deadline is enforced.
            self._agenda.after(
                _JOB_SYNC_S, partial(self._end, self.jobs[command.name], failure="DeadlineExceeded")
            )
        return super().execute(command)

    def find(self, scaled_job: str, name: str) -> JobRecord | None:
        return self.jobs[name].record if name in self.jobs else None

    def create(self, job: JobRecord) -> Outcome:
        self.created += 1
        self.unfinished += 1
        self.most_unfinished = max(self.most_unfinished, self.unfinished)
        spec, version = self.manifest["spec"]["jobTargetRef"], next(self._versions)
        fields = {"uid": f"job-{version}", "template": self.scaled_job.rules.template}
        flags = {"suspended": bool(spec.get("suspend")), "managed_elsewhere": "managedBy" in spec}
        job = _changed(job, fields | flags, version)
        if (dispatch := self.manifest["spec"].get("dispatch")) is not None:
            message = job.message or Assignment(warm=True)
            job = replace(
                job, dispatched_by=self.scaled_job.name, message=message, payload=f"secret-{version}"
            )
            spec = {"backoffLimit": 0, **spec} if dispatch.get("retry") else spec
        self.names.append(job.name)
        made = self.jobs[job.name] = Job(job, spec)
        self.on_change(JobChanged, job)
        for slot in made.slots:
            self.create_pod(slot)
        return DONE

    def change(self, job: JobRecord) -> None:
        self.jobs[job.name].record = job
        self.change_job(self.jobs[job.name])

    def delete(self, job: JobRecord, command: DeleteJob) -> Outcome:
        versions = {pod.version for pod in self.jobs[job.name].pods}
        if command.job.version not in ("", job.version) or {pod.version for pod in command.pods} - versions:
            return Outcome("refused", "Changed", f"{job.name} has changed")
        self.delete_job(self.jobs[job.name])
        return DONE

    def delete_job(self, job: Job) -> None:
        if job.record.holds_payload:
            self.change_job(job, deleting=True)
            return
        for slot in job.slots:
            self._delete_pod(slot)
        for pod in job.failed_pods:
            self._show_pod(job, pod, PodDeleted)
        del self.jobs[job.record.name]
        self.unfinished -= job.record.ended is None
        self.on_change(JobDeleted, job.record)

    def _delete_pod(self, slot: PodSlot) -> None:
        if slot.pod:
            self.on_pod_deleted(slot)
            self._pod_is_over(slot.pod)
            self._show_pod(slot.job, slot.pod, PodDeleted)
            slot.pod = None

    def _pod_is_over(self, pod: PodRecord) -> None:
        self._past_pod_s += self._agenda.now - self._born.pop(pod.uid, self._agenda.now)
        self.on_pod_over(pod)

    @property
    def pod_s(self) -> float:
        """All pods' time from creation to end, or until now."""
        return self._past_pod_s + sum(self._agenda.now - born for born in self._born.values())

    def _show_pod(self, job: Job, pod: PodRecord, change: Change) -> None:
        if not job.record.managed_elsewhere:
            self.on_change(change, pod)

    def _is_active(self, job: Job) -> bool:
        return self.jobs.get(job.record.name) is job and not (job.record.ended or job.record.deleting)

    def create_pod(self, slot: PodSlot) -> None:
        job = slot.job
        if not self._is_active(job) or job.record.suspended:
            return
        if slot.pod and slot.pod.phase == "Failed" and not slot.pod.disrupted:
            job.failed_pods.append(slot.pod)
        else:
            self._delete_pod(slot)
        record, uid = job.record, f"pod-{next(self._versions)}"
        slot.pod = PodRecord(record.namespace, uid, uid, record.name, "Pending", record.uid, uid)
        self._born[uid] = self._agenda.now
        self._show_pod(slot.job, slot.pod, PodChanged)
        self.change_job(job, active_pods=job.active_pods)
        self.on_pod_created(slot)

    def change_job(self, job: Job, **fields: Any) -> None:
        job.record = _changed(job.record, fields, next(self._versions))
        self.on_change(JobChanged, job.record)

    def change_pod(self, slot: PodSlot, **fields: Any) -> None:
        assert slot.pod
        slot.pod = _changed(slot.pod, fields, next(self._versions))
        self._show_pod(slot.job, slot.pod, PodChanged)
        if fields.get("phase") in ENDED:
            self._pod_is_over(slot.pod)
            self._agenda.after(_JOB_SYNC_S, lambda: self._pod_ended(slot, fields["phase"] == "Succeeded"))

    def _pod_ended(self, slot: PodSlot, succeeded: bool) -> None:
        job = slot.job
        if not self._is_active(job):
            return
        counts = {
            "active_pods": job.active_pods,
            "ended_pods": job.record.ended_pods + 1,
            "succeeded_pods": job.record.succeeded_pods + succeeded,
        }
        is_excused = self._is_excused(slot)
        if not succeeded and (job.retries or is_excused):
            job.retries -= not is_excused
            self.change_job(job, **counts)
            self._agenda.after(_POD_RETRY_S, lambda: self.create_pod(slot))
        elif succeeded and counts["succeeded_pods"] < len(job.slots):
            self.change_job(job, **counts)
        else:
            self._end(job, **counts, failure="" if succeeded else "BackoffLimitExceeded")

    def _is_excused(self, slot: PodSlot) -> bool:
        """By the `podFailurePolicy` that dispatch adds."""
        return bool(slot.job.record.dispatched_by and slot.pod and slot.pod.disrupted)

    def _end(self, job: Job, **fields: Any) -> None:
        if self._is_active(job):
            for slot in job.slots:
                if slot.pod and slot.pod.phase not in ENDED:
                    self._delete_pod(slot)
            self.unfinished -= 1
            ended = "Failed" if fields["failure"] else "Complete"
            self.change_job(job, **fields | {"active_pods": 0}, ended=ended, ended_at=self._agenda.now)
