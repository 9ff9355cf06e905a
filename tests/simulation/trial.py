"""One seed's run: work and faults for a while, then calm, in which everything must settle."""

from functools import partial
from random import Random

from jobtide.pipeline.node_commands import ReadPods
from jobtide.tools.simulator.agenda import START
from jobtide.tools.simulator.objects import pod
from tests.simulation.faults import PARTS, Faults
from tests.simulation.job_checks import JobChecks
from tests.simulation.node_checks import NodeChecks
from tests.simulation.setting import CORES, Setting
from tests.simulation.tape import Tape
from tests.strategies.nodes.rig import DO_NOT_DISRUPT, SAFE_TO_EVICT, booking, disk

_STORM_S = 180
_WORK_MAX_S = 3600
_SETTLING_S = 400  # a node whose drain has failed rests for 5 minutes
_TENANTS = (
    {},
    {},
    {},
    {"owner": "ReplicaSet/db"},
    {"owner": "StatefulSet/db", "terminationGracePeriodSeconds": 130, "volumes": disk("db")},
    {"terminationGracePeriodSeconds": 20, "volumes": disk("web")},
    {"tolerations": [{"operator": "Exists"}]},
    {"annotations": {SAFE_TO_EVICT: "false"}},
    {"annotations": {SAFE_TO_EVICT: "true", DO_NOT_DISRUPT: "true"}},
)


