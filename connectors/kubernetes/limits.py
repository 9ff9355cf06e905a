"""Limits on requests in flight, such that slow namespaces can't use them up.

An admission webhook may hold a request for 30 s. The API server's flow control counts it against jobtide all
that time, and gives a service account that has been quiet only some 50 requests at once.

So a request starts in the quick pool of its kind, and may stay there for `SLOW_S`. Then it moves to the one
slow pool, or is given up if that is full. Its flow goes straight to the slow pool from then on, until a reply
is quick or it is due another try. Flows take turns, and a third of each pool is kept for newcomers.
"""

import asyncio
import random
from collections import Counter, defaultdict, deque
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from typing import NamedTuple

from jobtide.connectors.kubernetes.errors import NO_REPLY, ApiError

SLOW_S = 0.5
SLOW_MAX = 24
RETRY_QUICK_S = 5.0  # the least time for which a flow counts as slow
TRIES_PER_S = 10  # of all slow flows together
WAITING_MAX = 20_000  # in each flow; one more fails at once

# By method and resource: the requests in flight for one namespace, and in the quick pool.
_LIMITS = {
    ("POST", "jobs"): (16, 48),
    ("POST", "secrets"): (16, 24),
    ("GET", "events"): (1, 4),  # costly for the server, and in no hurry
    ("POST", "events"): (3, 6),
    ("PATCH", "events"): (3, 6),
}
_OTHER_LIMITS = (8, 12)


class Flow(NamedTuple):
    """Requests that one webhook would hold alike. They are sent in order."""

    kind: tuple[str, str]
    namespace: str


@dataclass(slots=True)
class _Pool:
    size: int
    used: Counter[Flow] = field(default_factory=Counter)
    queue: dict[Flow, None] = field(default_factory=dict)  # those that wait, in turn

    def has_room(self, flow: Flow) -> bool:
        return self.used.total() < (2 * self.size // 3 if flow in self.used else self.size)


@dataclass(slots=True)
class _Request:
    admitted: asyncio.Event = field(default_factory=asyncio.Event)
    pool: _Pool | None = None
    withdrawn: bool = False


class RequestLimits:
    def __init__(self) -> None:
        self._quick: dict[tuple[str, str], _Pool] = {}
        self._slow = _Pool(SLOW_MAX)
        self._waiting: dict[Flow, deque[_Request]] = defaultdict(deque)
        self._slow_flows: dict[Flow, asyncio.TimerHandle] = {}
        self._on_trial: set[Flow] = set()  # slow until lately, so they send one request at a time

    @asynccontextmanager
    async def turn(self, flow: Flow) -> AsyncIterator[None]:
        if flow.kind not in self._quick:
            self._quick[flow.kind] = _Pool(_LIMITS.get(flow.kind, _OTHER_LIMITS)[1])
        if len(self._waiting[flow]) >= WAITING_MAX:
            raise ApiError(NO_REPLY, "Overloaded", f"{WAITING_MAX} requests already wait in {flow.namespace}")
        self._waiting[flow].append(request := _Request())
        self._admit(flow)
        loop = asyncio.get_running_loop()
        try:
            await request.admitted.wait()
            async with asyncio.timeout(None) as deadline:
                timer = loop.call_later(SLOW_S, self._turn_slow, flow, request, deadline)
                try:
                    yield
                finally:
                    timer.cancel()
                    self._judge(flow, slow=loop.time() >= timer.when())
        except TimeoutError:
            cause = f"the API server is slow to answer in {flow.namespace or 'the cluster'}, and elsewhere"
            raise ApiError(NO_REPLY, "Timeout", f"{cause}; look at its admission webhooks") from None
        finally:
            request.withdrawn = True
            self._move(flow, request, None)
            self._admit(flow)

    def _turn_slow(self, flow: Flow, request: _Request, deadline: asyncio.Timeout) -> None:
        if request.pool is not self._slow:
            if self._slow.has_room(flow):
                self._move(flow, request, self._slow)
            else:
                deadline.reschedule(0)
        self._judge(flow, slow=True)

    def _judge(self, flow: Flow, *, slow: bool) -> None:
        self._on_trial.discard(flow)
        if timer := self._slow_flows.pop(flow, None):
            timer.cancel()
        if slow:
            pause_s = max(RETRY_QUICK_S, len(self._slow_flows) / TRIES_PER_S) * random.uniform(1, 2)
            self._slow_flows[flow] = asyncio.get_running_loop().call_later(pause_s, self._try_again, flow)
        self._admit(flow)

    def _try_again(self, flow: Flow) -> None:
        del self._slow_flows[flow]
        if flow in self._waiting:
            self._on_trial.add(flow)
            self._admit(flow)

    def _admit(self, changed: Flow) -> None:
        pools = [self._quick[changed.kind], self._slow]
        is_slow = changed in self._slow_flows or changed in self._slow.used
        pools[not is_slow].queue.pop(changed, None)
        if changed in self._waiting:
            pools[is_slow].queue.setdefault(changed)
        for pool in pools:
            while flow := self._next_in(pool):
                waiting = self._waiting[flow]
                if not (request := waiting.popleft()).withdrawn:
                    self._move(flow, request, pool)
                    request.admitted.set()
                del pool.queue[flow]
                if waiting:
                    pool.queue[flow] = None
                else:
                    del self._waiting[flow]
                    self._on_trial.discard(flow)

    def _next_in(self, pool: _Pool) -> Flow | None:
        for flow in pool.queue if pool.used.total() < pool.size else ():
            most = 1 if flow in self._on_trial else _LIMITS.get(flow.kind, _OTHER_LIMITS)[0]
            if self._quick[flow.kind].used[flow] + self._slow.used[flow] < most and pool.has_room(flow):
                return flow
        return None

    def _move(self, flow: Flow, request: _Request, pool: _Pool | None) -> None:
        if request.pool:
            request.pool.used -= Counter([flow])
        if pool:
            pool.used[flow] += 1
        request.pool = pool
