"""The demo's ScaledJobs, and what is published to them."""

from collections.abc import Callable
from functools import partial
from random import Random
from typing import Any

from jobtide.pipeline.records.problem import Problem
from jobtide.tools.demo.controller import SharedController
from jobtide.tools.simulator.agenda import Agenda
from jobtide.tools.simulator.broker import Message, Queue
from jobtide.tools.simulator.workers import WorkerModel
from jobtide.tools.simulator.world import scaled_job

_OUTAGE = Problem("BrokerUnreachable", "can't reach the broker: connection refused")


def manifest(key: str, queue: str, **spec: Any) -> dict[str, Any]:
    namespace, name = key.split("/")
    made = scaled_job(name, **spec)
    made["metadata"] |= {"namespace": namespace, "uid": key}
    made["spec"]["triggers"][0]["metadata"]["queueName"] = queue
    return made


def every(agenda: Agenda, period_s: float, action: Callable[[], object], first_s: float = 0.0) -> None:
    def again() -> None:
        action()
        agenda.after(period_s, again)

    agenda.after(first_s, again)


def start_workloads(controller: SharedController) -> None:
    agenda, random = controller.agenda, Random(1)

    def add(key: str, queue: str, work_s: float, **spec: Any) -> Queue:
        worker = WorkerModel(pull_s=4, boot_s=3, work_s=work_s, jitter=0.3)
        return controller.add(manifest(key, queue, **spec), worker)

    def burst(queue: Queue, fewest: int, most: int, within_s: float) -> Callable[[], None]:
        def publish() -> None:
            for _ in range(random.randint(fewest, most)):
                agenda.after(random.uniform(0, within_s), lambda: queue.publish(Message(agenda.now)))

        return publish

    thumbnails = add("media/thumbnails", "uploads.images", 28, maxReplicaCount=40)
    every(agenda, 150, burst(thumbnails, 22, 36, 14), first_s=125)
    every(agenda, 12, burst(thumbnails, 0, 2, 12))

    transcode = add("media/transcode", "uploads.video", 30, maxReplicaCount=6)

    def keep_behind() -> None:
        if len(transcode.ready) < 8:
            burst(transcode, 9, 14, 10)()

    every(agenda, 10, keep_behind)

    inference = add("ml/inference", "predictions", 15, minReplicaCount=2, maxReplicaCount=12)
    every(agenda, 20, burst(inference, 1, 4, 20))

    exports = add("reports/exports", "exports", 20, maxReplicaCount=10)
    every(agenda, 240, burst(exports, 5, 8, 3), first_s=100)

    invoices = add("billing/invoices", "invoices.due", 3, maxReplicaCount=10)
    for _ in range(3):
        invoices.publish(Message(agenda.now, poison=True))

    indexer = add("search/indexer", "documents.changed", 12, maxReplicaCount=20)
    every(agenda, 30, burst(indexer, 0, 5, 10))
    every(agenda, 300, partial(indexer.set_outage, _OUTAGE), first_s=60)
    every(agenda, 300, partial(indexer.set_outage, None), first_s=100)
