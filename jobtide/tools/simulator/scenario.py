"""A story told to the real engine, one step at a time, for tests."""

import os
from collections.abc import Sequence
from typing import Any

from jobtide.pipeline.decisions import Decision
from jobtide.pipeline.events.process import Stopping
from jobtide.pipeline.stage import Stage
from jobtide.strategies.jobs import job_stages
from jobtide.strategies.jobs.naming import name_prefix
from jobtide.tools.manifests.scaled_jobs import load_scaled_job, offline
from jobtide.tools.simulator.cluster import Job, PodSlot
from jobtide.tools.simulator.workers import Worker, WorkerModel
from jobtide.tools.simulator.world import World, scaled_job

_STEP_S = 0.125  # lets a probe and a round of requests go by


class Scenario:
    """One ScaledJob on a simulated broker and cluster, where pods do only what they are told to.

    Jobs go by the number that ends their name, or under dispatch by the order of their making: 1 is the
    first. Each step takes an eighth of a simulated second, and returns the decisions made in it.
    """

    _world_type = World

    def __init__(
        self,
        manifest: dict[str, Any] | str | os.PathLike[str] | None = None,
        *,
        stages: Sequence[Stage] = (),
        tap: bool = True,
        worker: WorkerModel = WorkerModel(),  # noqa: B008 (frozen)
        **spec: Any,
    ) -> None:
        """`manifest` is a ScaledJob or a file that holds one, and `spec` is laid over its spec.

        The default makes one Job for each message. `stages` are the custom stages to run.
        """
        if manifest is not None and not isinstance(manifest, dict):
            manifest = load_scaled_job(os.fspath(manifest))
        manifest = offline(manifest or scaled_job())
        manifest = {**manifest, "spec": {**manifest["spec"], **spec}}
        self.world = self._world_type(manifest, worker, tap=tap, autopilot=False, stages=job_stages(stages))
        if problem := self.world.cluster.scaled_job.problem:
            raise ValueError(problem.message)
        self.wait(_STEP_S)

    @property
    def decisions(self) -> list[Decision]:
        return self.world.decisions

    @property
    def created(self) -> int:
        """How many Jobs the cluster has accepted."""
        return self.world.cluster.created

    @property
    def dead_letters(self) -> int:
        """How many messages dispatch has given up on."""
        return len(self.world.dispatcher.dead_letters) if self.world.dispatcher else 0

    @property
    def status(self) -> dict[str, Any]:
        """As last written, which may be a second ago."""
        return dict(self.world.cluster.manifest.get("status", {}))

    def wait(self, seconds: float = _STEP_S) -> list[Decision]:
        before = len(self.decisions)
        self.world.agenda.run_for(seconds)
        return self.decisions[before:]

    def publish(self, count: int = 1, queue: str = "", *, key: str = "") -> list[Decision]:
        """`key` is what `dispatch.orderBy` goes by."""
        for _ in range(count):
            self.world.publish(queue, key=key)
        return self.wait()

    def start(self, *jobs: int) -> list[Decision]:
        """Their pods run, and their workers begin to boot."""
        for slot in self._slots(jobs):
            self.world.kubelet.start(slot)
        return self.wait()

    def take(self, *jobs: int, queue: str = "") -> list[Decision]:
        """Their workers take what they can from the queue, having started if they hadn't."""
        for slot in self._slots(jobs):
            source = (
                self.world.dispatcher.volume_of(slot) if self.world.dispatcher else self.world.queue(queue)
            )
            self.world.kubelet.take(self._worker(slot), source)
        return self.wait()

    def succeed(self, *jobs: int) -> list[Decision]:
        """Their pods succeed. The Jobs complete a second later, as on a real cluster."""
        for slot in self._slots(jobs):
            self.world.kubelet.end(self._worker(slot), succeeded=True)
        return self.wait()

    def fail(self, *jobs: int, evicted: bool = False) -> list[Decision]:
        """Their pods fail, and messages that they haven't acked go back to the queue."""
        for slot in self._slots(jobs):
            self.world.kubelet.end(self._worker(slot), succeeded=False, disrupted=evicted)
        return self.wait()

    def edit(self, annotations: dict[str, str] | None = None, **spec: Any) -> list[Decision]:
        self.world.cluster.edit(spec, annotations or {})
        return self.wait()

    def restart(self, *, cleanly: bool = False) -> list[Decision]:
        """jobtide is killed, or with `cleanly` is sent SIGTERM, and starts again."""
        if cleanly:
            self.world.controller.emit(Stopping(self.world.agenda.now))
        self.world.controller.kill()
        self.wait()
        self.world.start_controller()
        return self.wait()

    def job(self, number: int) -> Job:
        name = f"{name_prefix(self.world.cluster.scaled_job)}{number}"
        if self.world.dispatcher and 0 < number <= self.created:
            name = self.world.cluster.names[number - 1]
        if name not in self.world.cluster.jobs:
            raise LookupError(f"there is no Job {number}; {self.created} have been created")
        return self.world.cluster.jobs[name]

    def _slots(self, jobs: Sequence[int]) -> list[PodSlot]:
        return [slot for number in jobs for slot in self.job(number).slots]

    def _worker(self, slot: PodSlot) -> Worker:
        return self.world.kubelet.workers.get(slot.name) or self.world.kubelet.start(slot)
