"""What goes wrong, as the core meets it. A connector's own handling of a fault is in `tests/faults`."""

from collections import Counter
from functools import partial

from jobtide.connectors.kubernetes.errors import Outcome
from jobtide.pipeline.events.cluster import PodWatchChanged
from jobtide.pipeline.events.nodes import SightChanged
from jobtide.pipeline.events.process import Stopping
from jobtide.pipeline.records.problem import Problem
from jobtide.tools.simulator.objects import policy
from tests.simulation.tenant import FLAWS

_BROKER_TIMEOUT_S = 3.0


class Faults:
    """Each part has one fault at a time. Faults of different parts overlap."""

    def __init__(self, setting, tape, note):
        self._setting, self._tape, self._note = setting, tape, note
        self._random, self._agenda = setting.random, setting.agenda
        self.suffered = Counter()
        self.active = {}  # by part: the fault's name
        self._ended_at = {}  # by part
        self._frozen_at = None
        self.on_end = lambda name: None

    def calm_s(self, *parts):
        """How long these parts have been well."""
        if any(part in self.active for part in parts):
            return 0.0
        return min(self._agenda.elapsed_s - self._ended_at.get(part, 0.0) for part in parts)

    def strike(self, name):
        part = PARTS[name]
        if part in self.active:
            return
        duration_s = self._random.choice([0.2, 2, 8, 25, 140 if self._random.random() < 0.2 else 4])
        if part == "release":
            duration_s = self._random.choice([8, 45, 70])
        self.active[part] = name
        self.suffered[name] += 1
        self._note(f"{name} for {duration_s} s")
        course = self._bad_release(name) if name in FLAWS else getattr(self, name)()
        next(course)

        def end():
            next(course, None)
            del self.active[part]
            self._ended_at[part] = self._agenda.elapsed_s
            self._note(f"{name} is over")
            self.on_end(name)

        self._agenda.after(duration_s, end)

    # Each fault does its harm, yields for as long as it lasts, and mends.

    def broker_killed(self):
        self._set_brokers(Problem("BrokerUnreachable", "connection refused"), halted=True)
        # Unacked messages go back to the queue, and their workers die of it.
        for tenant in self._setting.tenants:
            for worker in list(tenant.kubelet.workers.values()):
                if worker.messages and tenant.kubelet.model.ack == "late" and not tenant.dispatcher:
                    tenant.workload.autopilot.fail(worker)
        yield
        self._set_brokers(None, halted=False)

    def broker_frozen(self):
        def time_out():
            if since == self._frozen_at:
                self._set_brokers(Problem("BrokerUnreachable", "no reply"), halted=True)

        since = self._frozen_at = self._agenda.now
        self._set_brokers(None, halted=True)
        self._agenda.after(_BROKER_TIMEOUT_S, time_out)
        yield
        self._frozen_at = None
        self._set_brokers(None, halted=False)

    def broker_refuses_login(self):
        """Publishers and workers go on, unheard."""
        self._set_brokers(Problem("AuthenticationFailed", "the password has changed"), halted=False)
        yield
        self._set_brokers(None, halted=False)

    def _set_brokers(self, outage, *, halted):
        for tenant in self._setting.tenants:
            tenant.queue.outage = outage
            tenant.queue.set_halted(halted)

    def api_down(self):
        setting = self._setting
        setting.network.failure = Outcome("unknown", "Unreachable", "connection refused")
        yield from self._cut_watches("can't watch: connection refused")
        setting.network.failure = None

    def api_throttles(self):
        self._setting.network.failure = Outcome("unknown", "Throttled", "too many requests")
        yield
        self._setting.network.failure = None

    def api_refuses_token(self):
        """A watch that is open stays so."""
        self._setting.network.failure = Outcome("refused", "Unauthorized", "the token has expired")
        yield
        self._setting.network.failure = None

    def replies_lost(self):
        network = self._setting.network
        usual, network.losses = network.losses, 0.8
        yield
        network.losses = usual

    def slow_admission(self):
        self._setting.network.admission_max_s = 8.0
        yield
        self._setting.network.admission_max_s = 0.0

    def watches_cut(self):
        yield from self._cut_watches("can't watch: connection reset")

    def job_watch_late(self):
        yield from self._stall(self._setting.world.controller.watches, ["scaledjobs", "jobs", "pods"])

    def node_watch_late(self):
        yield from self._stall(
            self._setting.world.controller.node_watches, ["Pod", "Node", "PodDisruptionBudget"]
        )

    def crash(self):
        self._setting.world.controller.kill()
        yield
        self._restart()

    def fail_over(self):
        """The leader is told to stop, and may not live to see its last writes through."""
        controller = self._setting.world.controller
        controller.emit(Stopping(self._agenda.now))
        self._agenda.after(self._random.choice([0.01, 0.1]), controller.kill)
        yield
        self._restart()

    def record_gap(self):
        self._tape.is_full = True
        yield
        self._tape.is_full = False

    def pause(self):
        jobs = self._random.choice(self._setting.tenants).jobs
        jobs.edit({}, {"jobtide.dev/paused": "true"})
        yield
        jobs.edit({}, {"jobtide.dev/paused": "false"})

    def edit(self):
        self._random.choice(self._setting.tenants).release(self._setting.name("image"))
        yield

    def _bad_release(self, flaw):
        tenant = self._random.choice(self._setting.tenants)
        tenant.release(self._setting.name("broken"), flaw)
        yield
        tenant.release(self._setting.name("mended"))

    def poison(self):
        """Until a person mends the message."""
        workload = self._random.choice(self._setting.tenants).workload
        workload.publish(poison=True, work_s=1)
        message = workload.messages[-1]
        yield
        message.poison = False

    def policy_deleted(self):
        self._setting.nodes.delete("ScaleDownPolicy", "pool")
        yield
        self._setting.nodes.add(policy(**self._setting.policy))

    def _cut_watches(self, why):
        """A process that starts meanwhile has made its lists just in time."""
        controller = self._setting.world.controller
        controller.emit(SightChanged(self._agenda.now, why))
        controller.emit(PodWatchChanged(self._agenda.now, broken=True))
        for watch in (*controller.watches.values(), *controller.node_watches.values()):
            watch.stall()
        yield
        expired = self._random.random() < 0.5
        controller.reconnect_nodes(expired=expired)
        for watch in controller.watches.values():
            (watch.relist if expired else watch.resume)()
        mended = partial(PodWatchChanged, broken=False)
        controller.watches["pods"].then(lambda: controller.emit(mended(self._agenda.now)))

    def _stall(self, watches, kinds):
        watch = watches[self._random.choice(kinds)]
        watch.stall()
        yield
        self._random.choice([watch.resume, watch.relist])()

    def _restart(self):
        self._setting.world.start_controller()
        self._tape.restart()


PARTS = {
    **dict.fromkeys(("broker_killed", "broker_frozen", "broker_refuses_login"), "broker"),
    **dict.fromkeys(
        (
            *("api_down", "api_throttles", "api_refuses_token", "replies_lost", "slow_admission"),
            *("watches_cut", "job_watch_late", "node_watch_late"),
        ),
        "api",
    ),
    **dict.fromkeys(("crash", "fail_over"), "process"),
    "record_gap": "disk",
    "pause": "pause",
    **dict.fromkeys(("edit", "poison", *FLAWS), "release"),
    "policy_deleted": "policy",
}
