"""The books of dispatch: messages that are taken and not yet acked, and Jobs that hold a payload."""

from dataclasses import dataclass, field
from typing import Literal

from jobtide.pipeline.events.queues import TakenMessage
from jobtide.pipeline.records.problem import Problem
from jobtide.pipeline.records.scaled_job import ScaledJobRecord


@dataclass(slots=True)
class Held:
    message: TakenMessage
    since: float
    fate: Literal["job", "requeue", "dead-letter"] = "job"
    reason: str = ""  # why it is dead-lettered
    busy: bool = False  # a command for it is in flight
    retry_at: float = 0.0
    blocked_by: str = ""  # the UID of a Job that has its name, and is on its way out


@dataclass(slots=True)
class Dispatching:
    opened: bool = False
    stand_in: ScaledJobRecord | None = None  # for the ScaledJob, once only its Jobs are left

    held: dict[int, Held] = field(default_factory=dict)  # by ticket
    taking: bool = False
    got: int = 0  # by the latest take
    drained: tuple[int, float] | None = None  # the depth at which a take last came back empty, and when
    recovering_until: float = 0.0  # messages that have a Job already may still come again
    renew_at: float = 0.0
    probed: str = ""  # the template that the API server is known to accept
    wary_until: float = 0.0  # it has refused Jobs lately
    strikes: int = 0  # Jobs in a row that it refused, though it had passed them in a dry run

    # Names of Jobs. An entry may outlast its Job, or its reason, and is checked when its turn comes.
    unchecked: dict[str, None] = field(default_factory=dict)
    vacant: dict[str, None] = field(default_factory=dict)  # their payload was never written
    due: dict[str, None] = field(default_factory=dict)  # to be released
    retries: dict[str, float] = field(default_factory=dict)  # and when; earliest first
    parked: dict[str, None] = field(default_factory=dict)
    parked_for: str = ""
    chores: int = 0  # checks and releases in flight
    problem: Problem | None = None  # why payloads can't be passed on
