"""The node's CSI drivers can attach the pod's volumes beside those that it has."""

from jobtide.pipeline.records.nodes.pod import Pod
from jobtide.strategies.nodes.host import Host
from jobtide.strategies.nodes.model import Model
from jobtide.strategies.nodes.predicates.base import Check, Predicate


def _prepare(model: Model, pod: Pod) -> Check | None:
    volumes = model.volumes
    if pod.storage is None or not volumes.facts.volume_limits:
        return None
    wanted: dict[str, dict[str, None]] = {}
    for driver, name in volumes.attachments(pod):
        wanted.setdefault(driver, {})[name] = None

    def check(host: Host) -> bool:
        limits = volumes.facts.volume_limits.get(host.name, {})
        for driver, names in wanted.items():
            if driver in limits:
                there = volumes.attached.get((host.name, driver), {})
                new = sum(name not in there for name in names)
                if new and len(there) + new > limits[driver]:
                    return False
        return True

    return check


NODE_VOLUME_LIMITS = Predicate("NodeVolumeLimits", _prepare)
