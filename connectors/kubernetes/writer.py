"""Carries out the engine's commands on the cluster, and reports one outcome for each."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from contextlib import suppress

from jobtide.connectors.hosts import AllowedHosts
from jobtide.connectors.kubernetes.client import KubernetesClient
from jobtide.connectors.kubernetes.errors import ApiError, Outcome, outcome_of
from jobtide.connectors.kubernetes.keda import write_keda_status
from jobtide.connectors.kubernetes.manifests import Catalog
from jobtide.connectors.kubernetes.nodes.writes import NodeOutcome, NodeWrites
from jobtide.connectors.kubernetes.writes import (
    JobCreator,
    delete_job,
    explain_job,
    set_deadline,
    write_status,
)
from jobtide.pipeline.commands import (
    CreateJob,
    DeleteJob,
    DispatchCommand,
    ExplainJob,
    SetDeadline,
    TakeMessages,
    Write,
    WriteStatus,
)
from jobtide.pipeline.events import Clock, Emit
from jobtide.pipeline.events.nodes import NodeCommandEnded
from jobtide.pipeline.events.process import CommandEnded
from jobtide.pipeline.node_commands import NodeCommand

log = logging.getLogger(__name__)


class ClusterWriter:
    """Never retries: whether a command is still wanted is for the engine to say."""

    def __init__(
        self,
        client: KubernetesClient,
        catalog: Catalog,
        emit: Emit,
        clock: Clock,
        dispatch: Callable[[DispatchCommand], Awaitable[Outcome]] | None = None,
        allowed: AllowedHosts | None = None,
    ) -> None:
        """`dispatch` carries out the commands that also involve a broker. `allowed` is for webhooks."""
        self._client, self._catalog, self._dispatch = client, catalog, dispatch
        self._emit, self._clock = emit, clock
        self._creator = JobCreator(client, catalog)
        self._nodes = NodeWrites(client, allowed or AllowedHosts(), clock)
        self._running: dict[asyncio.Task[Outcome | NodeOutcome], Write] = {}
        self._cancelling = False

    def submit(self, command: Write) -> None:
        task = asyncio.create_task(self._carry_out(command))
        self._running[task] = command
        # A callback, because a task that is cancelled before its first step runs none of its code.
        task.add_done_callback(self._report)
        if self._cancelling:
            task.cancel()

    async def drain(self, timeout_s: float) -> None:
        """Wait for all commands, also those that their outcomes lead to. What is left ends as unknown."""
        for task, command in self._running.items():
            # It may be a long poll, and its messages would only go back.
            if isinstance(command, TakeMessages):
                task.cancel()
        with suppress(TimeoutError):
            async with asyncio.timeout(timeout_s):
                while self._running:
                    await asyncio.wait(self._running)
        if self._running:
            self._cancelling = True
            for task in self._running:
                task.cancel()
            try:
                await asyncio.wait(self._running)
            finally:
                self._cancelling = False

    async def _carry_out(self, command: Write) -> Outcome | NodeOutcome:
        try:
            match command:
                case CreateJob():
                    return await self._creator.create(command)
                case WriteStatus():
                    if command.kedas:
                        return await write_keda_status(self._client, command)
                    is_first = self._catalog.take_first_status(command.scaled_job)
                    return await write_status(self._client, command, is_first=is_first)
                case DeleteJob():
                    return await delete_job(self._client, command)
                case ExplainJob():
                    return await explain_job(self._client, command)
                case SetDeadline():
                    return await set_deadline(self._client, command)
                case _ if isinstance(command, NodeCommand):
                    return await self._nodes.carry_out(command)
                case _:
                    assert self._dispatch
                    return await self._dispatch(command)
        except ApiError as error:
            return outcome_of(error)

    def _report(self, task: asyncio.Task[Outcome | NodeOutcome]) -> None:
        command = self._running.pop(task)
        outcome: Outcome | NodeOutcome
        if task.cancelled():
            outcome = Outcome("unknown", "Cancelled", "jobtide is stopping")
        elif error := task.exception():
            where = (
                f"for {command.subject}" if isinstance(command, NodeCommand) else f"in {command.namespace}"
            )
            log.error("%s %s failed", type(command).__name__, where, exc_info=error)
            outcome = Outcome("unknown", "InternalError", f"jobtide failed with {type(error).__name__}")
        else:
            outcome = task.result()
        if isinstance(command, NodeCommand):
            self._emit(NodeCommandEnded(self._clock(), command.subject, command.id, *outcome))
        else:
            self._emit(CommandEnded(self._clock(), command.scaled_job, command.id, *outcome[:3]))
