"""What the engine asks of connectors. Each command comes back as exactly one `CommandEnded`."""

from dataclasses import dataclass
from typing import Any

from pipeline.node_commands import NodeCommand


@dataclass(frozen=True, slots=True)
class CreateJob:
    """Create a Job from the ScaledJob's current template. Finding it there already is `done`."""

    id: int
    scaled_job: str  # a UID
    namespace: str
    name: str
    retry: bool = False  # an earlier attempt may have got through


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
    """Ask why a Job has no pod. `done` carries the Job controller's complaint, if it has one."""

    id: int
    scaled_job: str
    namespace: str
    job_uid: str


@dataclass(frozen=True, slots=True)
class WriteStatus:
    id: int
    scaled_job: str
    namespace: str
    name: str
    status: dict[str, Any]  # a merge patch


@dataclass(frozen=True, slots=True)
class MeasureQueues:
    """Read each of the ScaledJob's queues afresh, and report it even if it hasn't changed.

    `closely` holds until the next such command: Jobs are about to take messages, so read often.
    """

    id: int
    scaled_job: str
    closely: bool


ClusterCommand = CreateJob | DeleteJob | ExplainJob | WriteStatus
Command = ClusterCommand | MeasureQueues | NodeCommand
