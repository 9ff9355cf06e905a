"""The cluster that a round moves pods about in."""

from collections.abc import Generator
from typing import TypeVar

from jobtide.pipeline.records.nodes.pod import Pod
from jobtide.pipeline.store.cluster import Cluster
from jobtide.strategies.nodes.census import Census
from jobtide.strategies.nodes.host import Host
from jobtide.strategies.nodes.volumes import Volumes

Result = TypeVar("Result")
# A computation that can be put aside. It yields the work done since it last did, in units of about 1 µs.
Work = Generator[int, None, Result]


class Model:
    def __init__(self, cluster: Cluster) -> None:
        self.hosts: dict[str, Host] = {}  # in order of name, whatever order the watch had
        self.where: dict[str, Host] = {}  # by a pod's UID
        self.census = Census(self.hosts, self.where, cluster.facts.namespaces)
        self.volumes = Volumes(cluster.facts)
        self._cluster = cluster

    def load(self) -> Work[None]:
        cluster = self._cluster
        # Labels first: a selector is filed under its rarest label, which takes knowing them all.
        for name in sorted(cluster.nodes):
            self.hosts[name] = Host(cluster.nodes[name])
            pods = cluster.bound.get(name, {}).values()
            for pod in pods:
                self.census.index.add(pod)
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
        self.census.count(pod, host, 1)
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
        self.census.count(pod, host, -1)
        if pod.storage:
            self.volumes.count(pod, host.name, -1)

    def close(self, host: Host) -> None:
        """The node stays, cordoned, as it will while its pods are rescheduled: it is still a domain."""
        self.set_state(host, closed=True, cordoned=True)

    def set_state(self, host: Host, *, closed: bool, cordoned: bool) -> None:
        host.closed = closed
        self.census.set_cordon(host, cordoned)
