"""Everything that the engine can be told. `time` is in seconds since the Unix epoch."""

from collections.abc import Callable

from jobtide.pipeline.events.cluster import (
    JobChanged,
    JobDeleted,
    Listed,
    PodChanged,
    PodDeleted,
    PodWatchChanged,
    ScaledJobChanged,
    ScaledJobDeleted,
)
from jobtide.pipeline.events.nodes import NodeEvent
from jobtide.pipeline.events.process import CommandEnded, Stopping, Tick
from jobtide.pipeline.events.queues import MessagesTaken, ParkedFound, QueueFailed, QueueRead
from jobtide.pipeline.events.reports import ClaimReported, DepthReported, PodReported, ReportsChanged

Event = (
    Listed
    | ScaledJobChanged
    | ScaledJobDeleted
    | JobChanged
    | JobDeleted
    | PodChanged
    | PodDeleted
    | PodWatchChanged
    | QueueRead
    | QueueFailed
    | MessagesTaken
    | ParkedFound
    | DepthReported
    | PodReported
    | ClaimReported
    | ReportsChanged
    | CommandEnded
    | Stopping
    | Tick
    | NodeEvent
)

# What a connector is given. `Emit` steps the engine before it returns, and never calls back into the
# connector except to hand it a command; so no queue of events builds up between the two.
Emit = Callable[[Event], None]
Clock = Callable[[], float]
