"""Reports from one `--events` source."""

import asyncio
import hashlib
import logging
import time
from collections import Counter, OrderedDict
from collections.abc import Callable, Sequence

from connectors.topics import Topic
from jobtide.streams.outage import Outage
from pipeline.codec.reports import JunkError, decode_report
from pipeline.events import Clock, Emit
from pipeline.records.problem import Problem, ProblemError

REMEMBERED_MAX = 20_000  # events, to know their repeats by
_JUNK_LOG_INTERVAL_S = 60.0
_SLICE_S = 0.002  # how long a flood may hold the event loop

log = logging.getLogger("jobtide")


class Inbox:
    def __init__(self, topic: Topic, namespaces: Sequence[str], emit: Emit, clock: Clock) -> None:
        """It takes events of these namespaces only; none means all."""
        self.topic = topic
        self.problem: Problem | None = Problem("Connecting", f"not yet subscribed to {topic.name}")
        self.tried = False
        self.on_change: Callable[[], None] = lambda: None
        self.counts: Counter[str] = Counter(taken=0, repeat=0, junk=0, foreign=0)
        self._namespaces, self._emit, self._clock = namespaces, emit, clock
        self._seen: OrderedDict[bytes, None] = OrderedDict()
        self._junk_logged_at: dict[str, float] = {}

    async def run(self) -> None:
        outage = Outage(f"Listening to {self.topic.name}")
        while True:
            try:
                async with self.topic.subscription() as bodies:
                    outage.end()
                    self._set_problem(None)
                    slice_ends = 0.0
                    async for body in bodies:
                        self.take(body)
                        if time.monotonic() > slice_ends:
                            await asyncio.sleep(0)
                            slice_ends = time.monotonic() + _SLICE_S
            except ProblemError as error:
                self._set_problem(error.problem)
                await outage.pause(error.problem)

    def _set_problem(self, problem: Problem | None) -> None:
        if problem != self.problem:
            self.problem, self.tried = problem, True
            self.on_change()

    def take(self, body: bytes) -> None:
        now = self._clock()
        try:
            report, has_id = decode_report(body, now)
        except JunkError as error:
            self.counts["junk"] += 1
            if now > self._junk_logged_at.get(error.reason, 0.0) + _JUNK_LOG_INTERVAL_S:
                self._junk_logged_at[error.reason] = now
                log.warning("Skipping junk from %s: %s", self.topic.name, error)
            return
        if self._namespaces and report.namespace not in self._namespaces:
            self.counts["foreign"] += 1
        elif has_id and self._is_repeat(body):
            self.counts["repeat"] += 1
        else:
            self.counts["taken"] += 1
            self._emit(report)

    def _is_repeat(self, body: bytes) -> bool:
        """Its time can't tell: an event that has none, or one in the future, is as new as its arrival."""
        digest = hashlib.blake2b(body, digest_size=12).digest()
        if digest in self._seen:
            return True
        self._seen[digest] = None
        if len(self._seen) > REMEMBERED_MAX:
            self._seen.popitem(last=False)
        return False
