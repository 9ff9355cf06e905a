"""What dispatch has in hand: messages that are taken and not yet acked, and Jobs that hold a payload."""

from dataclasses import dataclass, field
from typing import Literal

from jobtide.pipeline.commands import ReleaseJob
from jobtide.pipeline.events.queues import ParkedMessage, TakenMessage
from jobtide.pipeline.records.problem import Problem
from jobtide.pipeline.records.scaled_job import ScaledJobRecord
from jobtide.pipeline.store.durations import Durations

FAILURES_MAX = 3  # of messages in a row, which stop dispatch
Names = dict[str, None]  # of Jobs, in the order of their coming


@dataclass(slots=True)
class Held:
    message: TakenMessage
    since: float
    published_at: float = 0.0
    fate: Literal["job", "requeue", "dead-letter"] = "job"
    reason: str = ""  # why it is dead-lettered
    busy: bool = False  # a command for it is in flight
    retry_at: float = 0.0
    job: str = ""  # that is being given its payload
    refused_by: list[str] = field(default_factory=list)  # Jobs that turned out to be on their way out


@dataclass(slots=True)
class Line:
    """The messages of one `orderBy` value. It lasts for as long as one of its Jobs holds the finalizer."""

    name: str  # with a place, that of a parked message's Secret
    jobs: Names = field(default_factory=dict)
    unchecked: Names = field(default_factory=dict)  # what is parked behind them isn't known yet
    parked: dict[str, ParkedMessage] = field(default_factory=dict)  # by key
    last_place: int = 0
    parking: bool = False  # a message is being written to the next place
    closing: bool = False  # its last Job is being released


@dataclass(slots=True)
class Step:
    """What is needed of a command about a Job when it ends, by when the Job may have gone."""

    successor: str = ""
    release: ReleaseJob | None = None
    succeeded: bool = False
    published_at: float = 0.0


@dataclass(slots=True)
class Breaker:
    template: str = ""
    failed: list[str] = field(default_factory=list)  # the first few messages since the last success
    since: float = 0.0  # when the earliest of them got its Job
    lifetime_s: float = 0.0  # the longest that one ran
    probe: str = ""  # the Job that is being tried
    probes: int = 0
    probe_at: float = 0.0
    look_at: float = 0.0  # for a Job that has outlived the failures

    @property
    def is_open(self) -> bool:
        return len(self.failed) >= FAILURES_MAX


@dataclass(slots=True)
class Tally:
    """By this process."""

    assigned: int = 0  # Jobs that were given a message
    succeeded: int = 0
    retried: int = 0
    dead_lettered: int = 0
    duplicates: int = 0
    to_start: Durations = field(default_factory=Durations)  # from the publishing
    to_finish: Durations = field(default_factory=Durations)


@dataclass(slots=True)
class Dispatching:
    opened: bool = False
    stand_in: ScaledJobRecord | None = None  # for the ScaledJob, once only its Jobs are left

    held: dict[int, Held] = field(default_factory=dict)  # by ticket
    taking: int | None = None  # how many a take in flight has asked for
    got: int = 0  # by the latest take
    got_again: bool = False  # only messages that had been taken before
    more_wait: bool = False  # it got all that it asked for
    drained: tuple[int, float] | None = None  # the depth at which a take last came back empty, and when
    recovering_until: float = 0.0  # messages that have a Job already may still come again
    renew_at: float = 0.0
    probed: str = ""  # the template that the API server is known to accept
    wary_until: float = 0.0  # it has refused Jobs lately
    strikes: int = 0  # Jobs in a row that it refused, though it had passed them in a dry run

    by_key: dict[str, Names] = field(default_factory=dict)  # each message's Jobs
    holders: Names = field(default_factory=dict)  # the UIDs of the Jobs that have our finalizer
    successors: dict[str, Names] = field(default_factory=dict)  # by the UID of the Job that they follow
    lines: dict[str, Line] = field(default_factory=dict)  # by order
    retrying: Names = field(default_factory=dict)  # they have failed, and their message will run again

    idle: Names = field(default_factory=dict)  # warm, and without a message
    ready: Names = field(default_factory=dict)  # those of them that can be given one, and whose pod is Ready
    warming: Names = field(default_factory=dict)  # and whose pod isn't yet

    # Jobs to attend to. An entry may outlast its Job, or its reason, and is checked when its turn comes.
    due: Names = field(default_factory=dict)
    due_later: list[tuple[float, str]] = field(default_factory=list)  # sorted
    due_with_room: Names = field(default_factory=dict)
    stalled: Names = field(default_factory=dict)
    stalled_by: str = ""
    vacant: Names = field(default_factory=dict)  # their payload was never written
    busy: dict[str, Step] = field(default_factory=dict)  # a check, a forward or a release is in flight
    failing: Names = field(default_factory=dict)  # the last one has failed

    problem: Problem | None = None  # why payloads can't be passed on
    warning: Problem | None = None
    breaker: Breaker = field(default_factory=Breaker)
    tally: Tally = field(default_factory=Tally)
    earlier_tally: tuple[int, int, int, int] = (0, 0, 0, 0)  # from the status, as this process found it

    @property
    def parked(self) -> int:
        return sum(len(line.parked) for line in self.lines.values())
