"""The node is in a zone and a region that the labels of the pod's volumes list."""

from jobtide.pipeline.records.nodes.facts import ZONE_LABELS
from jobtide.pipeline.records.nodes.pod import Pod
from jobtide.strategies.nodes.host import Host
from jobtide.strategies.nodes.model import Model
from jobtide.strategies.nodes.predicates.base import Check, Predicate


def _prepare(model: Model, pod: Pod) -> Check | None:
    if pod.storage is None:
        return None
    zones = [zone for volume in model.volumes.bound(pod.storage) for zone in volume.zones]
    if not zones:
        return None

    def check(host: Host) -> bool:
        labels = host.labels
        return labels.keys().isdisjoint(ZONE_LABELS) or all(
            labels.get(zone.key, labels.get(ZONE_LABELS[zone.key])) in zone.values for zone in zones
        )

    return check


VOLUME_ZONE = Predicate("VolumeZone", _prepare)
