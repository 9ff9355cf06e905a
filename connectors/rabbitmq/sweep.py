"""Probing all the queues of one connection that have no tap, a hundred in one write.

A probe among many costs the broker a quarter of a lone reading, and jobtide far less. It decides nothing: a
queue whose counts have changed, or that fails or is slow, is rung, and its own reading finds out why.
"""

import asyncio
import time
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass

from jobtide.connectors.rabbitmq.wire import Counts
from jobtide.connectors.rates import Budget, Pace, due_at
from jobtide.pipeline.records.problem import ProblemError

PROBES_AT_ONCE = 100
PROBES_PER_S = 1000  # for each broker, while a round then takes no longer than this:
ROUND_S = 1.6
PROBES_PER_S_MAX = 3200  # about a sixth of one of the broker's cores
SLOW_S = 0.24  # a quorum queue without a leader answers after 250 ms, and holds up those behind it
_PATIENCE_S = 0.3  # and one that is stuck never does
_ROUNDS = Pace(idle_s=0.1)


@dataclass(slots=True, eq=False)
class Probe:
    queue: str
    seen: Counts
    ring: Callable[[], None]
    round_trip_s: float  # of its own quickest reading


class Sweep:
    def __init__(
        self, count: Callable[[Sequence[str], list[Counts], float], Awaitable[None]], budget: Budget
    ) -> None:
        self._count, self._budget = count, budget
        self._probes: dict[Probe, None] = {}
        self._task: asyncio.Task[None] | None = None

    def add(self, probe: Probe) -> None:
        """Until it is rung or removed."""
        self._probes[probe] = None
        self._budget.swept_count += 1
        if self._task is None or self._task.done():
            self._task = asyncio.create_task(self._run())

    def remove(self, probe: Probe) -> None:
        if probe in self._probes:
            del self._probes[probe]
            self._budget.swept_count -= 1

    def close(self) -> None:
        if self._task:
            self._task.cancel()

    async def _run(self) -> None:
        began_at, budget = time.monotonic(), self._budget
        while self._probes:
            count = budget.swept_count
            wanted_s = max(_ROUNDS.idle_s, min(count / PROBES_PER_S, ROUND_S), count / PROBES_PER_S_MAX)
            with budget.resting(_ROUNDS, wanted_s, is_active=False) as interval_s:
                await asyncio.sleep(due_at(began_at, interval_s) - time.monotonic())
            await budget.spend(1)
            began_at, waiting = time.monotonic(), list(self._probes)
            while waiting := [each for each in waiting if each in self._probes]:
                del waiting[: await self._probe(waiting[:PROBES_AT_ONCE])]

    async def _probe(self, probes: list[Probe]) -> int:
        """Returns how many are dealt with. The broker drops the probes behind one that it refuses."""
        replies: list[Counts] = []
        with suppress(ProblemError):
            patience_s = _PATIENCE_S + 2 * min(each.round_trip_s for each in probes)
            await self._count([each.queue for each in probes], replies, patience_s)
        for probe, reply in zip(probes, (*replies, None), strict=False):
            seen = probe.seen
            if (
                reply
                and reply.took_s < SLOW_S
                and (reply.ready, reply.consumers) == (seen.ready, seen.consumers)
            ):
                probe.seen = reply
            elif probe in self._probes:
                self.remove(probe)
                probe.ring()
        return len(replies) + 1 if len(replies) < len(probes) else len(probes)
