"""The engine on events that are written by hand, so that a test sets each pod and reading itself."""

from dataclasses import replace

from jobtide.pipeline.commands import CreateJob, DeleteJob, MeasureQueues, WriteStatus
from jobtide.pipeline.engine import Engine
from jobtide.pipeline.events.cluster import JobChanged, JobDeleted, Listed, PodChanged, ScaledJobChanged
from jobtide.pipeline.events.process import CommandEnded, Tick
from jobtide.pipeline.events.queues import QueueRead, Reading
from jobtide.pipeline.records.scaled_job import Rules, SavedStatus, ScaledJobRecord, TriggerRecord
from jobtide.pipeline.records.workload import JobRecord, PodRecord
from jobtide.pipeline.specs.notation import parse_ranges
from jobtide.strategies.jobs import job_stages
from tests.pipeline.snapshots import through_snapshot


class Rig:
    """Jobs go by their place in `jobs`, and pods by a number of the test's choosing."""

    def __init__(self, keda=None, **rules):
        rules = Rules(
            **{"triggers": (TriggerRecord("q", "rabbitmq", "work", 1.0),), "template": "t", **rules}
        )
        self.record = ScaledJobRecord("ns", "worker", "uid", rules=rules, keda=keda)
        self.now, self.ready, self.arrivals = 1000.0, 0, 0
        self.jobs, self.pods, self.commands, self.decisions = [], {}, [], []
        self.restart()

    @property
    def state(self):
        return self.engine.store.scaled_jobs["uid"]

    @property
    def sizes(self):
        return [job.parallelism for job in self.jobs]

    def restart(self):
        self.engine = Engine(job_stages())
        self.step(ScaledJobChanged, self.record)
        for job in self.jobs:
            self.step(JobChanged, job)
        for pod in self.pods.values():
            self.step(PodChanged, pod)
        for kind in ("scaledjobs", "jobs", "pods"):
            self.step(Listed, kind)
        self._read()
        self.wait(0.5)

    def step(self, kind, *fields):
        self.now += 1e-4
        output = self.engine.step(kind(self.now, *fields))
        self.commands += output.commands
        self.decisions += output.decisions
        for command in output.commands:
            self.step(CommandEnded, "uid", command.id, "done")
            if isinstance(command, MeasureQueues):
                self._read()
            elif self.record.keda != "shadow":
                self._carry_out(command)

    def _carry_out(self, command):
        if isinstance(command, CreateJob):
            self.add_job(command.name, parallelism=command.pods or 1)
        elif isinstance(command, DeleteJob):
            self.step(JobDeleted, next(job for job in self.jobs if job.name == command.job.name))
        elif isinstance(command, WriteStatus):
            ledger = command.status["ledger"]
            saved = SavedStatus(ledger["sequence"], parse_ranges(ledger["unclaimed"]))
            self.record = replace(self.record, saved=saved)

    def _read(self):
        self.step(QueueRead, "uid", "q", Reading(self.now + 1e-4, self.ready, 0, self.arrivals, 0.1))

    def wait(self, seconds):
        end = self.now + seconds
        while (wake := self.engine.next_wake) is not None and wake <= end:
            self.now = max(self.now, wake)
            self.step(Tick)
        self.now = max(self.now, end)
        store = self.engine.store
        assert through_snapshot(store) == store

    def publish(self, count, wait_s=2.0):
        self.ready += count
        self.arrivals += count
        self._read()
        self.wait(wait_s)

    def take(self, count):
        self.ready -= count
        self._read()

    def edit(self, **rules):
        self.record = replace(self.record, rules=replace(self.record.rules, **rules))
        self.step(ScaledJobChanged, self.record)

    def add_job(self, name, **fields):
        self.jobs.append(JobRecord("ns", name, f"{name}-uid", "uid", "t", "1", **fields))
        self.step(JobChanged, self.jobs[-1])

    def change_job(self, index, **fields):
        self.jobs[index] = replace(self.jobs[index], **fields)
        self.step(JobChanged, self.jobs[index])

    def change_pods(self, index, numbers, phase, **fields):
        job = self.jobs[index]
        for number in numbers:
            name = f"{job.name}-{number}"
            self.pods[name] = PodRecord("ns", name, name, job.name, phase, job.uid, "1", **fields)
            self.step(PodChanged, self.pods[name])

    def decided(self, type):
        return [each for each in self.decisions if each.type == type]
