"""The whole cluster, as far as scale-down needs it."""

from dataclasses import dataclass, field, fields

from jobtide.pipeline.records.nodes.facts import Facts
from jobtide.pipeline.records.nodes.node import Node
from jobtide.pipeline.records.nodes.pod import Pod
from jobtide.pipeline.records.nodes.policy import Policy


@dataclass(slots=True)
class Cluster:
    policies: dict[str, Policy] = field(default_factory=dict)
    nodes: dict[str, Node] = field(default_factory=dict)
    # By node, then UID. A node's dict is replaced, never changed, so that a view needn't copy every pod.
    bound: dict[str, dict[str, Pod]] = field(default_factory=dict)
    unbound: dict[str, Pod] = field(default_factory=dict)
    facts: Facts = field(default_factory=Facts)

    def view(self) -> "Cluster":
        """A copy that later events leave as it is."""
        facts = Facts(*(dict(getattr(self.facts, table.name)) for table in fields(Facts)))
        return Cluster(dict(self.policies), dict(self.nodes), dict(self.bound), dict(self.unbound), facts)

    def put_pod(self, pod: Pod) -> None:
        if pod.node:
            self.unbound.pop(pod.uid, None)
            self.bound[pod.node] = {**self.bound.get(pod.node, {}), pod.uid: pod}
        else:
            self.unbound[pod.uid] = pod

    def drop_pod(self, uid: str, node: str) -> None:
        self.unbound.pop(uid, None)
        rest = dict(self.bound.pop(node, ()))
        rest.pop(uid, None)
        if rest:
            self.bound[node] = rest
