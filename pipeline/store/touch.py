"""What an event has touched, and so whose stages must run."""

from dataclasses import dataclass, field

from pipeline.events.process import CommandEnded
from pipeline.store.job import JobChange
from pipeline.store.scaled_job import Sent


@dataclass(slots=True)
class Touch:
    """What an event did to one ScaledJob, beyond what its state now shows."""

    changes: list[JobChange] = field(default_factory=list)
    outcome: tuple[Sent, CommandEnded] | None = None


Touched = dict[str, Touch]  # by UID
