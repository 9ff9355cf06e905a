"""kube-scheduler's filters, one a file, and the order that they run in."""

from jobtide.pipeline.records.nodes.policy import Policy
from jobtide.strategies.nodes.predicates.base import Predicate
from jobtide.strategies.nodes.predicates.node_affinity import NODE_AFFINITY
from jobtide.strategies.nodes.predicates.node_name import NODE_NAME
from jobtide.strategies.nodes.predicates.pod_affinity import INTER_POD_AFFINITY
from jobtide.strategies.nodes.predicates.ports import NODE_PORTS
from jobtide.strategies.nodes.predicates.resources import NODE_RESOURCES_FIT
from jobtide.strategies.nodes.predicates.spread import POD_TOPOLOGY_SPREAD
from jobtide.strategies.nodes.predicates.taints import TAINT_TOLERATION
from jobtide.strategies.nodes.predicates.unschedulable import NODE_UNSCHEDULABLE
from jobtide.strategies.nodes.predicates.volume_binding import VOLUME_BINDING
from jobtide.strategies.nodes.predicates.volume_limits import NODE_VOLUME_LIMITS
from jobtide.strategies.nodes.predicates.volume_restrictions import VOLUME_RESTRICTIONS
from jobtide.strategies.nodes.predicates.volume_zone import VOLUME_ZONE

# By time spent for each node rejected, as bench/predicates.py measures it. The lasting ones lead,
# since a node that one of them rejects is never looked at again for pods of that fit.
STATIC_ORDER = (
    NODE_NAME,
    NODE_RESOURCES_FIT,
    NODE_PORTS,
    TAINT_TOLERATION,
    NODE_AFFINITY,
    NODE_UNSCHEDULABLE,
    INTER_POD_AFFINITY,
    VOLUME_ZONE,
    POD_TOPOLOGY_SPREAD,
    VOLUME_BINDING,
    NODE_VOLUME_LIMITS,
    VOLUME_RESTRICTIONS,
)


def order_for(policy: Policy) -> tuple[Predicate, ...]:
    """Those that the policy gives an order come first. Ties, and the rest, keep the static order."""
    orders = dict(policy.predicate_orders)
    return tuple(sorted(STATIC_ORDER, key=lambda each: (each.name not in orders, orders.get(each.name, 0))))
