"""Carrying out the commands of dispatch, between a broker and the cluster. Payloads go no further in."""

import asyncio
import logging
from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import count
from typing import assert_never
from weakref import WeakValueDictionary

from jobtide.connectors.kubernetes.catalog import Catalog
from jobtide.connectors.kubernetes.outcomes import DONE, Outcome
from jobtide.connectors.kubernetes.payloads import Payloads, Stored
from jobtide.connectors.parcels import JOB_HEADER, REASON_HEADER, Courier, Delivery, Intake
from jobtide.controller.routes import Route, Routes
from jobtide.pipeline.commands import (
    CheckPayload,
    DispatchCommand,
    DispatchMessage,
    ReleaseJob,
    SettleMessage,
    TakeMessages,
)
from jobtide.pipeline.events import Clock, Emit
from jobtide.pipeline.events.queues import MessagesTaken, TakenMessage
from jobtide.pipeline.records.problem import ProblemError
from jobtide.pipeline.specs.dispatch import takes_from
from jobtide.pipeline.specs.reading import Blueprint

_GONE = Outcome("refused", "Gone", "the ScaledJob was deleted, or no longer dispatches")

log = logging.getLogger(__name__)


@dataclass(slots=True)
class _Line:
    """One ScaledJob's way to its queue."""

    route: Route | None = None
    intake: Intake | None = None
    held: dict[int, tuple[Delivery, Stored]] = field(default_factory=dict)  # by ticket
    users: set[asyncio.Task[object]] = field(default_factory=set)


class Dispatcher:
    def __init__(
        self,
        couriers: Mapping[str, Courier],
        routes: Routes,
        payloads: Payloads,
        catalog: Catalog,
        emit: Emit,
        clock: Clock,
    ) -> None:
        self._couriers, self._routes, self._payloads, self._catalog = couriers, routes, payloads, catalog
        self._emit, self._clock = emit, clock
        self._lines: dict[str, _Line] = {}
        self._closing: set[asyncio.Task[None]] = set()
        self._tickets = count(1)
        self._releases: WeakValueDictionary[str, asyncio.Semaphore] = WeakValueDictionary()  # by ScaledJob
        self._complaint = ""

    def update(self, uid: str, blueprint: Blueprint | None) -> None:
        if not (blueprint and blueprint.spec.dispatch) and (line := self._lines.pop(uid, None)):
            task = asyncio.create_task(_close(line))
            self._closing.add(task)
            task.add_done_callback(self._closing.discard)

    async def aclose(self) -> None:
        for uid in list(self._lines):
            self.update(uid, None)
        await asyncio.gather(*self._closing)
        for courier in self._couriers.values():
            await courier.aclose()

    async def carry_out(self, command: DispatchCommand) -> Outcome:
        """Leaves an `ApiError` of no special meaning to its caller."""
        try:
            match command:
                case TakeMessages():
                    return await self._take(command)
                case DispatchMessage() | SettleMessage():
                    return await self._see_through(command)
                case CheckPayload():
                    return await self._payloads.check(command)
                case ReleaseJob():
                    # Each holds a payload while it waits for its broker.
                    async with self._releases.setdefault(command.scaled_job, asyncio.Semaphore(8)):
                        return await self._release(command)
                case _:
                    assert_never(command)
        except ProblemError as error:
            return Outcome("unknown", error.problem.reason, error.problem.message)

    async def _take(self, command: TakeMessages) -> Outcome:
        uid = command.scaled_job
        if command.probe and (verdict := await self._payloads.probe(command)) != DONE:
            return verdict
        blueprint = self._catalog.get(uid)
        if blueprint is None or blueprint.spec.dispatch is None:
            return _GONE
        line = _use(self._lines.setdefault(uid, _Line()))
        route = await self._routes.of_blueprint(blueprint)
        if line.intake is None or route != line.route:
            trigger, since = route.trigger, takes_from(route.trigger.trigger, blueprint.created_at)
            earlier, line.route = line.intake, None
            line.intake = self._couriers[trigger.trigger.type].intake(
                trigger.settings, route.parameters, since
            )
            line.route = route
            if earlier:
                await earlier.aclose()
        messages = []
        for delivery in await line.intake.take(command.count, command.expected):
            ticket, stored = next(self._tickets), Stored(delivery.parcel, route.packed)
            line.held[ticket] = delivery, stored
            size_bytes = len(delivery.parcel.body)
            messages.append(
                TakenMessage(ticket, delivery.key, size_bytes, stored.is_too_large, delivery.again)
            )
        self._emit(MessagesTaken(self._clock(), uid, tuple(messages)))
        return DONE

    async def _see_through(self, command: DispatchMessage | SettleMessage) -> Outcome:
        line = self._lines.get(command.scaled_job)
        if line is None or command.ticket not in line.held:
            return _GONE
        delivery, stored = _use(line).held[command.ticket]
        last_step = delivery.ack
        if isinstance(command, DispatchMessage):
            if (outcome := await self._payloads.fill(command, stored)) != DONE:
                return outcome
        elif command.how == "dead-letter":
            await self._dead_letter(command, stored, {REASON_HEADER: command.reason})
        elif command.how == "requeue":
            last_step = delivery.requeue
        del line.held[command.ticket]
        try:
            await last_step()
        except ProblemError as error:
            return Outcome("done", "NotAcked", error.problem.message)
        return DONE

    async def _release(self, command: ReleaseJob) -> Outcome:
        headers = {REASON_HEADER: command.parting, JOB_HEADER: command.job.name}
        return await self._payloads.release(
            command, lambda stored: self._dead_letter(command, stored, headers)
        )

    async def _dead_letter(
        self, command: SettleMessage | ReleaseJob, stored: Stored, headers: dict[str, str]
    ) -> None:
        uid, namespace = command.scaled_job, command.namespace
        try:
            route = await self._routes.of_payload(stored.route, namespace, uid, self._catalog.get(uid))
            trigger = route.trigger
            await self._couriers[trigger.trigger.type].dead_letter(
                trigger.settings, route.parameters, route.dead_letter, stored.parcel, headers
            )
        except ProblemError as error:
            message = f"a payload is kept until it can be dead-lettered: {error}"
            # A deleted ScaledJob has no status to say so.
            if self._catalog.get(uid) is None and message != self._complaint:
                self._complaint = message
                log.warning("In %s, %s", namespace, message)
            raise ProblemError("DeadLetterFailing", message) from None


def _use(line: _Line) -> _Line:
    """The line stays open until this command has ended, so that a Job that is being made gets its ack."""
    task = asyncio.current_task()
    assert task
    line.users.add(task)
    task.add_done_callback(line.users.discard)
    return line


async def _close(line: _Line) -> None:
    if line.users:
        await asyncio.wait(line.users)
    if line.intake:
        await line.intake.aclose()
