"""No other pod on the node has one of the pod's host ports."""

from jobtide.pipeline.records.nodes.pod import Pod
from jobtide.strategies.nodes.host import Host
from jobtide.strategies.nodes.model import Model
from jobtide.strategies.nodes.predicates.base import Check, Predicate

_ANY_ADDRESS = "0.0.0.0"


def _prepare(model: Model, pod: Pod) -> Check | None:
    wanted = pod.needs.ports
    if not wanted:
        return None

    def check(host: Host) -> bool:
        for used in host.ports:
            for port in wanted:
                if (
                    port.number == used.number
                    and port.protocol == used.protocol
                    and (port.address == used.address or _ANY_ADDRESS in (port.address, used.address))
                ):
                    return False
        return True

    return check


NODE_PORTS = Predicate("NodePorts", _prepare, lasting=True)
