"""P6 to P8 under seeded faults: late and lost events, crashes, edits, and pods that come at bad moments.

Safety is checked as each command reaches the cluster. Then the faults stop, and the cluster must settle.
"""

from random import Random

import pytest

from connectors.kubernetes.nodes.decode.nodes import decode_node
from jobtide.simulator.objects import node, pod, policy
from pipeline.node_commands import EvictPods, MarkNode
from tests.strategies.nodes.rig import DO_NOT_DISRUPT, SAFE_TO_EVICT, Rig, booking, budget

THEIR_TAINT = {"key": "theirs", "effect": "PreferNoSchedule"}
# What came this recently can't have been known: a watch's lag, a round, and a command's way there.
UNSEEN_S = 4.0


class Trial:
    def __init__(self, seed):
        random = self.random = Random(seed)
        self.spec = {
            "unneededTime": random.choice(["0s", "10s"]),
            "settleTime": random.choice(["1s", "5s"]),
            "maxParallelism": random.randint(1, 3),
            "maxDrainParallelism": random.randint(1, 2),
            "minNodes": random.randint(0, 2),
            "utilizationThreshold": random.choice([0.5, 1]),
            "removal": random.choice(["HandOff", "DeleteNode", "ClusterAPI"]),
            "runningJobs": random.choice(["Wait", "Evict"]),
        }
        self.rig = Rig(budget("db", 1), seed=seed, **self.spec)
        self.cluster, self.agenda = self.rig.cluster, self.rig.agenda
        self.rig.world.network.delay_max_s, self.rig.world.network.losses = 0.5, 0.1
        self.number, self.born, self.their_cordons, self.booked_at = 0, {}, set(), None
        self.execute, self.cluster.execute = self.cluster.execute, self.check_command
        for _ in range(6):
            self.add_node()
        for _ in range(6):
            self.add_pod()

    def name(self, prefix):
        self.number += 1
        return f"{prefix}-{self.number}"

    def add_node(self):
        name, is_cordoned = self.name("node"), self.random.random() < 0.15
        self.cluster.add(node(name, taints=[THEIR_TAINT], unschedulable=is_cordoned))
        self.their_cordons |= {name} if is_cordoned else set()

    def add_pod(self):
        """Every pod takes one core, so that whether pods fit is a matter of counting."""
        name = self.name("pod")
        more = self.random.choice(
            [
                {},
                {},
                {"owner": "ReplicaSet/db"},
                {"owner": f"Job/{name}"},
                {"annotations": {SAFE_TO_EVICT: "false"}},
                {"annotations": {SAFE_TO_EVICT: "true", DO_NOT_DISRUPT: "true"}},
            ]
        )
        # A binding may be in flight when a node is cordoned.
        just_cordoned = [each for each in self.rig.cordoned if self.age_of_drain(each) < 0.5]
        on = next((each for each in just_cordoned if len(self.cluster.pods_on(each)) < 4), "")
        self.cluster.add(pod(name, on, **more))
        self.born[name] = self.agenda.now

    def age_of_drain(self, name):
        drain = decode_node(self.rig.nodes[name]).marks.drain
        return self.agenda.now - drain.since if drain and drain.phase == "settling" else 1e9

    def end_pod(self):
        if self.cluster.pods:
            self.cluster.delete("Pod", self.random.choice(list(self.cluster.pods)))

    def book(self):
        if self.booked_at is None:
            self.cluster.add(*booking(3, {"limits": {"cpu": "1"}}, at=self.agenda.now))
            self.booked_at = self.agenda.now

    def end_booking(self):
        self.cluster.delete("ProvisioningRequest", "train")
        self.booked_at = None

    def crash(self):
        self.rig.crash()
        self.rig.run(self.random.choice([0.1, 2, 20])).restart()

    def toggle_policy(self):
        if "pool" in self.cluster.objects["ScaleDownPolicy"]:
            self.cluster.delete("ScaleDownPolicy", "pool")
            self.agenda.after(15, lambda: self.cluster.add(policy(**self.spec)))

    def touch_node(self):
        if self.rig.nodes:
            self.cluster.patch(
                "Node", self.random.choice(list(self.rig.nodes)), {"status": {"beat": self.number}}
            )

    def block_drains(self):
        """The last fault, so that nothing else is left to reopen these nodes."""
        self.add_node()
        self.rig.run(self.random.choice([1, 11]))
        for name in self.rig.cordoned:
            if self.rig.phase(name) == "waiting" or self.age_of_drain(name) < 0.9:
                self.cluster.add(pod(self.name("pod"), name, "0", annotations={SAFE_TO_EVICT: "false"}))

    def run(self):
        faults = [self.add_node, self.crash, self.toggle_policy, self.book, self.end_booking, self.touch_node]
        for _ in range(80):
            self.random.choice([*faults, *[self.add_pod, self.end_pod] * 3])()
            self.rig.run(self.random.choice([0.05, 0.3, 1, 3, 8]))
        self.block_drains()
        self.rig.world.network.losses = 0
        self.rig.run(500)

    def spare_cores(self):
        """What the open nodes have left after the pending pods and the booking, as far as known."""
        if self.booked_at and self.agenda.now >= self.booked_at + 599:  # its time has whole seconds
            self.booked_at = None
        known_before = self.agenda.now - UNSEEN_S
        free = self.cluster.free_cpu()
        spare = sum(free.values()) // 1000 + (3 if self.booked_at and self.booked_at > known_before else 0)
        for each in self.cluster.pods.values():
            is_new = self.born.get(each.name, 0) > known_before
            spare += (each.node in free and is_new) - (not each.node and not is_new)
        return spare - (3 if self.booked_at else 0)

    def check_command(self, command):
        name, cluster = command.subject, self.cluster
        pods, before = cluster.pods_on(name), (self.is_given_back(name), len(cluster.evicted))
        spare = self.spare_cores()
        outcome = self.execute(command)
        if isinstance(command, EvictPods) and (evicted := cluster.evicted[before[1] :]):
            assert spare >= len(evicted), "P6: evicted with nowhere to go"
            for each in evicted:
                assert not each.protection.mark, "P6: a do-not-evict mark was overridden"
                assert each.owner_kind != "Job" or self.spec["runningJobs"] == "Evict", "a Job was evicted"
        if self.is_given_back(name) and not before[0]:
            assert pods == [], "P6: removed with pods on it"
            assert spare >= 0 or name in self.their_cordons, (
                "P7: the room of a booking or a pending pod was removed"
            )
        if isinstance(command, MarkNode):
            self.check_marks()
        return outcome

    def is_given_back(self, name):
        is_gone = name.startswith("node") and name not in self.rig.nodes
        return is_gone or name in self.cluster.machines_removed or self.rig.phase(name) == "released"

    def check_marks(self):
        for name, manifest in self.rig.nodes.items():
            assert manifest["spec"]["taints"] == [THEIR_TAINT], "P8: another's taint was removed"
            assert name not in self.their_cordons or name in self.rig.cordoned, (
                "P8: another's cordon was removed"
            )

    def check_settled(self):
        for name in set(self.rig.cordoned) - self.their_cordons:
            has_job = any(each.owner_kind == "Job" for each in self.cluster.pods_on(name))
            assert not any(each.protection.mark for each in self.cluster.pods_on(name)), (
                "P8: blocked, and cordoned"
            )
            assert self.rig.phase(name) == ("waiting" if has_job else "released"), "P8: left cordoned"
            assert not has_job or self.spare_cores() >= len(self.cluster.pods_on(name)), (
                "P8: needed, and cordoned"
            )
        self.cluster.delete("ScaleDownPolicy", "pool")
        self.rig.run(10)
        for name, manifest in self.rig.nodes.items():
            if self.rig.phase(name) != "released":
                assert (name in self.rig.cordoned) == (name in self.their_cordons), (
                    "P8: cordoned with no policy"
                )
                assert not manifest["metadata"].get("annotations"), "a mark was left behind"


@pytest.mark.parametrize("first", range(0, 60, 10))
def test_promises_hold_under_faults(first):
    kinds = set()
    for seed in range(first, first + 10):
        print("seed", seed)
        trial = Trial(seed)
        trial.run()
        trial.check_settled()
        kinds |= {step.split()[0] for step in trial.rig.story}
    assert kinds >= {"node.cordon", "node.drain", "node.reopen", "node.remove"}
