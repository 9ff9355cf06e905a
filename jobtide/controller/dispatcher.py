"""Carrying out the commands of dispatch, between a broker and the cluster. Payloads go no further in."""

import asyncio
import logging
from contextlib import AsyncExitStack
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import partial
from hashlib import sha256
from itertools import count
from typing import assert_never
from weakref import WeakValueDictionary

import orjson

from jobtide.connectors.hosts import AllowedHosts
from jobtide.connectors.kubernetes.dispatched import Stored
from jobtide.connectors.kubernetes.errors import DONE, Outcome
from jobtide.connectors.kubernetes.manifests import Catalog
from jobtide.connectors.kubernetes.payloads import GONE, Payloads
from jobtide.connectors.mailbox import OUR_HEADERS, REASON_HEADER, Delivery, Details, Mailbox
from jobtide.connectors.pool import Pool
from jobtide.controller.routes import Route, Routes
from jobtide.pipeline.commands import (
    CheckPayload,
    DispatchCommand,
    DispatchMessage,
    ForwardPayload,
    ParkMessage,
    ReleaseJob,
    SettleMessage,
    TakeMessages,
)
from jobtide.pipeline.events import Clock, Emit
from jobtide.pipeline.events.queues import MessagesTaken, ParkedFound, TakenMessage
from jobtide.pipeline.records.problem import ProblemError
from jobtide.pipeline.specs.reading import Blueprint

CONNECTIONS_LINGER_S = 30.0  # so that a run of dead letters shares one
_LAST_TIME = 2**37

log = logging.getLogger(__name__)


@dataclass(slots=True)
class _Intake:
    """One ScaledJob's way to its queue."""

    route: Route | None = None
    mailbox: Mailbox | None = None
    closing: AsyncExitStack = field(default_factory=AsyncExitStack)
    held: dict[int, tuple[Delivery, Stored]] = field(default_factory=dict)  # by ticket
    users: set[asyncio.Task[object]] = field(default_factory=set)


