"""Trying again after a failure, and logging each outage once."""

import asyncio
import logging

from pipeline.records.problem import Problem

_FIRST_PAUSE_S = 0.1
_LONGEST_PAUSE_S = 2.0

log = logging.getLogger("jobtide")


class Outage:
    def __init__(self, activity: str) -> None:
        self.problem: Problem | None = None
        self._activity = activity
        self._pause_s = _FIRST_PAUSE_S

    async def pause(self, problem: Problem) -> None:
        if self.problem is None or problem.reason != self.problem.reason:
            log.warning("%s fails, and is tried again: %s", self._activity, problem.message)
        self.problem = problem
        await asyncio.sleep(self._pause_s)
        self._pause_s = min(2 * self._pause_s, _LONGEST_PAUSE_S)

    def end(self) -> None:
        if self.problem:
            log.info("%s works again", self._activity)
        self.problem, self._pause_s = None, _FIRST_PAUSE_S
