"""Seeded events for every feature of a ScaledJob, with edits in between. They need make no sense."""

from dataclasses import replace
from itertools import count
from random import Random

from jobtide.pipeline.commands import (
    CreateJob,
    DeleteJob,
    DispatchMessage,
    MeasureQueues,
    ReleaseJob,
    TakeMessages,
)
from jobtide.pipeline.events.cluster import (
    JobChanged,
    JobDeleted,
    Listed,
    PodChanged,
    PodDeleted,
    ScaledJobChanged,
    ScaledJobDeleted,
)
from jobtide.pipeline.events.process import CommandEnded, Stopping, Tick
from jobtide.pipeline.events.queues import (
    Level,
    MessagesTaken,
    Partitions,
    QueueFailed,
    QueueRead,
    Reading,
    TakenMessage,
)
from jobtide.pipeline.events.reports import ClaimReported, DepthReported
from jobtide.pipeline.records.problem import Problem
from jobtide.pipeline.records.scaled_job import Rules, ScaledJobRecord, TriggerRecord
from jobtide.pipeline.records.workload import JobRecord, PodRecord

RABBITMQ, KAFKA = TriggerRecord("r", "rabbitmq", "r", 1.0), TriggerRecord("k", "kafka", "k", 1.0, 1.0)
EVENT, CRON = TriggerRecord("e", "event", "e", 1.0, reported=True), TriggerRecord("c", "cron", "", 1.0)
# The first of each is the likeliest.
CHOICES = {
    "triggers": [(RABBITMQ,), (KAFKA,), (EVENT,), (RABBITMQ, CRON), (KAFKA, RABBITMQ)],
    "template": ["t", "u"],
    "capacity": [1, 3],
    "jobs_min": [0, 2],
    "jobs_max": [12, 3],
    "strategy": ["exact", "default", "custom", "accurate", "eager", "dispatch", "dispatch"],
    "combination": ["max", "min", "avg", "sum"],
    "claim_timeout_s": [8.0, 300.0],
    "claimed_when": ["", "Ready"],
    "successful_kept": [1, 100],
    "failed_kept": [0, 100],
    "rollout_immediate": [False, True],
    "polling_interval_s": [5.0],
    "pending_pod_conditions": [(), ("Ready",)],
    "buffer": [False, True],
    "work_deadline_s": [None, 60.0],
    "fit_pods_max": [0, 3],
}


