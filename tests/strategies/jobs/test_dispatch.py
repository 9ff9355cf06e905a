"""The core's side of dispatch, in a world that is late, loses replies and kills the process."""

import random
from collections import Counter, deque
from dataclasses import dataclass, replace
from itertools import count

import pytest

from jobtide.pipeline.commands import (
    CheckPayload,
    DeleteJob,
    DispatchMessage,
    MeasureQueues,
    ReleaseJob,
    SettleMessage,
    TakeMessages,
)
from jobtide.pipeline.engine import Engine
from jobtide.pipeline.events.cluster import JobChanged, JobDeleted, Listed, PodChanged, ScaledJobChanged
from jobtide.pipeline.events.process import CommandEnded, Tick
from jobtide.pipeline.events.queues import MessagesTaken, QueueRead, Reading, TakenMessage
from jobtide.pipeline.records.scaled_job import Rules, ScaledJobRecord, TriggerRecord
from jobtide.pipeline.records.workload import JobRecord, PodRecord
from jobtide.strategies.jobs import job_stages
from tests.pipeline.snapshots import through_snapshot

DONE = ("done", "")


@dataclass
class Job:
    record: JobRecord
    payload: int | None = None


class World:
    """Messages are numbers. Each command is a generator, so that a crash can come between its steps."""

    def __init__(self, seed=0, messages=0, *, ids=True, **rules):
        rules = Rules((TriggerRecord("q", "rabbitmq", "q", 1),), template="t", strategy="dispatch", **rules)
        self.record = ScaledJobRecord("ns", "work", "uid", rules=rules)
        self.random, self.ids, self.now, self.numbers = random.Random(seed), ids, 0.0, count(1)
        self.queue, self.unacked, self.returns = deque(range(messages)), {}, Counter()
        self.jobs, self.succeeded, self.dead, self.decisions = {}, [], [], []
        self.losses, self.quota, self.probe_is_blind = 0.0, 10**6, False
        self.restart()

    def restart(self):
        for ticket in reversed(list(self.unacked)):
            self.give_back(ticket)
        self.engine, self.running, self.depth = Engine(job_stages()), [], None
        self.watch = deque((JobChanged, job.record) for job in self.jobs.values())
        self.watch += [
            (ScaledJobChanged, self.record),
            *((Listed, each) for each in self.engine.store.unlisted),
        ]

    def emit(self, event):
        output = self.engine.step(event)
        self.decisions += output.decisions
        self.running += [(command, self.carry_out(command)) for command in output.commands]

    def step(self):
        self.now += 0.05
        if (wake := self.engine.next_wake) is not None and wake <= self.now:
            self.emit(Tick(self.now))
        while self.watch and self.random.random() < 0.6:
            kind, what = self.watch.popleft()
            self.emit(kind(self.now, what))
        if self.depth != len(self.queue) and not self.engine.store.unlisted:
            self.depth = len(self.queue)
            self.emit(QueueRead(self.now, "uid", "q", Reading(self.now, self.depth)))
        for entry in [each for each in self.running if self.random.random() < 0.6]:
            command, steps = entry
            outcome = next(steps)
            if not outcome and self.random.random() < self.losses and not isinstance(command, MeasureQueues):
                outcome = ("unknown", "Timeout")
            if outcome:
                self.running.remove(entry)
                self.emit(CommandEnded(self.now, "uid", command.id, *outcome))
        assert sum(not job.record.ended for job in self.jobs.values()) <= self.record.rules.jobs_max

    def run(self, seconds):
        for _ in range(round(seconds / 0.05)):
            self.step()

    def give_back(self, ticket):
        self.returns[self.unacked[ticket]] += 1
        self.queue.appendleft(self.unacked.pop(ticket))

    def change(self, job, **fields):
        record = job.record = replace(job.record, **fields)
        if record.deleting and not record.holds_payload:
            del self.jobs[record.name]
        self.watch.append((JobChanged if record.name in self.jobs else JobDeleted, record))

    def end_one(self, how):
        working = [job for job in self.jobs.values() if job.payload is not None and not job.record.ended]
        if working := [job for job in working if not job.record.deleting]:
            job = self.random.choice(working)
            self.succeeded += [job.payload] * (how == "Complete")
            self.change(job, **({"deleting": True} if how == "Deleted" else {"ended": how}))

    def carry_out(self, command):
        yield
        match command:
            case MeasureQueues():
                self.depth = None
            case TakeMessages() if command.probe and len(self.jobs) >= self.quota and not self.probe_is_blind:
                yield "refused", "QuotaExceeded"
            case TakeMessages():
                taken = [self.take() for _ in range(min(command.count, len(self.queue)))]
                self.emit(MessagesTaken(self.now, "uid", tuple(taken)))
            case DispatchMessage():
                yield from self.dispatch(command)
            case SettleMessage(how="requeue"):
                self.give_back(command.ticket)
            case SettleMessage():
                self.dead += [self.unacked.pop(command.ticket)] * (command.how == "dead-letter")
            case CheckPayload() if (job := self.find(command)) and job.payload is None:
                yield "done", "PayloadMissing"
            case ReleaseJob() if job := self.find(command):
                yield from self.release(command, job)
            case DeleteJob() if job := self.find(command):
                assert job.record.ended, "a working Job is deleted"
                self.change(job, deleting=True)
        yield DONE

    def find(self, command):
        job = self.jobs.get(command.job.name)
        return job if job and job.record.uid == command.job.uid else None

    def take(self):
        ticket, message = next(self.numbers), self.queue.popleft()
        self.unacked[ticket] = message
        return TakenMessage(ticket, f"m{message if self.ids else -ticket}", again=message in self.returns)

    def dispatch(self, command):
        job = self.jobs.get(command.name)
        if job is None:
            if not command.create or len(self.jobs) >= self.quota:
                yield "refused", "QuotaExceeded" if command.create else "Leaving"
            record = JobRecord(
                "ns", command.name, f"job-{next(self.numbers)}", "uid", "t", dispatched_by="work"
            )
            job = self.jobs[command.name] = Job(record)
            self.change(job, holds_payload=True)
            yield
        if job.record.ended != "Complete" and job.payload is None:
            if job.record.ended or job.record.deleting:
                yield "refused", "Leaving"
            job.payload = self.unacked[command.ticket]
            yield
        del self.unacked[command.ticket]

    def release(self, command, job):
        if job.payload is not None and command.parting == "PayloadMissing":
            yield "refused", "Changed"
        if job.payload is not None and job.record.ended != "Complete":
            assert job.record.ended or job.record.deleting, "a working Job is deleted"
            self.dead.append(job.payload)
            job.payload = None
            yield
        if self.find(command):
            self.change(
                job, holds_payload=False, deleting=job.record.deleting or command.parting != "Complete"
            )

    def announced(self, type):
        return [each.data["reason"] for each in self.decisions if each.type == type]


