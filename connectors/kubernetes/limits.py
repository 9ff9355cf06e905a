"""Limits on requests in flight, such that slow namespaces can't use them up.

An admission webhook may hold a request for 30 s, and the API server counts it against jobtide's quota of
requests all that time. So there are two pools. A request starts in the quick one, and may stay for `SLOW_S`.
Then it moves to the slow one, or is given up if that is full. Its namespace goes straight to the slow pool
from then on, until a reply is quick or it is due another try.

Namespaces take turns, and half of each pool is kept for those that have no request in it.
"""

import asyncio
import random
from collections import Counter, deque
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, field

from jobtide.connectors.kubernetes.errors import NO_REPLY, ApiError

SLOW_S = 0.5
RETRY_QUICK_S = 5.0  # the least time for which a namespace counts as slow
WAITING_MAX = 20_000  # for each namespace; one more fails at once


@dataclass(slots=True)
class _Pool:
    size: int
    used: Counter[str] = field(default_factory=Counter)  # by namespace
    queue: dict[str, None] = field(default_factory=dict)  # the namespaces that wait, in turn

    def has_room(self, namespace: str) -> bool:
        return self.used.total() < (self.size // 2 if namespace in self.used else self.size)


@dataclass(slots=True)
class _Request:
    admitted: asyncio.Event = field(default_factory=asyncio.Event)
    pool: _Pool | None = None
    withdrawn: bool = False


class RequestLimit:
    """For one kind of request. First come, first served in each namespace."""

    def __init__(self, per_namespace: int, pool_size: int) -> None:
        self._per_namespace = per_namespace
        self._quick, self._slow = _Pool(pool_size), _Pool(pool_size)
        self._waiting: dict[str, deque[_Request]] = {}
        self._slow_namespaces: dict[str, asyncio.TimerHandle] = {}

    @asynccontextmanager
    async def turn(self, namespace: str) -> AsyncIterator[None]:
        waiting = self._waiting.setdefault(namespace, deque())
        if len(waiting) >= WAITING_MAX:
            raise ApiError(NO_REPLY, "Overloaded", f"{WAITING_MAX} requests already wait in {namespace}")
        waiting.append(request := _Request())
        self._admit(namespace)
        loop = asyncio.get_running_loop()
        try:
            await request.admitted.wait()
            async with asyncio.timeout(None) as deadline:
                timer = loop.call_later(SLOW_S, self._turn_slow, namespace, request, deadline)
                try:
                    yield
                finally:
                    timer.cancel()
                    self._judge(namespace, slow=loop.time() >= timer.when())
        except TimeoutError:
            cause = f"the API server is slow to answer in {namespace or 'the cluster'}, as in many others"
            raise ApiError(NO_REPLY, "Timeout", f"{cause}; look at its admission webhooks") from None
        finally:
            request.withdrawn = True
            self._move(namespace, request, None)
            self._admit(namespace)

    def _turn_slow(self, namespace: str, request: _Request, deadline: asyncio.Timeout) -> None:
        if request.pool is self._quick:
            if self._slow.has_room(namespace):
                self._move(namespace, request, self._slow)
            else:
                deadline.reschedule(0)
        self._judge(namespace, slow=True)

    def _judge(self, namespace: str, *, slow: bool) -> None:
        if timer := self._slow_namespaces.pop(namespace, None):
            timer.cancel()
        if slow:
            # Spread out, so that all their tries together take about a quarter of the quick pool.
            pause_s = max(RETRY_QUICK_S, 3 * SLOW_S * len(self._slow_namespaces) / self._quick.size)
            self._slow_namespaces[namespace] = asyncio.get_running_loop().call_later(
                pause_s * random.uniform(1, 2), lambda: self._judge(namespace, slow=False)
            )
        self._admit(namespace)

    def _admit(self, changed: str) -> None:
        is_slow = changed in self._slow_namespaces or changed in self._slow.used
        (self._quick if is_slow else self._slow).queue.pop(changed, None)
        if changed in self._waiting:
            (self._slow if is_slow else self._quick).queue.setdefault(changed)
        for pool in (self._quick, self._slow):
            while (namespace := self._next_in(pool)) is not None:
                waiting = self._waiting[namespace]
                if not (request := waiting.popleft()).withdrawn:
                    self._move(namespace, request, pool)
                    request.admitted.set()
                del pool.queue[namespace]
                if waiting:
                    pool.queue[namespace] = None
                else:
                    del self._waiting[namespace]

    def _next_in(self, pool: _Pool) -> str | None:
        for namespace in pool.queue if pool.used.total() < pool.size else ():
            in_flight = self._quick.used[namespace] + self._slow.used[namespace]
            if in_flight < self._per_namespace and pool.has_room(namespace):
                return namespace
        return None

    def _move(self, namespace: str, request: _Request, pool: _Pool | None) -> None:
        if request.pool:
            request.pool.used -= Counter([namespace])
        if pool:
            pool.used[namespace] += 1
        request.pool = pool
