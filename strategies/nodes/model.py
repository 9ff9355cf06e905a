"""What a round plans on, and the cluster that it moves pods about in."""

from collections.abc import Generator
from dataclasses import dataclass, field
from typing import TypeVar

from jobtide.pipeline.records.nodes.node import Drain
from jobtide.pipeline.records.nodes.pod import Pod
from jobtide.pipeline.store.cluster import Cluster
from jobtide.strategies.nodes.host import Host
from jobtide.strategies.nodes.topology import DomainCounts
from jobtide.strategies.nodes.volumes import Volumes

Result = TypeVar("Result")
# A computation that can be put aside. It yields the work done since it last did, in units of about 1 µs.
Work = Generator[int, None, Result]


class Model:
    def __init__(self, cluster: Cluster) -> None:
        self.hosts: dict[str, Host] = {}  # in order of name, whatever order the watch had
        self.where: dict[str, Host] = {}  # by a pod's UID
        self.domain_counts = DomainCounts(self.hosts, self.where, cluster.facts.namespaces)
        self.volumes = Volumes(cluster.facts)
        self._cluster = cluster

    def load(self) -> Work[None]:
        cluster = self._cluster
        # Labels first: a selector is filed under its rarest label, which takes knowing them all.
        for name in sorted(cluster.nodes):
            self.hosts[name] = Host(cluster.nodes[name])
            pods = cluster.bound.get(name, {}).values()
            for pod in pods:
                self.domain_counts.index.add(pod)
            yield 3 + 2 * len(pods)
        for name, host in self.hosts.items():
            for pod in cluster.bound.get(name, {}).values():
                if not pod.idle:
                    self.add(pod, host)
            yield 1 + 3 * len(host.pods)

    def add(self, pod: Pod, host: Host) -> None:
        free = host.free
        for resource, amount in pod.needs.requests:
            free[resource] = free.get(resource, 0) - amount
        host.pods[pod.uid] = pod
        if pod.needs.ports:
            host.ports += pod.needs.ports
        self.where[pod.uid] = host
        self.domain_counts.count(pod, host, 1)
        if pod.storage:
            self.volumes.count(pod, host.name, 1)

    def remove(self, pod: Pod) -> None:
        host = self.where.pop(pod.uid)
        free = host.free
        for resource, amount in pod.needs.requests:
            free[resource] += amount
        del host.pods[pod.uid]
        for port in pod.needs.ports:
            host.ports.remove(port)
        self.domain_counts.count(pod, host, -1)
        if pod.storage:
            self.volumes.count(pod, host.name, -1)

    def close(self, host: Host) -> None:
        """The node stays, cordoned, as it will while its pods are rescheduled: it is still a domain."""
        self.set_state(host, closed=True, cordoned=True)

    def set_state(self, host: Host, *, closed: bool, cordoned: bool) -> None:
        host.closed = closed
        self.domain_counts.set_cordon(host, cordoned)


@dataclass(slots=True)
class Situation:
    cluster: Cluster  # a view
    now: float
    drains: dict[str, Drain] = field(default_factory=dict)
    evicting: dict[str, None] = field(default_factory=dict)  # drains that may have spent a budget themselves
    resting: dict[str, str] = field(default_factory=dict)  # nodes whose drain has lately failed: a sentence
    unneeded_since: dict[str, float] = field(default_factory=dict)
    limits: dict[str, int] = field(default_factory=dict)  # on unneeded nodes, by policy
    hints: dict[str, str] = field(default_factory=dict)
    podless_jobs: dict[str, dict[str, int]] = field(default_factory=dict)  # their pods, by ScaledJob and Job
    review_at: float | None = None

    def before(self, time: float) -> bool:
        """Whether `time` is still to come. If so, there will be a round when it does."""
        if time <= self.now:
            return False
        if self.review_at is None or time < self.review_at:
            self.review_at = time
        return True


def wants_room(cluster: Cluster, pod: Pod) -> bool:
    """Of a pod that may come to any policy's node, so it is expendable only if all of them say so."""
    if pod.idle or pod.gone_by is not None:
        return False
    return not all(policy.is_expendable(pod) for policy in cluster.policies.values())
