"""Facts from the process that drives the engine."""

from typing import Literal

from jobtide.pipeline.records import immutable

Result = Literal["done", "refused", "unknown"]


@immutable
class Tick:
    """Time has passed. Sent when `Engine.next_wake` comes."""

    time: float


@immutable
class Stopping:
    """The process is about to end: start nothing more, and save what a successor needs."""

    time: float


@immutable
class CommandEnded:
    """The one outcome of a command. After `unknown` it may or may not have taken effect."""

    time: float
    scaled_job: str
    command: int
    result: Result
    reason: str = ""  # a CamelCase code
    message: str = ""
