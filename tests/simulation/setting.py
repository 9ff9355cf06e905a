"""What a seed sets up: ScaledJobs whose pods need nodes, the nodes, their other tenants, and jobtide.

Every pod that takes room takes one core, so whether pods fit is a matter of counting.
"""

from itertools import count
from random import Random

from jobtide.tools.simulator.objects import named, node, policy
from jobtide.tools.simulator.world import World
from tests.simulation.tenant import LIVE, OTHERS, Tenant
from tests.strategies.nodes.rig import budget

CORES = 4  # of a node
THEIR_TAINT = {"key": "theirs", "effect": "PreferNoSchedule"}
_PROVISIONING_S = 40


class Setting:
    def __init__(self, random: Random):
        self.random, self._numbers = random, count(1)
        self.policy, self.world = self._draw_policy(), World(seed=random.randrange(10**9))
        self.agenda, self.network, self.nodes = self.world.agenda, self.world.network, self.world.nodes
        self.tenants = [Tenant(self.world, random, "worker", random.choice(LIVE))]
        if random.random() < 0.6:
            self.tenants.append(Tenant(self.world, random, "neighbour", random.choice(OTHERS)))
        self.their_cordons = set()
        self.nodes.add(*(named("ScaledJob", each.name, "default", spec=each.spec) for each in self.tenants))
        self.nodes.add(budget("db", 1), policy(**self.policy))
        for _ in range(6):
            self.add_node(cordoned=random.random() < 0.15)
        self.world.use_nodes(lambda: "")
        self._unplaced = set()
        self._provision()

    def _draw_policy(self):
        choice = self.random.choice
        return {
            "unneededTime": choice(["0s", "10s"]),
            "settleTime": choice(["1s", "5s"]),
            "maxParallelism": choice([1, 2, 3]),
            "maxDrainParallelism": choice([1, 2]),
            "minNodes": choice([0, 1, 2]),
            "utilizationThreshold": choice([0.5, 1]),
            "removal": choice(["HandOff", "DeleteNode", "ClusterAPI"]),
            "runningJobs": choice(["Wait", "Wait", "Evict"]),
        }

    @property
    def store(self):
        return self.world.controller.engine.store

    def name(self, prefix):
        return f"{prefix}-{next(self._numbers)}"

    def add_node(self, *, cordoned=False):
        name = self.name("node")
        self.nodes.add(node(name, str(CORES), taints=[THEIR_TAINT], unschedulable=cordoned))
        self.their_cordons |= {name} if cordoned else set()

    def _provision(self):
        """Somebody else's autoscaler, slow enough for a node that jobtide wrongly keeps closed to show."""
        pending = {each.name for each in self.nodes.pods_on("")}
        for _ in range(0, len(pending & self._unplaced), CORES):
            self.add_node()
        self._unplaced = pending
        self.agenda.after(_PROVISIONING_S / 2, self._provision)

    def others_pods(self):
        return [name for name, each in self.nodes.pods.items() if each.owner_kind != "Job"]
