"""No other pod has the pod's ReadWriteOncePod claims, and none on the node its inline disks."""

from jobtide.pipeline.records.nodes.pod import Pod
from jobtide.strategies.nodes.host import Host
from jobtide.strategies.nodes.model import Model
from jobtide.strategies.nodes.predicates.base import Check, Predicate, nowhere


def _prepare(model: Model, pod: Pod) -> Check | None:
    if pod.storage is None:
        return None
    for key in pod.storage.claims:
        claim = model.volumes.facts.claims.get(key)
        if claim and claim.single_pod and model.volumes.users[key]:
            return nowhere
    disks = pod.storage.disks
    if not disks:
        return None

    def check(host: Host) -> bool:
        return not any(
            disk.id == used.id and not (disk.shareable and used.shareable)
            for other in host.pods.values()
            if other.storage
            for used in other.storage.disks
            for disk in disks
        )

    return check


VOLUME_RESTRICTIONS = Predicate("VolumeRestrictions", _prepare)
