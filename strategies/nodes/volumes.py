"""From a pod's claims to the volumes behind them."""

from collections import Counter
from collections.abc import Iterator

from jobtide.pipeline.records.nodes.facts import Facts, StorageClass, Volume
from jobtide.pipeline.records.nodes.pod import Pod, Storage
from jobtide.strategies.nodes.topology import add_count


class Volumes:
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
