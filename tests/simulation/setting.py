"""What a seed sets up: ScaledJobs whose pods need nodes, the nodes, their other tenants, and jobtide.

Every pod that takes room takes one core, so whether pods fit is a matter of counting.
"""

from itertools import count
from random import Random

from jobtide.tools.simulator.objects import named, node, policy
from tests.faulty.world import World
from tests.simulation.tenant import LIVE, OTHERS, Tenant
from tests.strategies.nodes.rig import WEBHOOK, budget, machine, machine_group

CORES = 4  # of a node
THEIR_TAINT = {"key": "theirs", "effect": "PreferNoSchedule"}
COLLECT_S = 30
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
        removal = self.policy["removal"]
        self.pool_min = random.choice([0, 4]) if removal == "ClusterAPI" else 0
        self.has_collector = self.nodes.webhook_answers = random.random() < 0.5
        self.nodes.detach_s = random.choice([2, 40])
        self.nodes.add(*(named("ScaledJob", each.name, "default", spec=each.spec) for each in self.tenants))
        self.nodes.add(budget("db", 1), policy(**self.policy))
        self.nodes.add(machine_group(0, self.pool_min))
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
            "removal": choice(["HandOff", "DeleteNode", "ClusterAPI", "Webhook"]),
            "webhook": WEBHOOK,
            "collectTimeout": f"{COLLECT_S}s",
            "runningJobs": choice(["Wait", "Wait", "Evict"]),
        }

    @property
    def store(self):
        return self.world.controller.engine.store

    def name(self, prefix):
        return f"{prefix}-{next(self._numbers)}"

    def add_node(self, *, cordoned=False):
        name = self.name("node")
        if self.policy["removal"] == "ClusterAPI":
            replicas = self.nodes.objects["MachineSet"]["workers"]["spec"]["replicas"]
            self.nodes.patch("MachineSet", "workers", {"spec": {"replicas": replicas + 1}})
            self.nodes.add(machine(name))
        if self.policy["removal"] != "HandOff" and self.random.random() < 0.1:
            self.nodes.kept.add(name)
        self.nodes.add(node(name, str(CORES), taints=[THEIR_TAINT], unschedulable=cordoned, providerID=name))
        self.their_cordons |= {name} if cordoned else set()

    def _provision(self):
        """Somebody else's autoscaler, slow enough for a node that jobtide wrongly keeps closed to show."""
        pending = {each.name for each in self.nodes.pods_on("")}
        for _ in range(0, len(pending & self._unplaced), CORES):
            self.add_node()
        self._unplaced = pending
        for name, each in list(self.nodes.objects["Node"].items()) if self.has_collector else ():
            if "jobtide.dev/drained" in each["metadata"]["labels"]:
                self.nodes.delete("Node", name)
        self.agenda.after(_PROVISIONING_S / 2, self._provision)

    def others_pods(self):
        return [name for name, each in self.nodes.pods.items() if each.owner_kind != "Job"]
