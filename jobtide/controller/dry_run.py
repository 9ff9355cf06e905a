"""Standing in for the cluster's writer under `--dry-run`."""

import asyncio
from collections.abc import Callable
from functools import partial

from jobtide.controller.driver import Driver
from jobtide.pipeline.commands import (
    ClusterCommand,
    CreateJob,
    DeleteJob,
    DispatchCommand,
    DispatchMessage,
    TakeMessages,
)
from jobtide.pipeline.events import Clock, Event
from jobtide.pipeline.events.cluster import JobChanged, JobDeleted
from jobtide.pipeline.events.process import CommandEnded
from jobtide.pipeline.events.queues import MessagesTaken, TakenMessage
from jobtide.pipeline.records.workload import JobRecord
from jobtide.strategies.jobs.beside_keda import IMAGINED_MAX

_ENOUGH = ("DryRunLimit", f"a dry run stops at {IMAGINED_MAX} unfinished Jobs")


class DryRunWriter:
    """Tells the engine that each command worked. A Job that it would have made stays pending."""

    def __init__(self, driver: Driver, clock: Clock) -> None:
        self._driver, self._clock = driver, clock

    def submit(self, command: ClusterCommand | DispatchCommand) -> None:
        def soon(make: Callable[[float], Event]) -> None:
            asyncio.get_running_loop().call_soon(lambda: self._driver.emit(make(self._clock())))

        if isinstance(command, CreateJob) and self._has_enough(command.scaled_job):
            soon(lambda time: CommandEnded(time, command.scaled_job, command.id, "refused", *_ENOUGH))
            return
        if isinstance(command, TakeMessages):
            soon(partial(MessagesTaken, scaled_job=command.scaled_job, messages=self._make_up(command)))
        soon(partial(CommandEnded, scaled_job=command.scaled_job, command=command.id, result="done"))
        if isinstance(command, CreateJob | DispatchMessage):
            template = self._driver.engine.store.scaled_jobs[command.scaled_job].jobs[command.name].template
            job = JobRecord(
                command.namespace, command.name, f"dry-run-{command.id}", command.scaled_job, template
            )
            soon(partial(JobChanged, record=job))
        elif isinstance(command, DeleteJob):
            job = JobRecord(command.namespace, command.job.name, command.job.uid, command.scaled_job)
            soon(partial(JobDeleted, record=job))

    def _has_enough(self, scaled_job: str) -> bool:
        """No quota or API server holds imagined Jobs back."""
        state = self._driver.engine.store.scaled_jobs[scaled_job]
        return state.unfinished - len(state.creation.unsettled) >= IMAGINED_MAX

    def _make_up(self, command: TakeMessages) -> tuple[TakenMessage, ...]:
        """Nothing is taken, so the depth still includes the messages that have been made up."""
        state = self._driver.engine.store.scaled_jobs[command.scaled_job]
        made = state.creation.created
        numbers = range(made, min(made + command.count, state.waiting or 0))
        return tuple(TakenMessage(number, f"dry{number}") for number in numbers)

    async def drain(self, timeout_s: float) -> None:
        """Nothing is ever in flight."""
