"""Trying again after a failure, and logging each outage once."""

import asyncio
import logging

from jobtide.connectors.rates import doubling
from jobtide.pipeline.records.problem import Problem

_LONGEST_PAUSE_S = 2.0

log = logging.getLogger("jobtide")


class Outage:
    def __init__(self, activity: str) -> None:
        self.problem: Problem | None = None
        self._activity = activity
        self._pauses_s = doubling(max_s=_LONGEST_PAUSE_S)

    async def pause(self, problem: Problem) -> None:
        if self.problem is None or problem.reason != self.problem.reason:
            log.warning("%s fails, and is tried again: %s", self._activity, problem.message)
        self.problem = problem
        await asyncio.sleep(next(self._pauses_s))

    def end(self) -> None:
        if self.problem:
            log.info("%s works again", self._activity)
            self.problem, self._pauses_s = None, doubling(max_s=_LONGEST_PAUSE_S)
