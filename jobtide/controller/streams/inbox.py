"""Reports from one `--events` source."""

import asyncio
import hashlib
import logging
import time
from collections import Counter, OrderedDict
from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from typing import Literal

from jobtide.connectors.topics import Topic
from jobtide.controller.streams.outbox import Outage
from jobtide.pipeline.codec.reports import JunkError, decode_report
from jobtide.pipeline.events import Clock, Emit
from jobtide.pipeline.events.reports import ClaimReported, DepthReported, PodReported, Report
from jobtide.pipeline.records.problem import Problem, ProblemError

REMEMBERED_MAX = 20_000  # events, to know their repeats by
_WARNING_INTERVAL_S = 60.0
_SLICE_S = 0.002  # how long a flood may hold the event loop
_RELEASE_INTERVAL_S = 0.01
EVENTS_PER_S_MAX = 5000  # and as many at once, after a quiet second
WAITING_MAX = 10_000  # subjects

Fate = Literal["taken", "superseded", "refused"]

log = logging.getLogger("jobtide")


class Inbox:
    def __init__(self, topic: Topic, namespaces: Sequence[str], emit: Emit, clock: Clock) -> None:
        """It takes events of these namespaces only; none means all."""
        self.topic = topic
        self.problem: Problem | None = Problem("Connecting", f"not yet subscribed to {topic.name}")
        self.tried = False
        self.on_change: Callable[[], None] = lambda: None
        self.counts: Counter[str] = Counter(taken=0, repeat=0, junk=0, foreign=0, superseded=0, refused=0)
        self._namespaces, self._clock = namespaces, clock
        # One for each type, so that a flood of one delays no other.
        self._throttles = {kind: Throttle(emit) for kind in (DepthReported, ClaimReported, PodReported)}
        self._held_back = asyncio.Event()
        self._seen: OrderedDict[bytes, None] = OrderedDict()
        self._warned_at: dict[str, float] = {}

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._release_held_back())
            await self._listen()

    async def _release_held_back(self) -> None:
        while await self._held_back.wait():
            await asyncio.sleep(_RELEASE_INTERVAL_S)
            for throttle in self._throttles.values():
                slice_ends = time.monotonic() + _SLICE_S
                while throttle.release_one(self._clock()) and time.monotonic() < slice_ends:
                    pass
            if not any(self._throttles.values()):
                self._held_back.clear()

    async def _listen(self) -> None:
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
            self._warn(error.reason, now, f"Skipping junk from {self.topic.name}: {error}")
            return
        # Its time can't tell a repeat: one that has none, or one in the future, is as new as its arrival.
        digest = hashlib.blake2b(body, digest_size=12).digest() if has_id else None
        if self._namespaces and report.namespace not in self._namespaces:
            self.counts["foreign"] += 1
        elif digest in self._seen:
            self.counts["repeat"] += 1
        else:
            throttle = self._throttles[type(report)]
            fate = throttle.offer(report)
            self.counts[fate] += 1
            if throttle:
                self._held_back.set()
            if fate == "refused":
                limit = f"over {EVENTS_PER_S_MAX} of one type a second"
                self._warn(fate, now, f"Refusing events from {self.topic.name}: {limit}")
            elif digest:
                self._seen[digest] = None
                if len(self._seen) > REMEMBERED_MAX:
                    self._seen.popitem(last=False)

    def _warn(self, reason: str, now: float, message: str) -> None:
        if now > self._warned_at.get(reason, 0.0) + _WARNING_INTERVAL_S:
            self._warned_at[reason] = now
            log.warning("%s", message)


class Throttle:
    """Holds one type of report to a rate. What must wait keeps only the newest word on each subject."""

    def __init__(self, emit: Callable[[Report], None]) -> None:
        self._emit = emit
        self._waiting: OrderedDict[Hashable, Report] = OrderedDict()
        self._allowance, self._counted_at = float(EVENTS_PER_S_MAX), 0.0

    def __len__(self) -> int:
        return len(self._waiting)

    def offer(self, report: Report) -> Fate:
        """`superseded` is said of the older of two reports on a subject, which may be this one."""
        waiting = self._waiting
        if not waiting and self._spend(report.time):
            self._emit(report)
            return "taken"
        subject = _subject(report)
        if before := waiting.get(subject):
            if report.as_of >= before.as_of:
                waiting[subject] = report  # in its place, so that a busy queue gets its turn
            return "superseded"
        if len(waiting) >= WAITING_MAX:
            if not isinstance(report, DepthReported):
                return "refused"
            self._release(report.time)  # ahead of the rate, since a lost depth would strand messages
        waiting[subject] = report
        return "taken"

    def release_one(self, now: float) -> bool:
        """False if none waits, or the rate allows none yet."""
        if not self._waiting or not self._spend(now):
            return False
        self._release(now)
        return True

    def _release(self, now: float) -> None:
        self._emit(replace(self._waiting.popitem(last=False)[1], time=now))

    def _spend(self, now: float) -> bool:
        earned = max(now - self._counted_at, 0.0) * EVENTS_PER_S_MAX
        self._allowance, self._counted_at = min(self._allowance + earned, EVENTS_PER_S_MAX), now
        if self._allowance < 1:
            return False
        self._allowance -= 1
        return True


def _subject(report: Report) -> Hashable:
    match report:
        case DepthReported():
            return report.namespace, report.queue
        case ClaimReported():
            return report.namespace, report.job_uid
        case PodReported():
            # The store orders the steps of a pod's life by more than their times, so each is a subject.
            return report.namespace, report.uid, report.phase, report.restarts, report.deleted
