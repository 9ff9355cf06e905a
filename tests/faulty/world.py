"""The simulation, put together from the parts that misbehave."""

from jobtide.tools.simulator import broker, scenario, world
from jobtide.tools.simulator.objects import pod
from tests.faulty.network import Controller, Network
from tests.faulty.nodes import NodeCluster
from tests.faulty.pods import Autopilot, Cluster, Kubelet


class QuorumQueue(broker.Queue):
    """It stores a message only after the tap has had its copy."""

    def __init__(self, agenda, lag_s):
        super().__init__(agenda)
        self._lag_s = lag_s

    def publish(self, message):
        self.arrivals += 1
        self.on_change(True)
        self._agenda.after(self._lag_s, lambda: self._store(message))

    def _store(self, message):
        self.ready.append(message)
        self._offer(bell=True)


class Workload(world.Workload):
    cluster_type, kubelet_type, autopilot_type = Cluster, Kubelet, Autopilot

    def __init__(self, world, *arguments, count_lag_s=0.0, **options):
        if count_lag_s:
            options["queues"] = {"work": QuorumQueue(world.agenda, count_lag_s)}
        super().__init__(world, *arguments, **options)


class World(world.World):
    controller_type, nodes_type, workload_type = Controller, NodeCluster, Workload

    def __init__(self, *arguments, **options):
        self.network, self._watches_nodes = Network(), False
        self._placed = {}  # by pod, while it is on the nodes' books: its workload and slot
        super().__init__(*arguments, **options)

    def start_controller(self):
        super().start_controller()
        if self._watches_nodes:
            self.controller.watch_nodes()

    def use_nodes(self, place=None):
        """Where `place` gives "", the scheduler is asked."""
        self._watches_nodes, self.nodes.on_bound = True, self._launch
        self.nodes.on_evicted = self._evicted
        super().use_nodes(place)

    def _schedule(self, workload, slot):
        node, made = "node", slot.pod
        if self._place and made and not slot.job.record.managed_elsewhere:
            self._placed[made.name], node = (workload, slot), self._place()
            self.nodes.add(pod(made.name, node, owner=f"Job/{made.job}", namespace=made.namespace))
        if node:  # or else it is pending
            workload.autopilot.launch(slot)

    def _vacate(self, over):
        if placed := self._placed.pop(over.name, None):
            self.nodes.delete("Pod", over.name)
            if not placed[1].job.active_pods or len(placed[1].job.slots) == 1:
                self.nodes.delete("Job", over.job)

    def _launch(self, bound):
        if bound.name in self._placed:
            workload, slot = self._placed[bound.name]
            workload.autopilot.launch(slot)

    def _evicted(self, evicted):
        if evicted.name in self._placed:
            workload, slot = self._placed[evicted.name]
            workload.kubelet.evict(slot)
        else:
            self.nodes.replace_pod(evicted)


class Scenario(scenario.Scenario):
    _world_type = World

    def worker(self, number):
        return self._worker(self.job(number))
