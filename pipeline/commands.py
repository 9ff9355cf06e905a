"""What the engine asks of connectors. Each command comes back as exactly one `CommandEnded`."""

from typing import Any, Literal

from jobtide.pipeline.events.queues import ParkedMessage
from jobtide.pipeline.node_commands import NodeCommand
from jobtide.pipeline.records import immutable
from jobtide.pipeline.records.workload import Assignment


@immutable
class _ForScaledJob:
    id: int
    scaled_job: str  # a UID


@immutable
class _InNamespace(_ForScaledJob):
    namespace: str


@immutable
class CreateJob(_InNamespace):
    """Create a Job from the ScaledJob's current template. Finding it there already is `done`."""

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
class DeleteJob(_InNamespace):
    """Delete `pods`, each only if it is unchanged, and then the Job. A Job that is gone is `done`."""

    job: Guard  # an empty `version` stands for any
    pods: tuple[Guard, ...] = ()
    foreground: bool = False


@immutable
class ExplainJob(_InNamespace):
    """Ask why a Job has no pod, or its pod doesn't start. `done` carries the complaint, if there is one."""

    job_uid: str
    pod_uid: str = ""


@immutable
class SetDeadline(_InNamespace):
    """Set a Job's `activeDeadlineSeconds`, and note on it whose claims that is for. One gone is `done`."""

    name: str
    job_uid: str
    seconds: int
    claimants: tuple[str, ...]


@immutable
class WriteStatus(_InNamespace):
    name: str
    status: dict[str, Any]  # a merge patch
    kedas: bool = False  # the object is KEDA's own


@immutable
class MeasureQueues(_ForScaledJob):
    """Read each of the ScaledJob's queues afresh, and report it even if it hasn't changed.

    `closely` holds until the next such command: Jobs are about to take messages, so read often.
    """

    closely: bool


@immutable
class TakeMessages(_InNamespace):
    """Take up to `count` messages for dispatch, and report them in a `MessagesTaken` before the outcome.

    With `probe`, only after a dry run of a Job and its Secret. `refused` means that this has failed.
    A count of 0 only renews the commits.
    """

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
class DispatchMessage(_InNamespace):
    """See that the Job exists, then its Secret with the payload, then ack.

    `done` may say `Duplicate` if all was there, `NotAcked`, `PodNotTold`, or what the Job is void if.
    `Leaving` refuses a Job that is on its way out, or has another message.
    """

    ticket: int
    job: Target


@immutable
class ForwardPayload(_InNamespace):
    """Likewise from a Secret, whose finalizer then comes off. `PayloadMissing` refuses one that has none."""

    secret: str
    job: Target


@immutable
class ParkMessage(_InNamespace):
    """Write the message to its place in a line, then ack. `Changed` refuses a place that another has."""

    ticket: int
    line: str
    message: ParkedMessage
    owner: Guard  # a Job of the line


@immutable
class SettleMessage(_InNamespace):
    """Let go of a message that gets no new Job. Only after `unknown` is it still held."""

    ticket: int
    how: Literal["ack", "requeue", "dead-letter"]
    reason: str = ""


@immutable
class CheckPayload(_InNamespace):
    """`done` says `PayloadMissing` if the Job has no Secret.

    With a line, the messages that are parked after `place` are first reported in a `ParkedFound`.
    """

    job: Guard
    line: str = ""
    place: int = 0


Parting = Literal["Complete", "Failed", "Deleted", "PayloadMissing"]


@immutable
class ReleaseJob(_InNamespace):
    """Take the finalizers off a Job and its Secret. One that never got its payload is deleted.

    Unless it is complete, a payload that is still held is dead-lettered first: `done` says `DeadLettered`.
    """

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
Write = ClusterCommand | DispatchCommand | NodeCommand
Command = Write | MeasureQueues
