"""An API server with its Job controller, for one ScaledJob. Pods move only when they are told to."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from itertools import count
from typing import Any

from jobtide.pipeline.commands import (
    ClusterCommand,
    CreateJob,
    DeleteJob,
    ExplainJob,
    SetDeadline,
    WriteStatus,
)
from jobtide.pipeline.events.cluster import Kind
from jobtide.pipeline.records.problem import Problem
from jobtide.pipeline.records.scaled_job import ScaledJobRecord
from jobtide.pipeline.records.workload import JobRecord, PodRecord
from jobtide.pipeline.specs.reading import read_scaled_job
from jobtide.tools.simulator.agenda import Agenda
from jobtide.tools.simulator.network import Outcome

Record = ScaledJobRecord | JobRecord | PodRecord

ENDED = ("Succeeded", "Failed")
_JOB_SYNC_S = 1.0  # the Job controller gathers pod changes for this long
_POD_RETRY_S = 10.0


@dataclass(slots=True, eq=False)
class Seat:
    """The place of a pod that must succeed. A Job has several only under `parallelismMode: fit`."""

    job: "Job" = field(repr=False)
    name: str
    pod: PodRecord | None = None


class Job(Seat):
    """It is its own first seat."""

    __slots__ = ("deadline_s", "record", "retries", "seats")

    def __init__(self, record: JobRecord, retries: int) -> None:
        super().__init__(self, record.name)
        self.record = record
        self.retries = retries  # failed pods that it may still replace
        self.seats = [self, *(Seat(self, f"{record.name}/{index}") for index in range(1, record.parallelism))]
        self.deadline_s: int | None = None  # noted, but not enforced

    @property
    def pods(self) -> list[PodRecord]:
        return [seat.pod for seat in self.seats if seat.pod]

    @property
    def active_pods(self) -> int:
        return sum(pod.phase not in ENDED for pod in self.pods)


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
        self.on_change: Callable[[Kind, Record, bool], None] = lambda kind, record, exists: None
        self.on_pod_created: Callable[[Seat], None] = lambda seat: None
        self.on_pod_deleted: Callable[[Seat], None] = lambda seat: None

    def listing(self, kind: Kind) -> dict[str, Record]:
        if kind == "scaledjobs":
            return {self.scaled_job.uid: read_scaled_job(self.manifest)[0]}
        if kind == "jobs":
            return {job.record.uid: job.record for job in self.jobs.values()}
        return {pod.uid: pod for job in self.jobs.values() for pod in job.pods}

    def edit(self, spec: dict[str, Any], annotations: dict[str, str]) -> None:
        metadata = self.manifest["metadata"]
        metadata["generation"] += bool(spec)
        metadata["annotations"] = {**metadata.get("annotations", {}), **annotations}
        self.manifest["spec"] = {**self.manifest["spec"], **spec}
        self.scaled_job = read_scaled_job(self.manifest)[0]
        self.on_change("scaledjobs", self.scaled_job, True)

    def execute(self, command: ClusterCommand) -> Outcome:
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
            parallelism=command.pods or 1,
        )
        job = self.jobs[command.name] = Job(record, spec.get("backoffLimit", 6))
        self.on_change("jobs", record, True)
        for seat in job.seats:
            self.create_pod(seat)
        return None

    def _delete(self, command: DeleteJob) -> Problem | None:
        job = self.jobs.get(command.job.name)
        if job is None or job.record.uid != command.job.uid:
            return None
        versions = [pod.version for pod in job.pods]
        if command.job.version not in ("", job.record.version) or any(
            guard.version not in versions for guard in command.pods
        ):
            return Problem("Changed", f"{command.job.name} has changed")
        self.delete_job(job)
        return None

    def delete_job(self, job: Job) -> None:
        for seat in job.seats:
            self._delete_pod(seat)
        del self.jobs[job.record.name]
        self.unfinished -= job.record.ended is None
        self.on_change("jobs", job.record, False)

    def _delete_pod(self, seat: Seat) -> None:
        if seat.pod:
            self.on_pod_deleted(seat)
            self.on_change("pods", seat.pod, False)
            seat.pod = None

    def _is_active(self, job: Job) -> bool:
        return self.jobs.get(job.record.name) is job and not job.record.ended

    def create_pod(self, seat: Seat) -> None:
        job = seat.job
        if not self._is_active(job) or job.record.suspended or self.pod_refusal:
            return
        self._delete_pod(seat)
        record, uid = job.record, f"pod-{next(self._versions)}"
        seat.pod = PodRecord(record.namespace, uid, uid, record.name, "Pending", record.uid, uid)
        self.on_change("pods", seat.pod, True)
        self.change_job(job, active_pods=job.active_pods)
        self.on_pod_created(seat)

    def change_job(self, job: Job, **fields: Any) -> None:
        job.record = replace(job.record, version=str(next(self._versions)), **fields)
        self.on_change("jobs", job.record, True)

    def change_pod(self, seat: Seat, **fields: Any) -> None:
        assert seat.pod
        seat.pod = replace(seat.pod, version=str(next(self._versions)), **fields)
        self.on_change("pods", seat.pod, True)
        if fields.get("phase") in ENDED:
            self._agenda.after(_JOB_SYNC_S, lambda: self._pod_ended(seat, fields["phase"] == "Succeeded"))

    def _pod_ended(self, seat: Seat, succeeded: bool) -> None:
        job = seat.job
        if not self._is_active(job):
            return
        counts = {
            "active_pods": job.active_pods,
            "ended_pods": job.record.ended_pods + 1,
            "succeeded_pods": job.record.succeeded_pods + succeeded,
        }
        if not succeeded and job.retries:
            job.retries -= 1
            self.change_job(job, **counts)
            self._agenda.after(_POD_RETRY_S, lambda: self.create_pod(seat))
        elif succeeded and counts["succeeded_pods"] < len(job.seats):
            self.change_job(job, **counts)
        else:
            for other in job.seats:
                if other.pod and other.pod.phase not in ENDED:
                    self._delete_pod(other)
            self.unfinished -= 1
            counts["active_pods"] = 0
            ended = "Complete" if succeeded else "Failed"
            self.change_job(job, **counts, ended=ended, ended_at=self._agenda.now)
