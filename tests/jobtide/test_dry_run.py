import asyncio

from jobtide.controller.driver import Driver, SteadyClock
from jobtide.controller.pretend import DryRunWriter
from jobtide.pipeline.commands import CreateJob, DispatchMessage
from jobtide.pipeline.engine import Engine
from jobtide.pipeline.events.cluster import JobChanged, Listed, PodChanged, ScaledJobChanged
from jobtide.pipeline.events.queues import QueueRead, Reading
from jobtide.pipeline.records.scaled_job import Rules, ScaledJobRecord, TriggerRecord
from jobtide.pipeline.records.workload import Assignment, JobRecord, PodRecord
from jobtide.strategies.jobs import job_stages


async def test_a_huge_minimum_is_imagined_only_so_far(monkeypatch):
    monkeypatch.setattr("jobtide.controller.pretend.IMAGINED_MAX", 50)
    monkeypatch.setattr("jobtide.strategies.jobs.act.create.UNSETTLED_MAX", 10)
    clock, held = SteadyClock(), []
    driver = Driver(Engine(job_stages(), mode="dry-run"), clock)
    writer = DryRunWriter(driver, clock)

    def listen(event, output):
        held.extend(each.data["reason"] for each in output.decisions if each.type == "command.failed")
        for command in output.commands:
            if isinstance(command, CreateJob):
                writer.submit(command)

    driver.listeners.append(listen)
    rules = Rules((TriggerRecord("q", "rabbitmq", "work", 1.0),), jobs_min=10**9, jobs_max=10**9)
    driver.emit(ScaledJobChanged(clock(), ScaledJobRecord("ns", "worker", "uid", rules=rules)))
    for kind in ("scaledjobs", "jobs", "pods"):
        driver.emit(Listed(clock(), kind))
    driver.emit(QueueRead(clock(), "uid", "q", Reading(clock(), 0)))
    for _ in range(100):
        await asyncio.sleep(0)

    assert 50 <= driver.engine.store.scaled_jobs["uid"].unfinished <= 60
    assert set(held) == {"DryRunLimit"}


async def test_each_waiting_message_is_announced_once_also_where_warm_jobs_get_them():
    clock, given = SteadyClock(), []
    driver = Driver(Engine(job_stages(), mode="dry-run"), clock)
    writer = DryRunWriter(driver, clock)

    def listen(event, output):
        given.extend(each.job.name for each in output.commands if isinstance(each, DispatchMessage))
        for command in output.commands:
            writer.submit(command)

    driver.listeners.append(listen)
    rules = Rules((TriggerRecord("q", "rabbitmq", "work", 1.0),), strategy="dispatch", jobs_min=1)
    driver.emit(ScaledJobChanged(clock(), ScaledJobRecord("ns", "worker", "uid", rules=rules)))
    warm = JobRecord("ns", "warm", "job", "uid", dispatched_by="worker", message=Assignment(warm=True))
    driver.emit(JobChanged(clock(), warm))
    driver.emit(PodChanged(clock(), PodRecord("ns", "pod", "pod", "warm", "Running", conditions=("Ready",))))
    for kind in ("scaledjobs", "jobs", "pods"):
        driver.emit(Listed(clock(), kind))
    for depth in (1, 2, 2, 2):
        driver.emit(QueueRead(clock(), "uid", "q", Reading(clock(), depth)))
        for _ in range(20):
            await asyncio.sleep(0)

    assert (given[0], len(given), len(set(given))) == ("warm", 2, 2)
