"""The simulation, put together."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from random import Random
from typing import Any

from jobtide.pipeline.decisions import Decision
from jobtide.pipeline.engine import Engine
from jobtide.pipeline.events import Event
from jobtide.pipeline.node_commands import NodeCommand
from jobtide.pipeline.stage import Output, Stage
from jobtide.pipeline.store.store import Store
from jobtide.strategies.jobs import job_stages
from jobtide.strategies.nodes import node_stages
from jobtide.tools.simulator.agenda import Agenda
from jobtide.tools.simulator.broker import Message, Queue
from jobtide.tools.simulator.cluster import Cluster
from jobtide.tools.simulator.controller import Controller
from jobtide.tools.simulator.network import Network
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


class World:
    def __init__(
        self,
        manifest: dict[str, Any],
        model: WorkerModel,
        *,
        tap: bool = True,
        autopilot: bool = True,
        count_lag_s: float = 0.0,
        seed: int = 0,
        stages: Sequence[Stage] = job_stages(),
    ) -> None:
        self.agenda = Agenda()
        self.network = Network()
        self.cluster = Cluster(self.agenda, manifest)
        self.kubelet = Kubelet(self.agenda, self.cluster, model)
        self.queues: dict[str, Queue] = defaultdict(lambda: Queue(self.agenda, count_lag_s))
        self.messages: list[Message] = []
        self.decisions: list[Decision] = []
        self.on_step: Callable[[Event, Output], None] = lambda event, output: None
        self.on_node_command: Callable[[NodeCommand], None] = lambda command: None
        self._tap, self._stages, self._random, self._runs = tap, stages, Random(seed), 0
        self._queue_names = [trigger.queue for trigger in self.cluster.scaled_job.rules.triggers]
        if autopilot:
            queues = [self.queues[name] for name in self._queue_names]
            self.autopilot = Autopilot(self.agenda, self.cluster, self.kubelet, queues, self._random)
        self.start_controller()

    def start_controller(self) -> None:
        self._runs += 1
        self.controller = Controller(
            Engine(self._stages, Store(run=f"simulated{self._runs}"), node_stages=node_stages()),
            self.agenda,
            self.cluster,
            self.queues,
            tap=self._tap,
            network=self.network,
            random=self._random,
            on_step=self._stepped,
        )

    def _stepped(self, event: Event, output: Output) -> None:
        self.decisions += output.decisions
        for command in output.commands:
            if isinstance(command, NodeCommand):
                self.on_node_command(command)
        self.on_step(event, output)

    def queue(self, name: str = "") -> Queue:
        """By default the first trigger's."""
        return self.queues[name or self._queue_names[0]]

    def publish(self, queue: str = "", *, work_s: float | None = None, poison: bool = False) -> None:
        message = Message(self.agenda.now, work_s, poison)
        self.messages.append(message)
        self.queue(queue).publish(message)
