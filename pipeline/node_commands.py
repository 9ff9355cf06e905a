"""What scale-down asks of the cluster. Each command comes back as exactly one `NodeCommandEnded`."""

from dataclasses import dataclass
from typing import Any

from jobtide.pipeline.records.nodes.node import Drain, Marks
from jobtide.pipeline.records.nodes.policy import Move


@dataclass(frozen=True, slots=True)
class MarkNode:
    """Change our marks, and the cordon that goes with them, unless the node has changed since `version`."""

    id: int
    subject: str
    version: str
    before: Marks
    after: Marks


@dataclass(frozen=True, slots=True)
class ReadPods:
    """List the node's pods from the API server itself, not from a watch."""

    id: int
    subject: str


@dataclass(frozen=True, slots=True)
class RehearseDrain:
    """Find out, changing nothing, whether one of these evictions or the node's removal would be refused."""

    id: int
    subject: str
    drain: Drain
    pods: tuple[Move, ...]


@dataclass(frozen=True, slots=True)
class EvictPods:
    """In order, and no further than the first that is refused."""

    id: int
    subject: str
    pods: tuple[Move, ...]


@dataclass(frozen=True, slots=True)
class DeleteNode:
    id: int
    subject: str
    uid: str
    version: str


@dataclass(frozen=True, slots=True)
class RemoveMachine:
    """Have Cluster API remove the node's Machine. Repeating this changes nothing."""

    id: int
    subject: str


@dataclass(frozen=True, slots=True)
class SpareMachine:
    """Undo a `RemoveMachine` that got half way. Refused as `TooLate` if it got all the way."""

    id: int
    subject: str


@dataclass(frozen=True, slots=True)
class CallWebhook:
    """Ask the policy's webhook to end the machine. It is done once that is confirmed."""

    id: int
    subject: str
    uid: str
    provider_id: str
    drain: Drain


@dataclass(frozen=True, slots=True)
class WritePolicyStatus:
    id: int
    subject: str
    status: dict[str, Any]


NodeCommand = (
    MarkNode
    | ReadPods
    | RehearseDrain
    | EvictPods
    | DeleteNode
    | RemoveMachine
    | SpareMachine
    | CallWebhook
    | WritePolicyStatus
)
