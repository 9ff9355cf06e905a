"""Facts from the process that drives the engine."""

from typing import Literal

from jobtide.pipeline.events import Event
from jobtide.pipeline.records import immutable

Result = Literal["done", "refused", "unknown"]


@immutable
class Tick(Event):
    """Time has passed. Sent when `Engine.next_wake` comes."""


@immutable
class Stopping(Event):
    """The process is about to end: start nothing more, and save what a successor needs."""


@immutable
class CommandEnded(Event):
    """The one outcome of a command. After `unknown` it may or may not have taken effect."""

    scaled_job: str
    command: int
    result: Result
    reason: str = ""  # a CamelCase code
    message: str = ""
