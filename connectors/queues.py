"""What every queue connector offers the runtime."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Protocol

from jobtide.pipeline.events import Clock, Emit
from jobtide.pipeline.events.queues import QueueFailed, QueueRead, Reading
from jobtide.pipeline.records.problem import Problem
from jobtide.pipeline.specs.trigger import TriggerSettings

log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class Reporter:
    """Turns what is learned of one trigger's queue into events."""

    emit: Emit
    clock: Clock
    namespace: str
    scaled_job: str
    trigger: str

    def read(self, reading: Reading, warning: Problem | None = None) -> None:
        self._report(QueueRead(self.clock(), self.scaled_job, self.trigger, reading, warning))

    def failed(self, problem: Problem) -> None:
        self._report(QueueFailed(self.clock(), self.scaled_job, self.trigger, problem))

    def _report(self, event: QueueRead | QueueFailed) -> None:
        try:
            self.emit(event)
        except Exception:  # It would otherwise end the monitor, or a connection with all the queues on it.
            log.exception("A report on trigger %s in %s could not be handled", self.trigger, self.namespace)


def unexpected(error: Exception, before: Problem | None, activity: str) -> Problem:
    """A task that ended on such an error would leave its last word standing. A repeat isn't logged."""
    problem = Problem("InternalError", f"jobtide failed with {type(error).__name__}")
    if problem != before:
        log.error("Can't %s", activity, exc_info=error)
    return problem


class Monitor(Protocol):
    """Reports one queue: at the start, whenever it changes or fails, and when asked.

    Both methods may be called from inside a report, so neither reports before it returns.
    """

    def measure(self, *, closely: bool) -> None:
        """Report a reading that is asked for no earlier than now, unless the queue is failing."""

    def close(self) -> None:
        """Report nothing more, and let go of the connection."""


class QueueConnector(Protocol):
    def monitor(
        self, settings: TriggerSettings, parameters: Mapping[str, str], reporter: Reporter
    ) -> Monitor:
        """Start watching a queue. Raises `ProblemError` if the parameters can't work or aren't allowed."""

    async def aclose(self) -> None: ...