class Dispatcher:
    def __init__(
        self,
        allowed: AllowedHosts,
        routes: Routes,
        payloads: Payloads,
        catalog: Catalog,
        emit: Emit,
        clock: Clock,
    ) -> None:
        self._allowed, self._routes, self._payloads, self._catalog = allowed, routes, payloads, catalog
        self._emit, self._clock = emit, clock
        self._intakes: dict[str, _Intake] = {}
        self._closing: set[asyncio.Task[None]] = set()
        self._tickets = count(1)
        self._releases: WeakValueDictionary[str, asyncio.Semaphore] = WeakValueDictionary()  # by ScaledJob
        self._complaint = ""
        self._connections = Pool(CONNECTIONS_LINGER_S)

    def update(self, uid: str, blueprint: Blueprint | None) -> None:
        if not (blueprint and blueprint.spec.dispatch) and (intake := self._intakes.pop(uid, None)):
            task = asyncio.create_task(_close(intake))
            self._closing.add(task)
            task.add_done_callback(self._closing.discard)

    async def aclose(self) -> None:
        for uid in list(self._intakes):
            self.update(uid, None)
        await asyncio.gather(*self._closing)
        await self._connections.aclose()

    async def carry_out(self, command: DispatchCommand) -> Outcome:
        """Leaves an `ApiError` of no special meaning to its caller."""
        try:
            match command:
                case TakeMessages():
                    return await self._take(command)
                case DispatchMessage() | ParkMessage() | SettleMessage():
                    return await self._see_through(command)
                case ForwardPayload():
                    return await self._payloads.forward(command, partial(self._complete, command))
                case CheckPayload():
                    if command.line:
                        parked = await self._payloads.find_parked(command)
                        self._emit(ParkedFound(self._clock(), command.scaled_job, command.line, parked))
                    return await self._payloads.check(command)
                case ReleaseJob(parting="Complete", abandoned=()):
                    return await self._release(command)
                case ReleaseJob():
                    # Each holds a payload while it waits for its broker.
                    async with self._releases.setdefault(command.scaled_job, asyncio.Semaphore(8)):
                        return await self._release(command)
                case _:
                    assert_never(command)
        except ProblemError as error:
            return Outcome("unknown", error.problem.reason, error.problem.message)

    def _open(self, route: Route, closing: AsyncExitStack, created_at: float = 0.0) -> Mailbox:
        return route.open(closing, self._allowed, self._connections, created_at)

    async def _take(self, command: TakeMessages) -> Outcome:
        uid = command.scaled_job
        if command.probe and (verdict := await self._payloads.probe(command)) != DONE:
            return verdict
        blueprint = self._catalog.get(uid)
        if blueprint is None or blueprint.spec.dispatch is None:
            return GONE
        intake = _use(self._intakes.setdefault(uid, _Intake()))
        route = await self._routes.of_blueprint(blueprint)
        if intake.mailbox is None or route != intake.route:
            earlier, intake.closing, intake.mailbox = intake.closing, AsyncExitStack(), None
            async with earlier:
                intake.mailbox, intake.route = self._open(route, intake.closing, blueprint.created_at), route
        messages, order_by = [], blueprint.spec.dispatch.order_by
        for delivery in await intake.mailbox.take(command.count, command.expected):
            ticket, message = next(self._tickets), delivery.message
            details = intake.mailbox.describe(message)
            stored = Stored(message, route.packed, _as_json(details, route))
            intake.held[ticket] = delivery, stored
            value = (
                details.key if order_by == "key" else order_by and stored.header(order_by.partition(":")[2])
            )
            order = sha256(value.encode()).hexdigest()[:20] if value else ""
            facts = (len(message.body), stored.is_too_large, delivery.again, order, details.time)
            messages.append(TakenMessage(ticket, delivery.key, *facts))
        self._emit(MessagesTaken(self._clock(), uid, tuple(messages)))
        return DONE

    async def _see_through(self, command: DispatchMessage | ParkMessage | SettleMessage) -> Outcome:
        intake = self._intakes.get(command.scaled_job)
        if intake is None or command.ticket not in intake.held:
            return GONE
        delivery, stored = _use(intake).held[command.ticket]
        outcome, last_step = DONE, delivery.ack
        if isinstance(command, DispatchMessage):
            outcome = await self._payloads.fill(command, stored)
        elif isinstance(command, ParkMessage):
            outcome = await self._payloads.park(command, stored)
        elif command.how == "dead-letter":
            await self._dead_letter(command, stored, {REASON_HEADER: command.reason})
        elif command.how == "requeue":
            last_step = delivery.requeue
        if outcome.result != "done":
            return outcome
        del intake.held[command.ticket]
        try:
            await last_step()
        except ProblemError as error:
            return Outcome("done", "NotAcked", error.problem.message)
        return outcome

    async def _complete(self, command: ForwardPayload, stored: Stored) -> Stored:
        """A payload that an earlier release has stored has no message.json."""
        if stored.details:
            return stored
        uid = command.scaled_job
        route = await self._routes.of_payload(stored.route, command.namespace, uid, self._catalog.get(uid))
        async with AsyncExitStack() as closing:
            details = self._open(route, closing).describe(stored.message)
        return Stored(stored.message, stored.route, _as_json(details, route))

    async def _release(self, command: ReleaseJob) -> Outcome:
        async def dead_letter(stored: Stored, had_job: bool) -> None:
            headers = {f"{OUR_HEADERS}{name}": value for name, value in command.evidence if had_job}
            reason = command.parting if had_job else "Deleted"
            await self._dead_letter(command, stored, {REASON_HEADER: reason, **headers})

        return await self._payloads.release(command, dead_letter)

    async def _dead_letter(
        self, command: SettleMessage | ReleaseJob, stored: Stored, headers: dict[str, str]
    ) -> None:
        uid, namespace = command.scaled_job, command.namespace
        try:
            route = await self._routes.of_payload(stored.route, namespace, uid, self._catalog.get(uid))
            async with AsyncExitStack() as closing:
                await self._open(route, closing).dead_letter(route.dead_letter, stored.message, headers)
        except ProblemError as error:
            message = f"a payload is kept until it can be dead-lettered: {error}"
            # A deleted ScaledJob has no status to say so.
            if self._catalog.get(uid) is None and message != self._complaint:
                self._complaint = message
                log.warning("In %s, %s", namespace, message)
            raise ProblemError("DeadLetterFailing", message) from None


def _as_json(details: Details, route: Route) -> bytes:
    is_a_date = details.time is not None and 0 < details.time < _LAST_TIME
    return orjson.dumps(
        {
            "id": details.id,
            "key": details.key,
            "headers": dict(details.headers),
            "contentType": details.content_type,
            "time": datetime.fromtimestamp(details.time or 0, UTC) if is_a_date else None,
            "queue": route.queue,
        },
        option=orjson.OPT_UTC_Z,
    )


def _use(intake: _Intake) -> _Intake:
    """The intake stays open until this command has ended, so that a Job that is being made gets its ack."""
    task = asyncio.current_task()
    assert task
    intake.users.add(task)
    task.add_done_callback(intake.users.discard)
    return intake


async def _close(intake: _Intake) -> None:
    if intake.users:
        await asyncio.wait(intake.users)
    await intake.closing.aclose()
