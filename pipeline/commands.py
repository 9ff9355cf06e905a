"""What the engine asks of connectors. Each command comes back as exactly one `CommandEnded`."""

from typing import Any, Literal

from jobtide.pipeline.events.queues import ParkedMessage
from jobtide.pipeline.node_commands import NodeCommand
from jobtide.pipeline.records import immutable
from jobtide.pipeline.records.workload import Assignment


@immutable
class CreateJob:
    """Create a Job from the ScaledJob's current template. Finding it there already is `done`."""

    id: int
    scaled_job: str  # a UID
    namespace: str
    name: str
    retry: bool = False  # an earlier attempt may have got through
    pods: int = 0  # its parallelism and completions; 0 leaves the template's


@immutable
class Guard:
    """An object as the engine last saw it."""

    name: str
    uid: str
    version: str


@immutable
class DeleteJob:
    """Delete `pods`, each only if it is unchanged, and then the Job. A Job that is gone is `done`."""

    id: int
    scaled_job: str
    namespace: str
    job: Guard  # an empty `version` stands for any
    pods: tuple[Guard, ...] = ()
    foreground: bool = False


@immutable
class ExplainJob:
    """Ask why a Job has no pod, or its pod doesn't start. `done` carries the complaint, if there is one."""

    id: int
    scaled_job: str
    namespace: str
    job_uid: str
    pod_uid: str = ""


@immutable
class SetDeadline:
    """Set a Job's `activeDeadlineSeconds`, and note on it whose claims that is for. One gone is `done`."""

    id: int
    scaled_job: str
    namespace: str
    name: str
    job_uid: str
    seconds: int
    claimants: tuple[str, ...]


@immutable
class WriteStatus:
    id: int
    scaled_job: str
    namespace: str
    name: str
    status: dict[str, Any]  # a merge patch
    kedas: bool = False  # the object is KEDA's own


@immutable
class MeasureQueues:
    """Read each of the ScaledJob's queues afresh, and report it even if it hasn't changed.

    `closely` holds until the next such command: Jobs are about to take messages, so read often.
    """

    id: int
    scaled_job: str
    closely: bool


@immutable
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


@immutable
class Target:
    """The Job that is to get a payload."""

    name: str
    message: Assignment
    create: bool  # or it is only looked for
    pod: str = ""  # of a warm Job: it is told that the payload has come


@immutable
class DispatchMessage:
    """See that the Job exists, then its Secret with the payload, then ack.

    `done` may say `Duplicate` if all was there, `NotAcked`, `PodNotTold`, or what the Job is void if.
    `Leaving` refuses a Job that is on its way out, or has another message.
    """

    id: int
    scaled_job: str
    namespace: str
    ticket: int
    job: Target


@immutable
class ForwardPayload:
    """Likewise from a Secret, whose finalizer then comes off. `PayloadMissing` refuses one that has none."""

    id: int
    scaled_job: str
    namespace: str
    secret: str
    job: Target


@immutable
class ParkMessage:
    """Write the message to its place in a line, then ack. `Changed` refuses a place that another has."""

    id: int
    scaled_job: str
    namespace: str
    ticket: int
    line: str
    message: ParkedMessage
    owner: Guard  # a Job of the line


@immutable
class SettleMessage:
    """Let go of a message that gets no new Job. Only after `unknown` is it still held."""

    id: int
    scaled_job: str
    namespace: str
    ticket: int
    how: Literal["ack", "requeue", "dead-letter"]
    reason: str = ""


@immutable
class CheckPayload:
    """`done` says `PayloadMissing` if the Job has no Secret.

    With a line, the messages that are parked after `place` are first reported in a `ParkedFound`.
    """

    id: int
    scaled_job: str
    namespace: str
    job: Guard
    line: str = ""
    place: int = 0


Parting = Literal["Complete", "Failed", "Deleted", "PayloadMissing"]


@immutable
class ReleaseJob:
    """Take the finalizers off a Job and its Secret. One that never got its payload is deleted.

    Unless it is complete, a payload that is still held is dead-lettered first: `done` says `DeadLettered`.
    """

    id: int
    scaled_job: str
    namespace: str
    job: Guard
    parting: Parting
    secret: str = ""
    evidence: tuple[tuple[str, str], ...] = ()  # for the dead letter's headers
    keeps_job: bool = False  # its finalizer stays, for the sake of its line
    abandoned: tuple[str, ...] = ()  # the Secrets of its line, which are dead-lettered too


def parked_secret(line: str, place: int) -> str:
    return f"{line}-{place}"


DispatchCommand = (
    TakeMessages | DispatchMessage | ForwardPayload | ParkMessage | SettleMessage | CheckPayload | ReleaseJob
)
ClusterCommand = CreateJob | DeleteJob | ExplainJob | SetDeadline | WriteStatus
Command = ClusterCommand | DispatchCommand | MeasureQueues | NodeCommand
