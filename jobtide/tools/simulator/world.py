"""The simulation, put together."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import count
from random import Random
from typing import Any

from jobtide.controller.driver import Listener
from jobtide.pipeline.decisions import Decision
from jobtide.pipeline.engine import Engine
from jobtide.pipeline.events import Event
from jobtide.pipeline.events.cluster import ScaledJobChanged
from jobtide.pipeline.records.workload import PodRecord
from jobtide.pipeline.stage import Output, StagePicker
from jobtide.pipeline.store.store import Store
from jobtide.strategies.jobs import job_stages
from jobtide.strategies.nodes.stages import node_stages
from jobtide.tools.simulator.agenda import START, Agenda
from jobtide.tools.simulator.broker import Message, Queue, QueueMonitor
from jobtide.tools.simulator.cluster import Cluster, PodSlot
from jobtide.tools.simulator.controller import Controller
from jobtide.tools.simulator.dispatch import Dispatcher
from jobtide.tools.simulator.node_cluster import NodeCluster
from jobtide.tools.simulator.objects import pod
from jobtide.tools.simulator.workers import Autopilot, Kubelet, WorkerModel


def scaled_job(name: str = "worker", **spec: Any) -> dict[str, Any]:
    """A manifest for one message a Job from the queue `work`, with `spec` laid over it."""
    metadata = {"host": "amqp://broker.invalid", "queueName": "work", "mode": "QueueLength", "value": "1"}
    pod = {"restartPolicy": "Never", "containers": [{"name": "worker", "image": "worker"}]}
    return {
        "metadata": {"name": name},
        "spec": {
            "jobTargetRef": {"backoffLimit": 0, "template": {"spec": pod}},
            "triggers": [{"type": "rabbitmq", "metadata": metadata}],
            **spec,
        },
    }


class Workload:
    """One ScaledJob, with its queues, Jobs and workers."""

    # Tests put parts that misbehave in place of these, and of the world's.
    cluster_type, kubelet_type, autopilot_type = Cluster, Kubelet, Autopilot

    def __init__(
        self,
        world: "World",
        manifest: dict[str, Any],
        model: WorkerModel,
        *,
        tap: bool = True,
        queues: dict[str, Queue] | None = None,
    ) -> None:
        agenda = self._agenda = world.agenda
        cluster = self.cluster = self.cluster_type(agenda, manifest, world.versions)
        self.tap = tap
        dispatches = cluster.scaled_job.rules.strategy == "dispatch"
        if dispatches:  # its worker reads one file, which is its own until the Job ends
            model = replace(model, batch=1, take="get", ack="late", patience_s=None, ready_on_claim=False)
        self.kubelet = self.kubelet_type(agenda, cluster, model)
        self.queues = defaultdict(lambda: Queue(agenda), queues or {})
        self.messages: list[Message] = []
        self.monitor: Callable[..., QueueMonitor] | None = None  # for another kind of broker
        self._own = [self.queues[trigger.queue] for trigger in cluster.scaled_job.rules.triggers]
        self.autopilot = self.autopilot_type(agenda, self.kubelet, self._own, world.random)
        self.dispatcher = Dispatcher(agenda, self._own[0], cluster) if dispatches else None
        if self.dispatcher:
            self.autopilot.queue_for = self.dispatcher.volume_of

    def queue(self, name: str = "") -> Queue:
        """By default the first trigger's."""
        return self.queues[name] if name else self._own[0]

    def publish(
        self, queue: str = "", *, work_s: float | None = None, poison: bool = False, key: str = ""
    ) -> None:
        message = Message(self._agenda.now, work_s, poison, key)
        self.messages.append(message)
        self.queue(queue).publish(message)


class World:
    """Any number of ScaledJobs under one jobtide. Its `cluster`, `queue` and so on are the first one's."""

    controller_type, nodes_type, workload_type = Controller, NodeCluster, Workload

    def __init__(
        self,
        manifest: dict[str, Any] | None = None,
        model: WorkerModel = WorkerModel(),  # noqa: B008 (frozen)
        *,
        seed: int = 0,
        stages: StagePicker = job_stages(),  # noqa: B008 (a pure function)
        start: float = START,
        **options: Any,
    ) -> None:
        """`options` are those of `add`."""
        self.agenda, self.random, self.versions = Agenda(start), Random(seed), count(1)
        self.nodes = self.nodes_type(self.agenda)
        self.workloads: dict[str, Workload] = {}  # by UID
        self.decisions: list[Decision] = []
        self.on_step: Listener = lambda event, output: None
        self._stages, self._runs = stages, 0
        self._place: Callable[[], str] | None = None
        if manifest:
            first = self.add(manifest, model, **options)
            self.cluster, self.kubelet, self.queues = first.cluster, first.kubelet, first.queues
            self.messages, self.queue, self.publish = first.messages, first.queue, first.publish
            self.dispatcher = first.dispatcher
        self.start_controller()

    def add(
        self, manifest: dict[str, Any], model: WorkerModel, *, autopilot: bool = True, **options: Any
    ) -> Workload:
        """Each but the first needs a UID. `options` are the workload's."""
        workload = self.workload_type(self, manifest, model, **options)
        cluster = workload.cluster
        self.workloads[cluster.scaled_job.uid] = workload
        if autopilot:
            cluster.on_pod_created, cluster.on_pod_over = partial(self._schedule, workload), self._vacate
        if self._runs:
            cluster.on_change = self.controller.changed
            cluster.on_change(ScaledJobChanged, cluster.scaled_job)
        return workload

    def start_controller(self) -> None:
        self._runs += 1
        engine = Engine(self._stages, Store(run=f"simulated{self._runs}"), node_stages=node_stages())
        self.controller: Controller = self.controller_type(engine, self)
        self.controller.listeners.append(self._stepped)
        for workload in self.workloads.values():
            workload.cluster.on_change = self.controller.changed

    def use_nodes(self, place: Callable[[], str] | None = None) -> None:
        """Turns scale-down on. With `place`, each Job's pod takes a core there."""
        self._place = place
        self.controller.watch_nodes()

    def _stepped(self, event: Event, output: Output) -> None:
        self.decisions += output.decisions
        self.on_step(event, output)

    def _schedule(self, workload: Workload, slot: PodSlot) -> None:
        if self._place and (made := slot.pod):
            self.nodes.add(pod(made.name, self._place(), owner=f"Job/{made.job}", namespace=made.namespace))
        workload.autopilot.launch(slot)

    def _vacate(self, over: PodRecord) -> None:
        if self._place:
            self.nodes.delete("Pod", over.name)
            self.nodes.delete("Job", over.job)
