"""What scale-down asks of the cluster. Each command comes back as exactly one `NodeCommandEnded`."""

from typing import Any

from jobtide.pipeline.records import immutable
from jobtide.pipeline.records.nodes.node import Drain, Marks
from jobtide.pipeline.records.nodes.policy import Move


@immutable
class _OnSubject:
    id: int
    subject: str  # the node's name, or the policy's


@immutable
class MarkNode(_OnSubject):
    """Change our marks, and the cordon that goes with them, unless the node has changed since `version`."""

    version: str
    before: Marks
    after: Marks


@immutable
class ReadPods(_OnSubject):
    """List the node's pods from the API server itself, not from a watch."""


@immutable
class RehearseDrain(_OnSubject):
    """Find out, changing nothing, whether one of these evictions or the node's removal would be refused."""

    drain: Drain
    pods: tuple[Move, ...]


@immutable
class EvictPods(_OnSubject):
    """In order, and no further than the first that is refused."""

    pods: tuple[Move, ...]


@immutable
class DeleteNode(_OnSubject):
    uid: str
    version: str


@immutable
class RemoveMachine(_OnSubject):
    """Have Cluster API remove the node's Machine. Repeating this changes nothing."""


@immutable
class SpareMachine(_OnSubject):
    """Undo a `RemoveMachine` that got half way. Refused as `TooLate` if it got all the way."""


@immutable
class CallWebhook(_OnSubject):
    """Ask the policy's webhook to end the machine. It is done once that is confirmed."""

    uid: str
    provider_id: str
    drain: Drain


@immutable
class WritePolicyStatus(_OnSubject):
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
