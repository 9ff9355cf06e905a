"""All the state that there is. It is a tree of plain data, so a copy of it is a complete snapshot."""

import heapq
from collections import OrderedDict
from dataclasses import dataclass, field

from jobtide.pipeline.events.queues import Reading
from jobtide.pipeline.records.problem import Problem
from jobtide.pipeline.records.workload import PodRecord
from jobtide.pipeline.store.job import JobState
from jobtide.pipeline.store.scale_down import ScaleDown
from jobtide.pipeline.store.scaled_job import ScaledJobState

_SPARE_TIMERS = 100

Listener = tuple[str, str]  # a ScaledJob's UID, and its trigger's key


@dataclass(slots=True)
class Store:
    run: str = "run"  # begins each decision's id; differs from process to process
    now: float = 0.0
    unlisted: list[str] = field(default_factory=lambda: ["scaledjobs", "jobs", "pods"])
    stopping: bool = False
    commands: int = 0  # given out so far
    decisions: int = 0
    scaled_jobs: dict[str, ScaledJobState] = field(default_factory=dict)  # by UID
    owners: dict[str, str] = field(default_factory=dict)  # a Job's namespace/name: its ScaledJob's UID
    # Pods that were seen before their Job, or after its deletion: by the Job's namespace/name, then UID.
    strays: OrderedDict[str, dict[str, PodRecord]] = field(default_factory=OrderedDict)
    job_names: dict[str, str] = field(default_factory=dict)  # by UID
    # A heap of times and UIDs. One that an earlier one has overtaken stays, and wakes nobody.
    timers: list[tuple[float, str]] = field(default_factory=list)
    scale_down: ScaleDown = field(default_factory=ScaleDown)

    pod_watch: bool = True  # or pods are known from reports alone
    pods_seen_since: float | None = 0.0  # None while the Pod watch is broken
    reports_problem: Problem | None = None
    depths: OrderedDict[str, Reading] = field(default_factory=OrderedDict)  # reported, by namespace/queue
    listeners: dict[str, list[Listener]] = field(default_factory=dict)  # on each of those queues
    early_claims: OrderedDict[str, bool] = field(default_factory=OrderedDict)  # by namespace/Job UID

    def state_of(self, uid: str) -> ScaledJobState:
        return self.scaled_jobs.get(uid) or self.scaled_jobs.setdefault(uid, ScaledJobState())

    def wake(self, uid: str, time: float) -> None:
        """Give the ScaledJob a turn at that time, instead of a later one."""
        self.scaled_jobs[uid].wake_at = time
        heapq.heappush(self.timers, (time, uid))
        # A long `claimTimeout` would leave an overtaken timer behind every second, for all that time.
        if len(self.timers) > 2 * len(self.scaled_jobs) + _SPARE_TIMERS:
            states = self.scaled_jobs.items()
            self.timers = sorted((each.wake_at, uid) for uid, each in states if each.wake_at is not None)

    def pop_due(self) -> list[str]:
        """The ScaledJobs whose time has come."""
        due = []
        while self.timers and self.timers[0][0] <= self.now:
            time, uid = heapq.heappop(self.timers)
            state = self.scaled_jobs.get(uid)
            if state and state.wake_at == time:
                state.wake_at = None
                due.append(uid)
        return due

    def add_job(self, owner: str, namespace: str, job: JobState) -> None:
        self.owners[f"{namespace}/{job.name}"] = owner
        self.scaled_jobs[owner].add_job(job)

    def remove_job(self, owner: str, namespace: str, job: JobState) -> None:
        self.owners.pop(f"{namespace}/{job.name}", None)
        if job.record:
            self.job_names.pop(job.record.uid, None)
        self.scaled_jobs[owner].remove_job(job)
        self.drop_if_unused(owner)

    def drop_if_unused(self, uid: str) -> None:
        state = self.scaled_jobs.get(uid)
        if state and state.record is None and not state.jobs:
            del self.scaled_jobs[uid]
