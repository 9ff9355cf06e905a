"""Holding one type of report to a rate. What must wait keeps only the newest word on each subject."""

from collections import OrderedDict
from collections.abc import Callable, Hashable
from dataclasses import replace
from typing import Literal

from jobtide.pipeline.events.reports import ClaimReported, DepthReported, PodReported, Report

EVENTS_PER_S_MAX = 5000  # and as many at once, after a quiet second
WAITING_MAX = 10_000  # subjects

Fate = Literal["taken", "superseded", "refused"]


class Throttle:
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
