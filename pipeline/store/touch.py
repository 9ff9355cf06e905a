"""What an event has touched, and so whose stages must run."""

from jobtide.pipeline.events.process import CommandEnded
from jobtide.pipeline.store.job import JobChange
from jobtide.pipeline.store.scaled_job import Sent

Outcome = tuple[Sent, CommandEnded]
# What an event did to one ScaledJob, beyond what its state now shows. A pair, since those are quickly made.
Touch = tuple[list[JobChange], Outcome | None]
Touched = dict[str, Touch]  # by UID
