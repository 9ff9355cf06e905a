"""An API server with its Job controller, for one ScaledJob. Pods move only when they are told to."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import count
from typing import Any

from jobtide.simulator.agenda import Agenda
from pipeline.commands import ClusterCommand, CreateJob, DeleteJob, ExplainJob, SetDeadline, WriteStatus
from pipeline.events import Event
from pipeline.events.cluster import JobChanged, JobDeleted, Kind, PodChanged, PodDeleted, ScaledJobChanged
from pipeline.events.process import Result
from pipeline.records.problem import Problem
from pipeline.records.workload import JobRecord, PodRecord
from pipeline.specs.reading import read_scaled_job

Unsent = Callable[[float], Event]  # an event that has yet to be given its time of arrival

_JOB_SYNC_S = 1.0  # the Job controller gathers pod changes for this long
_POD_RETRY_S = 10.0


@dataclass(slots=True)
class Job:
    record: JobRecord
    retries: int  # failed pods that it may still replace
    pod: PodRecord | None = None
    deadline_s: int | None = None  # noted, but not enforced


class Cluster:
    def __init__(self, agenda: Agenda, manifest: dict[str, Any]) -> None:
        self._agenda = agenda
        self._versions = count(1)
        metadata = {"namespace": "default", "uid": "simulated", "generation": 1, **manifest["metadata"]}
        self.manifest = {**manifest, "metadata": metadata}
        self.scaled_job = read_scaled_job(self.manifest)[0]
        self.jobs: dict[str, Job] = {}
        self.created = 0
        self.unfinished = self.most_unfinished = 0
        self.refusal: Problem | None = None  # the answer to every create
        self.pod_refusal: Problem | None = None  # why Jobs get no pod
        self.on_event: Callable[[Kind, Unsent], None] = lambda kind, event: None
        self.on_pod_created: Callable[[Job], None] = lambda job: None
        self.on_pod_deleted: Callable[[Job], None] = lambda job: None

    def listing(self) -> Iterator[tuple[Kind, Unsent]]:
        yield "scaledjobs", partial(ScaledJobChanged, record=read_scaled_job(self.manifest)[0])
        for job in self.jobs.values():
            yield "jobs", partial(JobChanged, record=job.record)
            if job.pod:
                yield "pods", partial(PodChanged, record=job.pod)

    def edit(self, spec: dict[str, Any], annotations: dict[str, str]) -> None:
        metadata = self.manifest["metadata"]
        metadata["generation"] += bool(spec)
        metadata["annotations"] = {**metadata.get("annotations", {}), **annotations}
        self.manifest["spec"] = {**self.manifest["spec"], **spec}
        self.scaled_job = read_scaled_job(self.manifest)[0]
        self.on_event("scaledjobs", partial(ScaledJobChanged, record=self.scaled_job))

    def execute(self, command: ClusterCommand) -> tuple[Result, str, str]:
        problem = None
        match command:
            case CreateJob():
                problem = self._create(command)
            case DeleteJob():
                problem = self._delete(command)
            case SetDeadline() if command.name in self.jobs:
                self.jobs[command.name].deadline_s = command.seconds
                self.change_job(self.jobs[command.name], deadline_for=command.claimants)
            case WriteStatus():
                self.manifest["status"] = command.status
            case ExplainJob() if self.pod_refusal:
                return "done", self.pod_refusal.reason, self.pod_refusal.message
        return ("refused", problem.reason, problem.message) if problem else ("done", "", "")

    def _create(self, command: CreateJob) -> Problem | None:
        if command.name in self.jobs:
            return None
        if self.refusal:
            return self.refusal
        self.created += 1
        self.unfinished += 1
        self.most_unfinished = max(self.most_unfinished, self.unfinished)
        spec = self.manifest["spec"]["jobTargetRef"]
        record = JobRecord(
            command.namespace,
            command.name,
            uid=f"job-{self.created}",
            scaled_job=command.scaled_job,
            template=self.scaled_job.rules.template,
            version=str(next(self._versions)),
            suspended=bool(spec.get("suspend")),
        )
        job = self.jobs[command.name] = Job(record, spec.get("backoffLimit", 6))
        self.on_event("jobs", partial(JobChanged, record=record))
        self.create_pod(job)
        return None

    def _delete(self, command: DeleteJob) -> Problem | None:
        job = self.jobs.get(command.job.name)
        if job is None or job.record.uid != command.job.uid:
            return None
        if command.job.version not in ("", job.record.version) or any(
            job.pod is None or guard.version != job.pod.version for guard in command.pods
        ):
            return Problem("Changed", f"{command.job.name} has changed")
        self.delete_job(job)
        return None

    def delete_job(self, job: Job) -> None:
        self._delete_pod(job)
        del self.jobs[job.record.name]
        self.unfinished -= job.record.ended is None
        self.on_event("jobs", partial(JobDeleted, record=job.record))

    def _delete_pod(self, job: Job) -> None:
        if job.pod:
            self.on_pod_deleted(job)
            self.on_event("pods", partial(PodDeleted, record=job.pod))
            job.pod = None

    def _exists(self, job: Job) -> bool:
        return self.jobs.get(job.record.name) is job

    def create_pod(self, job: Job) -> None:
        if not self._exists(job) or job.record.suspended or self.pod_refusal:
            return
        self._delete_pod(job)
        record, uid = job.record, f"pod-{next(self._versions)}"
        job.pod = PodRecord(record.namespace, uid, uid, record.name, "Pending", record.uid, uid)
        self.on_event("pods", partial(PodChanged, record=job.pod))
        self.change_job(job, active_pods=1)
        self.on_pod_created(job)

    def change_job(self, job: Job, **fields: Any) -> None:
        job.record = replace(job.record, version=str(next(self._versions)), **fields)
        self.on_event("jobs", partial(JobChanged, record=job.record))

    def change_pod(self, job: Job, **fields: Any) -> None:
        assert job.pod
        job.pod = replace(job.pod, version=str(next(self._versions)), **fields)
        self.on_event("pods", partial(PodChanged, record=job.pod))
        if fields.get("phase") in ("Succeeded", "Failed"):
            self._agenda.after(_JOB_SYNC_S, lambda: self._pod_ended(job, fields["phase"] == "Succeeded"))

    def _pod_ended(self, job: Job, succeeded: bool) -> None:
        if not self._exists(job):
            return
        counts = {"active_pods": 0, "ended_pods": job.record.ended_pods + 1}
        if not succeeded and job.retries:
            job.retries -= 1
            self.change_job(job, **counts)
            self._agenda.after(_POD_RETRY_S, lambda: self.create_pod(job))
            return
        self.unfinished -= 1
        self.change_job(job, **counts, ended="Complete" if succeeded else "Failed", ended_at=self._agenda.now)
