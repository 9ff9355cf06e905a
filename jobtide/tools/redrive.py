"""`jobtide redrive`: sending a ScaledJob's dead letters back to its queue.

A letter is acked only once the broker has confirmed its copy, so a kill can double one but never loses it.
Only as many are taken as were there at the start, so those that fail again meanwhile wait for the next run.
"""

import asyncio
import socket
import time
from collections import Counter
from collections.abc import Callable, Collection, Mapping
from contextlib import AbstractContextManager, AsyncExitStack, aclosing
from dataclasses import dataclass, field
from typing import Any

from jobtide.cluster import cluster_client
from jobtide.connectors.hosts import Address, AllowedHosts
from jobtide.connectors.identity import IdentityRules, identity_of
from jobtide.connectors.kubernetes.parameters import ParameterResolver
from jobtide.connectors.mailbox import REASON_HEADERS, Delivery
from jobtide.connectors.pool import Pool
from jobtide.connectors.trigger_types import read_scaled_job
from jobtide.controller.routes import Route, Routes
from jobtide.errors import InputError, RunError
from jobtide.pipeline.records.problem import ProblemError
from jobtide.tools.inspection.finding import Target, find, title_of

_BATCH = 32
_PATIENCE_S = 3.0  # for letters that were counted and don't come

Progress = Callable[[int], AbstractContextManager[Callable[[int], None]]]


@dataclass(frozen=True, slots=True)
class Request:
    target: Target
    reasons: Collection[str] = ()
    limit: int | None = None
    dry_run: bool = False
    forwards: Mapping[Address | None, Address] = field(default_factory=dict)  # None is any other address
    cluster_secrets: str | None = None
    identity_rules: IdentityRules | None = None


@dataclass(slots=True)
class Redriven:
    queue: str
    dead_letter: str
    found: int = 0
    sent: int = 0
    reasons: Counter[str] = field(default_factory=Counter)  # of those sent


def redrive(request: Request, progress: Progress) -> Redriven:
    route = asyncio.run(_find_route(request))
    result = Redriven(route.queue, route.dead_letter)
    try:
        with asyncio.Runner(loop_factory=lambda: _ForwardingLoop(request.forwards)) as runner:
            runner.run(_move(route, request, result, progress))
    except ProblemError as error:
        is_unreachable = error.problem.reason == "BrokerUnreachable" and not request.forwards
        hint = "; from outside the cluster, forward its port and pass --address" if is_unreachable else ""
        done = f"; {result.sent} had been sent back" if result.sent and not request.dry_run else ""
        raise RunError(f"{error}{hint}{done}") from None
    return result


async def _find_route(request: Request) -> Route:
    async with cluster_client() as client:
        manifest = await find(client, request.target)
        record, blueprint = read_scaled_job(manifest)
        if record.problem:
            raise RunError(f"{title_of(manifest)} is invalid: {record.problem.message}")
        if blueprint is None or blueprint.spec.dispatch is None:
            raise InputError(f"{title_of(manifest)} has no dispatch, so jobtide keeps no dead letters for it")
        try:
            resolver = ParameterResolver(client, time.time, request.cluster_secrets, request.identity_rules)
            route = await Routes(resolver).of_blueprint(blueprint)
            if identity := identity_of(route.parameters):
                await identity.token()  # which it keeps for when the cluster's client is closed
            return route
        except ProblemError as error:
            raise RunError(str(error)) from None


async def _move(route: Route, request: Request, result: Redriven, progress: Progress) -> None:
    async with aclosing(Pool()) as pool, AsyncExitStack() as closing:
        mailbox = route.open(closing, AllowedHosts(), pool)
        letters, result.found = await mailbox.open_dead_letters(route.dead_letter)
        closing.push_async_callback(letters.aclose)
        most = result.found if request.limit is None else min(request.limit, result.found)
        if request.dry_run and not request.reasons:
            result.sent = most  # Looking at a letter counts as a delivery, of which some queues allow few.
            return
        held: list[Delivery] = []
        seen, give_up_at = 0, time.monotonic() + _PATIENCE_S
        with progress(result.found if request.reasons else most) as advance:
            while seen < result.found and result.sent < most and time.monotonic() < give_up_at:
                taken = await letters.take(min(_BATCH, result.found - seen, most - result.sent), ())
                for letter in taken:
                    headers = letters.describe(letter.message).headers
                    reasons = [headers[name] for name in REASON_HEADERS if name in headers]
                    is_chosen = not request.reasons or any(each in request.reasons for each in reasons)
                    if request.dry_run:
                        held.append(letter)
                    else:
                        # One that stays goes to the back, since not every queue lets a reader skip it.
                        message = letter.message
                        await (
                            mailbox.send_back(message)
                            if is_chosen
                            else mailbox.dead_letter(route.dead_letter, message, {})
                        )
                        await letter.ack()
                    if is_chosen:
                        result.sent += 1
                        result.reasons[reasons[-1] if reasons else "Unknown"] += 1
                seen += len(taken)
                advance(seen)
                if taken:
                    give_up_at = time.monotonic() + _PATIENCE_S
                else:
                    await asyncio.sleep(0.1)
        for letter in held:
            await letter.requeue()


class _ForwardingLoop(asyncio.SelectorEventLoop):
    """Connects to a forwarded port in place of the broker, whose name is still the one that TLS checks."""

    def __init__(self, forwards: Mapping[Address | None, Address]) -> None:
        super().__init__()
        self._forwards = forwards
        self._resolved: set[Any] = set()

    def _forward(self, host: object, port: object) -> Address | None:
        named = next((to for at, to in self._forwards.items() if at == (str(host).lower(), port)), None)
        return named or self._forwards.get(None)

    async def getaddrinfo(self, host: Any, port: Any, **options: Any) -> Any:
        found = await super().getaddrinfo(*(self._forward(host, port) or (host, port)), **options)
        self._resolved.update(each[4] for each in found)
        return found

    async def sock_connect(self, sock: socket.socket, address: Any) -> None:
        # An address in numbers is never looked up.
        if address not in self._resolved and (to := self._forward(*address[:2])):
            address = (await super().getaddrinfo(*to, family=sock.family, type=sock.type))[0][4]
        await super().sock_connect(sock, address)
