"""Facts for scale-down. Only policies are watched all the time; the rest, while there is one."""

from jobtide.pipeline.events import Event
from jobtide.pipeline.events.process import Result
from jobtide.pipeline.records import immutable
from jobtide.pipeline.records.nodes.facts import Facts
from jobtide.pipeline.records.nodes.node import Node
from jobtide.pipeline.records.nodes.pod import Pod
from jobtide.pipeline.records.nodes.policy import Policy


@immutable
class PolicyChanged(Event):
    record: Policy


@immutable
class PolicyDeleted(Event):
    name: str


@immutable
class NodeChanged(Event):
    record: Node


@immutable
class NodeDeleted(Event):
    name: str


@immutable
class ClusterPodChanged(Event):
    record: Pod


@immutable
class ClusterPodDeleted(Event):
    uid: str
    node: str  # as last reported


@immutable
class FactsChanged(Event):
    facts: Facts  # only the entries that are new


@immutable
class FactDeleted(Event):
    table: str  # a field of `Facts`
    key: str


@immutable
class SightChanged(Event):
    blind: str  # why the picture of the cluster isn't whole and current; empty when it is


@immutable
class ClusterForgotten(Event):
    """The watches have stopped, since no policy is left and no node needs tending."""


@immutable
class NodeCommandEnded(Event):
    subject: str  # the node's name, or the policy's
    command: int
    result: Result
    reason: str = ""
    message: str = ""
    pods: tuple[Pod, ...] = ()  # that were read
    evicted: int = 0
