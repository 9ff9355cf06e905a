"""What a trigger type is: a declaration, a queue to read, and perhaps a bell and a mailbox.

docs/writing-a-trigger.md is the guide. Every failure that a user can mend is a `ProblemError`.
"""

import logging
import math
import time
from collections.abc import AsyncIterator, Callable, Iterable, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, field
from importlib.util import find_spec
from typing import Any, ClassVar, Literal, TypeVar, TypeVarTuple, cast

from jobtide.connectors.hosts import AllowedHosts
from jobtide.connectors.identity import Identity, identity_of
from jobtide.connectors.mailbox import Mailbox
from jobtide.connectors.pool import Pool
from jobtide.connectors.rates import Budget, Pace
from jobtide.pipeline.events import Clock, Emit
from jobtide.pipeline.events.queues import Level, Partitions, QueueFailed, QueueRead, Reading
from jobtide.pipeline.records.problem import Problem, ProblemError
from jobtide.pipeline.specs.faults import Fault
from jobtide.pipeline.specs.trigger import Cloud, Evidence, PodIdentity, TriggerSettings

T = TypeVar("T")
Ts = TypeVarTuple("Ts")
Cause = Literal["timer", "bell", "asked"]  # of a reading. One that was asked for mustn't come from a cache

log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class Measurement:
    ready: int = 0  # messages that wait, without those that workers hold
    consumers: int = 0
    arrivals: int | None = None  # a total since any fixed moment, which never falls
    unacked: int | None = None
    partitions: Partitions | None = None
    level: Level | None = None
    age_s: float = 0.0  # how old the counts may be
    warning: Problem | None = None  # scaling works, but worse than was asked for
    again_in_s: float | None = field(default=None, compare=False)  # where a change is due before the pace
    unchanged_s: float = field(default=math.inf, compare=False)  # how long ago the last one still held


@dataclass(slots=True)
class Context:
    """What a queue or a mailbox is opened with."""

    parameters: Mapping[str, str] = field(repr=False)
    allowed: AllowedHosts  # check every address with it, also those that a server names
    _pool: Pool
    clock: Clock = time.time
    ring: Callable[[], None] = lambda: None  # has the queue read at once
    dispatched: bool = False
    created_at: float = 0.0  # for a mailbox: when its ScaledJob was made
    namespace: str = ""  # for a queue: its ScaledJob's,
    name: str = ""  # and that one's name
    _leases: ExitStack = field(default_factory=ExitStack)

    @property
    def identity(self) -> Identity | None:
        """For a type with a `CLOUD`, where the trigger has `podIdentity`."""
        return identity_of(self.parameters)

    def share(self, make: Callable[[*Ts], T], *arguments: *Ts) -> T:
        """One `make(*arguments)` for all who ask with equal arguments. Its `aclose()` follows the last."""
        return cast(T, self._pool.lease(self._leases, make, *arguments))

    def release(self) -> None:
        self._leases.close()


class Queue:
    """One trigger's queue. The poller decides when it is read, and never reads it twice at a time."""

    pace = Pace()
    pace_with_bell = Pace(idle_s=5.0, idle_per_s=25)
    follows_polling_interval = True  # where the spec sets one, and no bell listens
    has_bell = False  # now. The poller sets it while `listen` runs
    budget: Budget | None = None  # `context.share(Budget, address)` puts a server's queues under one
    timeout_s: float | None = 10.0  # for `read`; None if it keeps time itself
    failures_forgiven = 0  # in a row, before one is reported

    async def read(self, cause: Cause) -> Measurement | None:
        """None if it can't tell yet, and should be asked again soon. It takes nothing from the queue."""
        raise NotImplementedError

    def listen(self) -> AsyncIterator[None] | None:
        """The bell: an async generator that yields once it listens, and then at each change."""
        return None

    def close(self) -> None:
        """Stop what it has started. What it shares is closed for it."""


class TriggerType(TriggerSettings):
    """Declares a type. It is imported without the client library, which `open` and `mailbox` import."""

    LIBRARIES: ClassVar[tuple[str, ...]] = ()  # modules that may be missing,
    EXTRA: ClassVar[str] = ""  # and what to install for them, such as jobtide[redis]
    IGNORED_KEYS: ClassVar[tuple[str, ...]] = ()  # KEDA's, which jobtide has no need of
    CLOUD: ClassVar[Cloud | None] = None  # whose `podIdentity` it can log in with
    SAMPLES: ClassVar[dict[str, tuple[str, ...]]] = {}  # for `check`, where only the cluster has the value

    def open(self, context: Context) -> Queue:
        """Connects to nothing yet."""
        raise NotImplementedError

    def mailbox(self, context: Context) -> Mailbox:
        """For a type that `DISPATCHES`. Connects to nothing yet."""
        raise NotImplementedError

    def check(self, parameters: Mapping[str, str]) -> None:
        """Raises `ProblemError`, with a message that starts with the wrong parameter's name."""

    def identity(self, parameters: Mapping[str, str], asked: PodIdentity | None) -> PodIdentity | None:
        """For a type whose own keys can ask for an identity too."""
        return asked

    def evidence(self, parameters: Mapping[str, str]) -> Evidence:
        """The part of `EVIDENCE` that this trigger's readings carry while all is well."""
        return self.EVIDENCE

    def queue_in(self, parameters: Mapping[str, str]) -> str:
        """The queue's name, for a type that may take it from a parameter."""
        return self.queue

    def cautions(self) -> Iterable[Fault]:
        """For `validate`: keys that work, but seldom do what their author wants."""
        return ()

    def changes_from_keda(self) -> Iterable[Fault]:
        """For `migrate`: keys that work otherwise than under KEDA."""
        return ()

    @classmethod
    def check_installed(cls) -> None:
        require_libraries("this type", cls.LIBRARIES, cls.EXTRA)


class ServerType(TriggerType):
    """A type whose parameters say where a server is, and how to log in."""

    def locate(self, parameters: Mapping[str, str]) -> object:
        """Whatever `open` needs of them. It raises as `check` does."""
        raise NotImplementedError

    def check(self, parameters: Mapping[str, str]) -> None:
        self.locate(parameters)


def from_field(name: str, kind: Callable[[Any], object] = str) -> Any:
    """A property of a type, such as `queue` or `target`, that is simply one of its fields."""
    return property(lambda settings: kind(getattr(settings, name)))


def require_libraries(subject: str, modules: Iterable[str], extra: str) -> None:
    if missing := [name for name in modules if not _is_installed(name)]:
        fix = f"pip install '{extra or ' '.join(missing)}'"
        raise ProblemError("LibraryMissing", f"{subject} needs the library {missing[0]}: {fix}")


def _is_installed(module: str) -> bool:
    try:
        return find_spec(module) is not None
    except ModuleNotFoundError:  # Its parent is missing too.
        return False


def declaration(settings: TriggerSettings) -> TriggerType:
    """The core holds a trigger's settings by the half that it knows."""
    assert isinstance(settings, TriggerType)
    return settings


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
