"""The kubelet and the workers in its pods."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from random import Random
from typing import Any, Literal

from jobtide.tools.simulator.agenda import Agenda
from jobtide.tools.simulator.broker import Message, Queue
from jobtide.tools.simulator.cluster import ENDED, Cluster, PodSlot

# What a kubelet reports of a pod in each state. A test holds this to recordings of a real one.
_RAN = {"node": "node", "has_run": True, "conditions": (), "crashed": False}
_EXITED = {"exit_code": 1, "exit_reason": "Error", "detail": "container worker exited with code 1 (Error)"}
_STATES: dict[str, dict[str, Any]] = {
    "booting": _RAN | {"phase": "Running"},
    "ready": _RAN | {"phase": "Running", "conditions": ("Ready",)},
    "succeeded": _RAN | {"phase": "Succeeded"},
    "crashed": _RAN | _EXITED | {"phase": "Running", "crashed": True},
    "failed": _RAN | _EXITED | {"phase": "Failed"},
}


@dataclass(frozen=True, slots=True)
class WorkerModel:
    pull_s: float = 0.0
    boot_s: float = 0.0
    work_s: float = 1.0
    jitter: float = 0.0  # each of the three varies by up to this share, either way
    batch: int = 1  # the most messages that it takes
    take: Literal["get", "consume"] = "get"
    ack: Literal["early", "late"] = "late"
    patience_s: float | None = None  # for a message on an empty queue; None for ever
    ready_on_claim: bool = False


@dataclass(slots=True)
class Worker:
    """One run of a Job's container."""

    slot: PodSlot
    started_at: float
    booted_at: float | None = None
    took_at: float | None = None
    queue: Queue | None = None
    messages: list[Message] = field(default_factory=list)
    subscribed: bool = False


class Kubelet:
    """The steps of a pod's life, to be taken one at a time."""

    def __init__(self, agenda: Agenda, cluster: Cluster, model: WorkerModel) -> None:
        self._agenda, self._cluster, self.model = agenda, cluster, model
        self.workers: dict[str, Worker] = {}  # by slot
        self.idle_s = 0.0  # that workers, once booted, spent without a message
        self.takers = 0  # workers that have had one
        self.at_work = 0
        self.last_take_at = 0.0
        cluster.on_pod_deleted = self._kill

    def bind(self, slot: PodSlot) -> None:
        self._cluster.change_pod(slot, node="node")

    def show(self, slot: PodSlot, state: str) -> None:
        self._cluster.change_pod(slot, **_STATES[state])

    def start(self, slot: PodSlot) -> Worker:
        worker = self.workers.setdefault(slot.name, Worker(slot, self._agenda.now))
        # Under dispatch, a readiness probe says when it has booted.
        is_probed = self.model.ready_on_claim or slot.job.record.dispatched_by
        self.show(slot, "booting" if is_probed and not worker.messages else "ready")
        return worker

    def connect(self, worker: Worker, queue: Queue) -> None:
        worker.queue, worker.booted_at = queue, worker.booted_at or self._agenda.now
        pod = worker.slot.pod
        if worker.slot.job.record.dispatched_by and pod and pod.phase == "Running" and not pod.conditions:
            self._cluster.change_pod(worker.slot, conditions=("Ready",))
        if self.model.take == "consume" and not worker.subscribed:
            worker.subscribed = True
            queue.subscribe(1)

    def take(self, worker: Worker, queue: Queue) -> None:
        self.connect(worker, queue)
        worker.messages += (taken := queue.take(self.model.batch))
        if not worker.messages:
            return
        self.last_take_at = self._agenda.now
        if worker.took_at is None:
            worker.took_at = self._agenda.now
            self.takers += 1
            self.at_work += 1
        if self.model.ack == "early":
            queue.ack(taken)
            self._disconnect(worker)
        if self.model.ready_on_claim and worker.slot.pod and worker.slot.pod.phase == "Running":
            self._cluster.change_pod(worker.slot, conditions=("Ready",))

    def end(self, worker: Worker, *, succeeded: bool, disrupted: bool = False) -> None:
        self._stop(worker, succeeded)
        if disrupted:
            self._cluster.change_pod(worker.slot, phase="Failed", conditions=(), disrupted=True)
        else:
            self.show(worker.slot, "succeeded" if succeeded else "failed")

    def crash(self, worker: Worker) -> None:
        """Its pod lives on, for the present."""
        self._stop(worker, succeeded=False)
        self.show(worker.slot, "crashed")

    def _kill(self, slot: PodSlot) -> None:
        if worker := self.workers.get(slot.name):
            self._stop(worker, succeeded=False)

    def _stop(self, worker: Worker, succeeded: bool) -> None:
        del self.workers[worker.slot.name]
        self._disconnect(worker)
        self.at_work -= worker.took_at is not None
        if worker.booted_at is not None:
            self.idle_s += (worker.took_at or self._agenda.now) - worker.booted_at
        if succeeded and worker.queue and self.model.ack == "late":
            worker.queue.ack(worker.messages)
        if succeeded or self.model.ack == "early":
            for message in worker.messages:
                message.done = True
        elif worker.queue and worker.messages:
            worker.queue.requeue(worker.messages)

    def _disconnect(self, worker: Worker) -> None:
        if worker.queue:
            worker.queue.takers.pop(worker.slot.name, None)
            if worker.subscribed:
                worker.subscribed = False
                worker.queue.subscribe(-1)


