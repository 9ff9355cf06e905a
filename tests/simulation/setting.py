"""What a seed sets up: a ScaledJob whose pods need nodes, the nodes, their other tenants, and jobtide.

Every pod that takes room takes one core, so whether pods fit is a matter of counting.
"""

from itertools import count
from random import Random

from jobtide.tools.simulator.objects import named, node, policy
from jobtide.tools.simulator.workers import WorkerModel
from jobtide.tools.simulator.world import World, scaled_job
from tests.strategies.nodes.rig import budget

CLAIM_TIMEOUT_S = 30
CORES = 4  # of a node
THEIR_TAINT = {"key": "theirs", "effect": "PreferNoSchedule"}
_PROVISIONING_S = 40


def job_template(image, *, fit):
    container = {"name": "worker", "image": image, "resources": {"requests": {"cpu": "1"}}}
    template = {"spec": {"restartPolicy": "Never", "containers": [container]}}
    # With no retries, one pod's failure would end the others of its Job.
    return {"template": template} | ({"parallelism": 3, "backoffLimit": 99} if fit else {"backoffLimit": 0})


class Setting:
    def __init__(self, random: Random):
        self.random, self._numbers = random, count(1)
        self.tap, self.fit = random.random() < 0.5, random.random() < 0.3
        self.spec, self.policy = self._draw_spec(), self._draw_policy()
        self.world = World(
            scaled_job(**self.spec),
            self._draw_workers(),
            tap=self.tap,
            count_lag_s=random.choice([0, 0.005]),
            seed=random.randrange(10**9),
        )
        self.agenda, self.jobs, self.network = self.world.agenda, self.world.cluster, self.world.network
        self.queue, self.kubelet = self.world.queue(), self.world.kubelet
        self.nodes = self.world.nodes
        self.their_cordons = set()
        self.nodes.add(named("ScaledJob", "worker", "default", spec=self.spec))
        self.nodes.add(budget("db", 1), policy(**self.policy))
        for _ in range(6):
            self.add_node(cordoned=random.random() < 0.15)
        self.world.use_nodes(lambda: "")
        self._unplaced = set()
        self._provision()

    def _draw_spec(self):
        choice = self.random.choice
        return {
            "jobTargetRef": job_template("worker", fit=self.fit),
            "parallelismMode": "fit" if self.fit else "fixed",
            "maxReplicaCount": choice([3, 10, 100]),
            "minReplicaCount": choice([0, 0, 0, 2]),
            "minReplicaMode": choice(["floor", "buffer"]),
            "claimTimeout": f"{CLAIM_TIMEOUT_S}s",
            "successfulJobsHistoryLimit": choice([0, 5]),
        } | choice([{}, {}, {"claimedWhen": "Ready"}])

    def _draw_workers(self):
        choice = self.random.choice
        return WorkerModel(
            pull_s=choice([0.2, 2, 10]),
            boot_s=choice([0, 1, 5]),
            work_s=choice([0.5, 5, 60]),
            jitter=choice([0, 0.3]),
            take=choice(["get", "consume"]),
            ack=choice(["early", "late"]),
            ready_on_claim="claimedWhen" in self.spec,
        )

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