class Trial:
    def __init__(self, seed, *, tell=None, kinds=()):
        """`tell` is given the story, line by line. `kinds` are faults in place of the seed's own."""
        random = self._random = Random(seed)
        setting = self.setting = Setting(random)
        self._agenda, self._nodes, self._tell = setting.agenda, setting.nodes, tell
        # A few kinds at a time, since with all of them at once nothing would ever get far.
        self.kinds = random.sample(list(PARTS), random.choice([0, 2, 4, 8]))
        self.kinds = list(kinds) or self.kinds
        self._tape = Tape(setting, recording="record_gap" in self.kinds)
        self.faults = Faults(setting, self._tape, self._note)
        self._job_checks = [JobChecks(setting, each, self.faults) for each in setting.tenants]
        self._node_checks = NodeChecks(setting, self.faults)
        self.faults.on_end = lambda name: [each.after_fault(name) for each in self._job_checks]
        self.steps = 0
        setting.world.on_step = self._stepped
        setting.network.delay_max_s = random.choice([0, 0.5])
        setting.network.repeats, setting.network.losses = 0.1, 0.05
        self._note("\n".join(map(str, (*setting.tenants, setting.policy, setting.network))))

    def run(self):
        """Raises `BrokenPromiseError`."""
        setting = self.setting
        self._plan_storm()
        self._wait(_STORM_S)
        while self.faults.active:
            self._wait(1)
        self._note("the faults have stopped")
        setting.network.losses = 0.0
        self._end_booking()
        self._finish_work()
        for tenant in setting.tenants:  # so that the last word is a success
            self._publish(tenant)
        self._finish_work()
        self._wait(_SETTLING_S, step_s=5)
        while self._node_checks.is_draining() and self._agenda.elapsed_s < _WORK_MAX_S:
            self._wait(30, step_s=5)
        for checks in self._job_checks:
            checks.check_settled()
        self._node_checks.check_settled()
        self._nodes.delete("ScaleDownPolicy", "pool")
        self._wait(10)
        self._node_checks.check_no_mark_is_left()
        self._tape.check_replay()
        return self

    def _finish_work(self):
        messages = [each for tenant in self.setting.tenants for each in tenant.workload.messages]
        while self._agenda.elapsed_s < _WORK_MAX_S:
            for checks in self._job_checks:
                checks.clear_wrecks()
            self._wait(5)
            if all(each.done for each in messages):
                return

    def _plan_storm(self):
        random = self._random
        for _ in range(6):
            self._add_pod()
        for action, times in (
            *((partial(self._publish, tenant), 20) for tenant in self.setting.tenants),
            *((partial(self._publish, tenant, 15), 1) for tenant in self.setting.tenants),
            (self._add_pod, 14),
            (self._end_pod, 14),
            (self._add_node, 5),
            (self._touch_node, 6),
            (self._book, 3),
            (self._end_booking, 2),
            *((partial(self.faults.strike, kind), 2) for kind in self.kinds),
        ):
            for _ in range(times):
                self._agenda.at(START + random.uniform(1, _STORM_S - 1), action)

    def _wait(self, duration_s, step_s=1):
        """Time alone breaks some promises, so they are also checked while the engine is silent."""
        for _ in range(duration_s // step_s):
            self._agenda.run_for(step_s)
            for checks in (*self._job_checks, self._node_checks):
                checks.check()

    def _stepped(self, event, output):
        self.steps += 1
        for each in output.decisions:
            self._note(f"> {each.type} {each.data.get('jobs', each.subject)} {each.data['message']}")
            self._ambush(each)
        is_last_look = any(isinstance(each, ReadPods) for each in output.commands)
        if is_last_look and self._agenda.elapsed_s < _STORM_S - 10 and self._random.random() < 0.1:
            self._agenda.after(0, self._crowd)
        self._tape.record(event, output)
        for checks in (*self._job_checks, self._node_checks):
            checks.after_step(output)

    def _ambush(self, decision):
        """Chance alone would seldom hit the moments that matter: just after a step of a drain."""
        random = self._random
        if not decision.type.startswith("node.") or self._agenda.elapsed_s > _STORM_S - 10:
            return
        if random.random() < 0.4:
            settle_s = int(self.setting.policy["settleTime"].removesuffix("s"))
            delay_s = random.choice([0, settle_s, settle_s + 1]) + random.uniform(0, random.choice([0.03, 1]))
            blows = [partial(self.faults.strike, kind) for kind in self.kinds[:2]]
            actions = [partial(self._bind_late, decision.subject), self._book, self._crowd, *blows]
            self._agenda.after(delay_s, random.choice(actions))

    def _note(self, text):
        if self._tell:
            self._tell(f"{self._agenda.elapsed_s:8.3f} {text}")

    def _publish(self, tenant, count=1):
        if tenant.queue.halted:
            self._agenda.after(1, partial(self._publish, tenant, count))
            return
        self._note(f"publish {count} for {tenant.name}")
        for _ in range(count):
            tenant.workload.publish(key="abc"[len(tenant.workload.messages) % 3])

    def _add_pod(self, on=""):
        traits = self._random.choice(_TENANTS)
        if "tolerations" in traits and not on:  # our scheduler knows none, so such a pod is never pending
            on = next((name for name, free in self._nodes.free_cpu().items() if free >= 1000), "")
            traits = traits if on else {}
        manifest = pod(self.setting.name("tenant"), on, **traits)
        self._note(f"add {manifest['metadata']['name']} {on}")
        self._nodes.add(manifest)

    def _crowd(self):
        """Pods for all the room that is left, and one more."""
        for _ in range(min(sum(self._nodes.free_cpu().values()) // 1000 + 1, 2 * CORES)):
            self._add_pod()

    def _bind_late(self, name):
        """A binding may be in flight when a node is cordoned. That is what `settleTime` is for."""
        drain = self._node_checks.drain_of(name)
        is_early = drain and drain.phase in ("waiting", "settling") and self._agenda.now < drain.since + 0.9
        if is_early and len(self._nodes.pods_on(name)) < CORES:
            self._add_pod(name)

    def _end_pod(self):
        if pods := self.setting.others_pods():
            self._nodes.delete("Pod", self._random.choice(pods))

    def _add_node(self):
        self.setting.add_node(cordoned=self._random.random() < 0.15)

    def _touch_node(self):
        if names := list(self._nodes.objects["Node"]):
            self._nodes.patch("Node", self._random.choice(names), {"status": {"beat": self.steps}})

    def _book(self):
        if not self._nodes.objects["ProvisioningRequest"]:
            self._note("book")
            self._nodes.delete("PodTemplate", "train")
            self._nodes.add(
                *booking(self._random.choice([3, 6]), {"limits": {"cpu": "1"}}, at=self._agenda.now)
            )

    def _end_booking(self):
        self._note("end the booking")
        self._nodes.delete("ProvisioningRequest", "train")