class Autopilot:
    """Takes every pod through its life, at the pace of the kubelet's worker model."""

    def __init__(self, agenda: Agenda, kubelet: Kubelet, queues: Sequence[Queue], random: Random) -> None:
        self._agenda, self._kubelet, self._random = agenda, kubelet, random
        self.queue_for: Callable[[PodSlot], Queue] = lambda slot: max(
            queues, key=lambda each: len(each.ready)
        )

    def _vary(self, duration_s: float) -> float:
        jitter = self._kubelet.model.jitter
        return duration_s * self._random.uniform(1 - jitter, 1 + jitter) if jitter else duration_s

    def launch(self, slot: PodSlot) -> None:
        """Its pod has been given a node."""
        self._kubelet.bind(slot)
        self._then(self._vary(self._kubelet.model.pull_s), slot, self._start)

    def fail(self, worker: Worker) -> None:
        self._kubelet.crash(worker)
        self._then(0.0, worker.slot, lambda slot: self._kubelet.show(slot, "failed"))

    def _start(self, slot: PodSlot) -> None:
        self._later(self._vary(self._kubelet.model.boot_s), self._kubelet.start(slot), self._look_for_work)

    def _then(self, delay_s: float, slot: PodSlot, step: Callable[[PodSlot], None]) -> None:
        uid = slot.pod and slot.pod.uid

        def if_alive() -> None:
            if slot.pod and slot.pod.uid == uid and slot.pod.phase not in ENDED:
                step(slot)

        self._agenda.after(delay_s, if_alive)

    def _later(self, delay_s: float, worker: Worker, step: Callable[[Worker], None]) -> None:
        def if_alive() -> None:
            if self._kubelet.workers.get(worker.slot.name) is worker:
                step(worker)

        self._agenda.after(delay_s, if_alive)

    def _look_for_work(self, worker: Worker) -> None:
        queue = self.queue_for(worker.slot)
        self._kubelet.connect(worker, queue)
        if queue.ready:
            self._work(worker)
            return
        queue.takers[worker.slot.name] = lambda: self._work(worker)
        if self._kubelet.model.patience_s is not None:
            self._later(self._kubelet.model.patience_s, worker, self._give_up)

    def _give_up(self, worker: Worker) -> None:
        if not worker.messages:
            self._kubelet.end(worker, succeeded=True)

    def _work(self, worker: Worker) -> None:
        assert worker.queue
        self._kubelet.take(worker, worker.queue)
        if not worker.messages:  # another was quicker
            worker.queue.takers[worker.slot.name] = lambda: self._work(worker)
        else:
            self._process(worker)

    def _process(self, worker: Worker) -> None:
        own = [message.work_s for message in worker.messages if message.work_s is not None]
        work_s = sum(own) if own else self._vary(self._kubelet.model.work_s)
        if any(message.poison for message in worker.messages):
            self._later(work_s, worker, self.fail)
        else:
            self._later(work_s, worker, lambda worker: self._kubelet.end(worker, succeeded=True))