@pytest.mark.parametrize("seed", range(24))
def test_no_message_is_lost_and_the_maximum_holds(seed):
    world = World(seed, 40, ids=seed % 3 > 0, jobs_max=(1, 3, 8, 50)[seed % 4], successful_kept=0)
    world.losses = 0.05
    for number in range(4000):
        world.step()
        if number == 800:
            world.losses = 0.0
        if world.losses and world.random.random() < 0.02:
            world.restart()
        if world.random.random() < 0.1:
            world.end_one(world.random.choice(("Complete", "Complete", "Failed", "Deleted")))
        if not (world.queue or world.unacked or world.jobs):
            break

    assert (list(world.queue), world.unacked, world.jobs) == ([], {}, {})
    assert set(world.succeeded + world.dead) == set(range(40))
    if world.ids:
        assert len(world.succeeded) == len(set(world.succeeded))


def test_nothing_is_taken_without_room():
    world = World(messages=10, jobs_max=2)
    world.run(100)
    assert (len(world.jobs), len(world.queue), world.unacked, world.returns) == (2, 8, {}, {})
    assert world.announced("jobs.held") == ["AtMaximum"]


def test_a_quota_sends_no_message_back_twice():
    world = World(messages=30, successful_kept=0)
    world.quota = 2
    for _ in range(40):
        world.run(15)
        world.end_one("Complete")
    assert sorted(world.succeeded) == list(range(30))
    assert max(world.returns.values()) == 1
    assert "QuotaExceeded" in world.announced("jobs.held")


def test_what_only_a_dry_run_accepts_is_dead_lettered_before_the_broker_drops_it():
    world = World(messages=1)
    world.quota, world.probe_is_blind = 0, True
    world.run(60)
    assert (world.dead, world.returns, world.announced("message.rejected")) == (
        [0],
        {0: 3},
        ["QuotaExceeded"],
    )


def test_a_pause_keeps_a_failed_job_and_lets_a_deleted_one_go():
    world = World(messages=2)
    world.run(5)
    world.emit(ScaledJobChanged(world.now, replace(world.record, paused=True)))
    world.queue.append(2)
    world.end_one("Failed")
    world.end_one("Deleted")
    world.run(100)
    assert (world.announced("jobs.delete"), len(world.jobs), list(world.queue)) == (["Deleted"], 1, [2])

    world.emit(ScaledJobChanged(world.now, world.record))
    world.run(5)
    assert (sorted(world.dead), [job.payload for job in world.jobs.values()]) == ([0, 1], [2])


def test_a_job_that_has_not_started_is_not_withdrawn_when_dispatch_is_turned_off():
    world = World(messages=2)
    world.run(5)
    rules = replace(world.record.rules, strategy="exact", template="new")
    world.emit(ScaledJobChanged(world.now, replace(world.record, rules=rules)))
    world.run(100)
    assert (len(world.jobs), world.announced("jobs.delete")) == (2, [])


def test_the_work_deadline_runs_from_the_start_of_the_pod():
    world = World(messages=1, work_deadline_s=60.0)
    world.run(30)
    assert world.announced("jobs.deadline") == []
    [name] = world.jobs
    world.emit(PodChanged(world.now, PodRecord("ns", f"{name}-x", "pod", name, "Running")))
    assert world.announced("jobs.deadline") == ["Claimed"]


def test_a_snapshot_keeps_the_books():
    world = World(messages=5)
    while not world.unacked:
        world.step()
    store = world.engine.store
    assert through_snapshot(store) == store
