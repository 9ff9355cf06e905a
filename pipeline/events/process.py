"""Facts from the process that drives the engine."""

from dataclasses import dataclass
from typing import Literal

Result = Literal["done", "refused", "unknown"]


@dataclass(frozen=True, slots=True)
class Tick:
    """Time has passed. Sent when `Engine.next_wake` comes."""

    time: float


@dataclass(frozen=True, slots=True)
class Stopping:
    """The process is about to end: start nothing more, and save what a successor needs."""

    time: float


@dataclass(frozen=True, slots=True)
class CommandEnded:
    """The one outcome of a command. After `unknown` it may or may not have taken effect."""

    time: float
    scaled_job: str
    command: int
    result: Result
    reason: str = ""  # a CamelCase code
    message: str = ""
