"""What the engine asks of connectors. Each command comes back as exactly one `CommandEnded`."""

from dataclasses import dataclass
from typing import Any, Literal

from jobtide.pipeline.node_commands import NodeCommand


@dataclass(frozen=True, slots=True)
class CreateJob:
    """Create a Job from the ScaledJob's current template. Finding it there already is `done`."""

    id: int
    scaled_job: str  # a UID
    namespace: str
    name: str
    retry: bool = False  # an earlier attempt may have got through
    pods: int = 0  # its parallelism and completions; 0 leaves the template's


@dataclass(frozen=True, slots=True)
class Guard:
    """An object as the engine last saw it."""

    name: str
    uid: str
    version: str


@dataclass(frozen=True, slots=True)
class DeleteJob:
    """Delete `pods`, each only if it is unchanged, and then the Job. A Job that is gone is `done`."""

    id: int
    scaled_job: str
    namespace: str
    job: Guard  # an empty `version` stands for any
    pods: tuple[Guard, ...] = ()
    foreground: bool = False


@dataclass(frozen=True, slots=True)
class ExplainJob:
    """Ask why a Job has no pod, or its pod doesn't start. `done` carries the complaint, if there is one."""

    id: int
    scaled_job: str
    namespace: str
    job_uid: str
    pod_uid: str = ""


@dataclass(frozen=True, slots=True)
class SetDeadline:
    """Set a Job's `activeDeadlineSeconds`, and note on it whose claims that is for. One gone is `done`."""

    id: int
    scaled_job: str
    namespace: str
    name: str
    job_uid: str
    seconds: int
    claimants: tuple[str, ...]


@dataclass(frozen=True, slots=True)
class WriteStatus:
    id: int
    scaled_job: str
    namespace: str
    name: str
    status: dict[str, Any]  # a merge patch
    kedas: bool = False  # the object is KEDA's own


@dataclass(frozen=True, slots=True)
class MeasureQueues:
    """Read each of the ScaledJob's queues afresh, and report it even if it hasn't changed.

    `closely` holds until the next such command: Jobs are about to take messages, so read often.
    """

    id: int
    scaled_job: str
    closely: bool


@dataclass(frozen=True, slots=True)
class TakeMessages:
    """Take up to `count` messages for dispatch, and report them in a `MessagesTaken` before the outcome.

    With `probe`, only after a dry run of a Job and its Secret. `refused` means that this has failed.
    A count of 0 only renews the commits.
    """

    id: int
    scaled_job: str
    namespace: str
    count: int
    probe: bool = False
    expected: tuple[str, ...] = ()  # keys that have a Job; where there is a choice, those come first


@dataclass(frozen=True, slots=True)
class DispatchMessage:
    """See that the Job exists, then its Secret with the payload, then ack. `done` may say `NotAcked`."""

    id: int
    scaled_job: str
    namespace: str
    ticket: int
    name: str
    create: bool  # or it only looks for the Job


@dataclass(frozen=True, slots=True)
class SettleMessage:
    """Let go of a message that gets no new Job. Only after `unknown` is it still held."""

    id: int
    scaled_job: str
    namespace: str
    ticket: int
    how: Literal["ack", "requeue", "dead-letter"]
    reason: str = ""


@dataclass(frozen=True, slots=True)
class CheckPayload:
    """`done` says `PayloadMissing` if the Job has no Secret."""

    id: int
    scaled_job: str
    namespace: str
    job: Guard


Parting = Literal["Complete", "Failed", "Deleted", "PayloadMissing"]


@dataclass(frozen=True, slots=True)
class ReleaseJob:
    """Take the finalizers off. Unless the Job is complete, first dead-letter its payload, and delete it."""

    id: int
    scaled_job: str
    namespace: str
    job: Guard
    parting: Parting


DispatchCommand = TakeMessages | DispatchMessage | SettleMessage | CheckPayload | ReleaseJob
ClusterCommand = CreateJob | DeleteJob | ExplainJob | SetDeadline | WriteStatus
Command = ClusterCommand | DispatchCommand | MeasureQueues | NodeCommand
