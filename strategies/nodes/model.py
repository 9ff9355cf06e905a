"""What a round plans on, and the cluster that it moves pods about in."""

from collections import Counter
from collections.abc import Generator, Iterator, Mapping
from dataclasses import dataclass, field
from typing import TypeVar

from jobtide.pipeline.records.nodes.facts import Cluster, Facts, StorageClass, Volume
from jobtide.pipeline.records.nodes.node import Drain
from jobtide.pipeline.records.nodes.pod import Pod, Storage
from jobtide.strategies.nodes.topology import DomainCounts, Host, add_count

Result = TypeVar("Result")
# A computation that can be put aside. It yields the work done since it last did, in units of about 1 µs.
Work = Generator[int, None, Result]


class Volumes:
    """From a pod's claims to the volumes behind them."""

    def __init__(self, facts: Facts) -> None:
        self.facts = facts
        self.users: Counter[str] = Counter()  # pods on nodes, by claim
        self.attached: dict[tuple[str, str], dict[str, int]] = {}  # by node and driver: each volume's pods
        defaults = [
            (each.default_since, name)
            for name, each in facts.storage_classes.items()
            if each.default_since is not None
        ]
        self._default_class = max(defaults)[1] if defaults else ""

    def count(self, pod: Pod, node: str, step: int) -> None:
        for claim in pod.storage.claims if pod.storage else ():
            self.users[claim] += step
        for driver, name in self.attachments(pod) if node in self.facts.volume_limits else ():
            add_count(self.attached.setdefault((node, driver), {}), name, step)

    def storage_class(self, name: str | None) -> StorageClass | None:
        return self.facts.storage_classes.get(self._default_class if name is None else name)

    def bound(self, storage: Storage) -> Iterator[Volume]:
        for key in storage.claims:
            claim = self.facts.claims.get(key)
            if claim and claim.volume in self.facts.volumes:
                yield self.facts.volumes[claim.volume]

    def unprovisioned(self, pod: Pod) -> Iterator[tuple[str, StorageClass | None]]:
        """The volumes that a replacement would have made for it, each with a name of its own."""
        if pod.storage:
            for key in pod.storage.claims:
                claim = self.facts.claims.get(key)
                if claim and not claim.volume:
                    yield key, self.storage_class(claim.storage_class)
            for index, name in enumerate(pod.storage.ephemeral):
                yield f"{pod.uid}/{index}", self.storage_class(name)

    def attachments(self, pod: Pod) -> Iterator[tuple[str, str]]:
        """The driver and the identity of each volume that the pod has attached to its node."""
        if pod.storage:
            yield from ((volume.driver, volume.handle) for volume in self.bound(pod.storage))
            yield from ((each.driver, name) for name, each in self.unprovisioned(pod) if each)
            yield from ((disk.driver, disk.id) for disk in pod.storage.disks)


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


def wanting_room(cluster: Cluster, podless: Mapping[str, dict[str, int]]) -> Iterator[str]:
    """The UID of each pending pod, and that of the first placeholder of each Job that has no pod."""
    yield from (uid for uid, pod in cluster.unbound.items() if wants_room(cluster, pod))
    for key, names in podless.items():
        yield from (f"job/{key.partition('/')[0]}/{name}/0" for name in names)
