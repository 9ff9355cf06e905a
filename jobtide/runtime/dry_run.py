"""Standing in for the cluster's writer under `--dry-run`."""

from functools import partial

from jobtide.runtime.driver import Driver
from pipeline.commands import ClusterCommand, CreateJob, DeleteJob
from pipeline.events.cluster import JobChanged, JobDeleted
from pipeline.events.process import CommandEnded
from pipeline.records.workload import JobRecord


class DryRunWriter:
    """Tells the engine that each command worked. A Job that it would have made stays pending."""

    def __init__(self, driver: Driver) -> None:
        self._driver = driver

    def submit(self, command: ClusterCommand) -> None:
        soon = self._driver.emit_soon
        soon(partial(CommandEnded, scaled_job=command.scaled_job, command=command.id, result="done"))
        if isinstance(command, CreateJob):
            template = self._driver.engine.store.scaled_jobs[command.scaled_job].jobs[command.name].template
            job = JobRecord(
                command.namespace, command.name, f"dry-run-{command.id}", command.scaled_job, template
            )
            soon(partial(JobChanged, record=job))
        elif isinstance(command, DeleteJob):
            job = JobRecord(command.namespace, command.job.name, command.job.uid, command.scaled_job)
            soon(partial(JobDeleted, record=job))

    async def drain(self, timeout_s: float) -> None:
        """Nothing is ever in flight."""
