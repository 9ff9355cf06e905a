"""Facts for scale-down. Only policies are watched all the time; the rest, while there is one."""

from jobtide.pipeline.events.process import Result
from jobtide.pipeline.records import immutable
from jobtide.pipeline.records.nodes.facts import Facts
from jobtide.pipeline.records.nodes.node import Node
from jobtide.pipeline.records.nodes.pod import Pod
from jobtide.pipeline.records.nodes.policy import Policy


@immutable
class PolicyChanged:
    time: float
    record: Policy


@immutable
class PolicyDeleted:
    time: float
    name: str


@immutable
class NodeChanged:
    time: float
    record: Node


@immutable
class NodeDeleted:
    time: float
    name: str


@immutable
class ClusterPodChanged:
    time: float
    record: Pod


@immutable
class ClusterPodDeleted:
    time: float
    uid: str
    node: str  # as last reported


@immutable
class FactsChanged:
    time: float
    facts: Facts  # only the entries that are new


@immutable
class FactDeleted:
    time: float
    table: str  # a field of `Facts`
    key: str


@immutable
class SightChanged:
    time: float
    blind: str  # why the picture of the cluster isn't whole and current; empty when it is


@immutable
class ClusterForgotten:
    """The watches have stopped, since no policy is left and no node needs tending."""

    time: float


@immutable
class NodeCommandEnded:
    time: float
    subject: str  # the node's name, or the policy's
    command: int
    result: Result
    reason: str = ""
    message: str = ""
    pods: tuple[Pod, ...] = ()  # that were read
    evicted: int = 0


NodeEvent = (
    PolicyChanged
    | PolicyDeleted
    | NodeChanged
    | NodeDeleted
    | ClusterPodChanged
    | ClusterPodDeleted
    | FactsChanged
    | FactDeleted
    | SightChanged
    | ClusterForgotten
    | NodeCommandEnded
)