class Story:
    """Iterate over it for events, and `hear` what each brought."""

    def __init__(self, seed, length=400):
        self.random, self.length, self.now, self.numbers = Random(seed), length, 1000.0, count(1)
        self.jobs, self.pods, self.commands, self.ready, self.arrivals = {}, {}, [], 0, 0
        self.stale, self.tapped = self.pick([False, True]), self.pick([True, False])
        self.record = ScaledJobRecord("ns", "worker", "uid", keda=self.pick([None, "shadow", "takeover"]))

    def pick(self, choices):
        return choices[0] if self.random.random() < 0.6 else self.random.choice(choices)

    def hear(self, output):
        self.commands += output.commands

    def __iter__(self):
        yield from self.edit(CHOICES)
        yield from (Listed(self.now, kind) for kind in ("scaledjobs", "jobs", "pods"))
        weights = {self.answer: 14, self.read: 5, self.move_pod: 9, self.move_job: 4, self.surprise: 1}
        for left in reversed(range(self.length)):
            self.now += self.random.choices([0.001, 0.1, 1.0, 12.0], [50, 40, 9, 1])[0]
            if left == 10:
                yield Stopping(self.now)
            yield from self.random.choices(list(weights), list(weights.values()))[0]()

    def edit(self, names):
        rules = replace(self.record.rules, **{name: self.pick(CHOICES[name]) for name in names})
        rules = replace(rules, has_levels=CRON in rules.triggers)
        if rules.strategy != "exact":
            rules = replace(rules, fit_pods_max=0)
        if rules.strategy == "dispatch" and self.record.keda:
            rules = replace(rules, strategy="default")
        paused, generation = self.random.random() < 0.1, self.record.generation + 1
        self.record = replace(self.record, rules=rules, paused=paused, generation=generation)
        yield ScaledJobChanged(self.now, self.record)

    def surprise(self):
        kind = self.random.randrange(12)
        if kind == 0:
            invalid = replace(self.record, rules=Rules(), problem=Problem("Invalid", ""))
            yield ScaledJobChanged(self.now, invalid)
        elif kind == 1:
            yield QueueFailed(self.now, "uid", self.record.rules.triggers[0].key, Problem("Down", ""))
        elif kind == 2:
            dispatched = {"dispatched_by": "worker", "holds_payload": True}
            yield self.add_job(f"other-{next(self.numbers):032}", **self.pick([{}, dispatched]))
        elif kind == 3 and self.record.keda:  # only KEDA's come back with the same UID
            yield ScaledJobDeleted(self.now, "uid")
            yield ScaledJobChanged(self.now, self.record)
        elif kind < 7:
            yield Tick(self.now)
        else:
            yield from self.edit(self.random.sample(list(CHOICES), 4))

    def read(self):
        step = self.random.choice([-self.ready, -1, -1, 0, 1, 1, 4])
        self.ready, self.arrivals = max(self.ready + step, 0), self.arrivals + max(step, 0)
        for trigger in self.record.rules.triggers:
            reading = Reading(self.now, self.ready, self.pick([0, 1, 2]), gap_s=0.1)
            if trigger is EVENT:
                yield DepthReported(self.now, self.now, "ns", "e", self.ready)
                continue
            if trigger is CRON:
                reading = Reading.of_level(self.now, Level(2, self.pick([True, False])), 0.1)
            elif trigger is KAFKA:
                reading = replace(reading, partitions=Partitions(min(self.ready, 4), 4, self.tapped))
            elif self.stale:
                reading = replace(reading, stale=True, unacked=self.random.randrange(4))
            elif self.tapped:
                reading = replace(reading, arrivals=self.arrivals)
            yield QueueRead(self.now, "uid", trigger.key, reading)

    def add_job(self, name, **fields):
        uid = f"job-{next(self.numbers)}"
        self.jobs.setdefault(name, JobRecord("ns", name, uid, "uid", self.record.rules.template, **fields))
        return JobChanged(self.now, self.jobs[name])

    def answer(self):
        if not self.commands:
            return
        command, result = self.commands.pop(0), self.pick(["done"] * 6 + ["refused", "unknown"])
        events = list(self.carry_out(command)) if result == "done" else []
        ended = CommandEnded(self.now, "uid", command.id, result, "" if result == "done" else "No")
        quick_watch = isinstance(command, TakeMessages) or self.random.random() < 0.5
        yield from [*events, ended] if quick_watch else [ended, *events]

    def carry_out(self, command):
        match command:
            case MeasureQueues():
                yield from self.read()
            case CreateJob() if self.record.keda != "shadow":
                yield self.add_job(command.name, parallelism=command.pods or 1)
            case TakeMessages():
                tickets = [next(self.numbers) for _ in range(min(command.count, self.ready))]
                taken = tuple(TakenMessage(ticket, f"m{ticket:010}") for ticket in tickets)
                yield MessagesTaken(self.now, "uid", taken)
            case DispatchMessage():
                yield self.add_job(command.job.name, dispatched_by="worker", holds_payload=True)
            case ReleaseJob() if job := self.jobs.get(command.job.name):
                self.jobs[job.name] = replace(job, holds_payload=False)
                yield JobChanged(self.now, self.jobs[job.name])
            case DeleteJob() if command.job.name in self.jobs:
                yield JobDeleted(self.now, self.jobs.pop(command.job.name))

    def move_pod(self):
        if not (jobs := [job for job in self.jobs.values() if not job.ended]):
            return
        job = self.random.choice(jobs)
        place = (job.uid, self.random.randrange(job.parallelism))
        pod = self.pods.pop(place, None)
        if pod is None:
            name = f"pod-{next(self.numbers)}"
            pod = PodRecord("ns", name, name, job.name, "Pending", job.uid, "1")
        elif pod.phase == "Failed" or self.random.random() < 0.05:
            yield PodDeleted(self.now, pod)
            return
        elif pod.phase == "Pending":
            troubles = [{}, {"has_run": True, "init_ran": True}, {"stuck": "ErrImagePull"}]
            pod = replace(pod, node="node", **self.pick([{"phase": "Running", "stuck": ""}, *troubles]))
        elif pod.phase == "Running":
            ends = [{"phase": "Succeeded"}, {"phase": "Failed"}, {"restarts": pod.restarts + 1}]
            ends += [{"crashed": not pod.crashed}, {"crashed": True, "others_run": True, "stuck": "Dead"}]
            pod = replace(pod, **self.pick(ends if pod.conditions else [{"conditions": ("Ready",)}, *ends]))
        self.pods[place] = pod
        yield PodChanged(self.now, pod)

    def move_job(self):
        if not self.jobs:
            return
        job = self.random.choice(list(self.jobs.values()))
        pod, luck = self.pods.get((job.uid, 0)), self.random.random()
        if luck < 0.05:
            yield JobDeleted(self.now, self.jobs.pop(job.name))
        elif luck < 0.1:
            yield ClaimReported(self.now, self.now, "ns", job.uid)
        elif luck < 0.15:
            self.jobs[job.name] = replace(job, deleting=True)
            yield JobChanged(self.now, self.jobs[job.name])
        elif pod and pod.phase in ("Succeeded", "Failed") and not job.ended:
            ended = "Complete" if pod.phase == "Succeeded" else "Failed"
            self.jobs[job.name] = replace(job, ended=ended, ended_at=self.now // 1)
            yield JobChanged(self.now, self.jobs[job.name])
