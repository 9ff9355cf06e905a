"""What every queue connector offers the runtime."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Protocol

from pipeline.events import Clock, Emit
from pipeline.events.queues import QueueFailed, QueueRead, Reading
from pipeline.records.problem import Problem
from pipeline.specs.trigger import TriggerSettings


@dataclass(frozen=True, slots=True)
class Reporter:
    """Turns what is learned of one trigger's queue into events."""

    emit: Emit
    clock: Clock
    namespace: str
    scaled_job: str
    trigger: str

    def read(self, reading: Reading, warning: Problem | None = None) -> None:
        self.emit(QueueRead(self.clock(), self.scaled_job, self.trigger, reading, warning))

    def failed(self, problem: Problem) -> None:
        self.emit(QueueFailed(self.clock(), self.scaled_job, self.trigger, problem))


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
