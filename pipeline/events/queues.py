"""Facts from the brokers."""

from dataclasses import dataclass

from jobtide.pipeline.events import Event
from jobtide.pipeline.records import immutable
from jobtide.pipeline.records.problem import Problem


@dataclass(frozen=True, slots=True)
class Partitions:
    """A queue whose parts can each be worked on by only one Job at a time."""

    lagging: int  # those that hold work
    usable: int  # the most Jobs that may be unfinished on their account
    even: bool = False  # Jobs should come in a number that divides `usable`
    held: bool = False  # there is lag, and the workers' group has members, who may have those partitions


@dataclass(frozen=True, slots=True)
class Level:
    """What a trigger says that counts no messages: it wants `metric / value` unfinished Jobs."""

    metric: float
    active: bool


@immutable
class Reading:
    """One measurement of a queue. Bells are a running total in it, so none is ever acted on alone."""

    asked_at: float  # the counts are at least this new; later for each reading of a trigger
    ready: int
    consumers: int = 0
    # Arrivals heard up to the reply, since any fixed moment. None while they can't be heard.
    arrivals: int | None = None
    # Time since the measurement before, reported or not. None for the first, and after a failure.
    gap_s: float | None = None
    partitions: Partitions | None = None
    unacked: int | None = None
    stale: bool = False  # seconds old when it comes, and asking brings no newer one
    level: Level | None = None

    @classmethod
    def of_level(cls, asked_at: float, level: Level, gap_s: float | None) -> "Reading":
        """To the ledger it is a queue in which nothing ever arrives."""
        return cls(asked_at, ready=0, arrivals=0, gap_s=gap_s, level=level)

    def repeats(self, other: "Reading | None") -> bool:
        """The same as `==`, and quicker where they differ."""
        return other is not None and self.asked_at == other.asked_at and self == other


@immutable
class QueueRead(Event):
    scaled_job: str  # a UID
    trigger: str  # a `TriggerRecord.key`
    reading: Reading
    warning: Problem | None = None  # scaling works, but worse than was asked for: the tap is down


@immutable
class QueueFailed(Event):
    """The depth is unknown until the next reading."""

    scaled_job: str
    trigger: str
    problem: Problem


@immutable
class TakenMessage:
    """Its payload stays in the connector."""

    ticket: int  # names this delivery in commands
    key: str  # ends its Job's name, and is the same when the message comes again
    size_bytes: int = 0
    too_large: bool = False
    again: bool = False  # it may have been taken before
    order: str = ""  # a digest of its value for `orderBy`, if it has one
    published_at: float | None = None  # if it says


@immutable
class ParkedMessage:
    """It waits in a Secret for the earlier ones of its order."""

    place: int
    key: str
    published_at: float


@immutable
class ParkedFound(Event):
    """The answer to a `CheckPayload` with a line."""

    scaled_job: str
    line: str
    messages: tuple[ParkedMessage, ...]


@immutable
class MessagesTaken(Event):
    scaled_job: str
    messages: tuple[TakenMessage, ...]
