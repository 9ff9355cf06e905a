"""Everything that the engine can be told."""

from collections.abc import Callable

from jobtide.pipeline.records import immutable


@immutable
class Event:
    time: float  # in seconds since the Unix epoch


# What a connector is given. `Emit` steps the engine before it returns, and never calls back into the
# connector except to hand it a command; so no queue of events builds up between the two.
Emit = Callable[[Event], None]
Clock = Callable[[], float]
