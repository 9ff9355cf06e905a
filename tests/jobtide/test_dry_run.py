import asyncio

from jobtide.runtime.clock import SteadyClock
from jobtide.runtime.driver import Driver
from jobtide.runtime.dry_run import DryRunWriter
from pipeline.commands import CreateJob
from pipeline.engine import Engine
from pipeline.events.cluster import Listed, ScaledJobChanged
from pipeline.events.queues import QueueRead, Reading
from pipeline.records.scaled_job import Rules, ScaledJobRecord, TriggerRecord
from strategies.jobs import job_stages


async def test_a_huge_minimum_is_imagined_only_so_far(monkeypatch):
    monkeypatch.setattr("jobtide.runtime.dry_run.IMAGINED_MAX", 50)
    monkeypatch.setattr("strategies.jobs.create.UNSETTLED_MAX", 10)
    clock, held = SteadyClock(), []
    driver = Driver(Engine(job_stages(), mode="dry-run"), clock)
    writer = DryRunWriter(driver)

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
