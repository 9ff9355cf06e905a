"""`jobtide demo --dashboard`, and the cluster that it shows: its ScaledJobs, their messages and its nodes."""

import asyncio
from collections.abc import Callable
from functools import partial
from itertools import count
from random import Random
from typing import Any

import click

from jobtide.controller.driver import SteadyClock
from jobtide.controller.process import stop_on_signals
from jobtide.pipeline.records.problem import Problem
from jobtide.strategies.conditions import timestamp
from jobtide.tools.simulator.agenda import Agenda
from jobtide.tools.simulator.broker import Message, Queue
from jobtide.tools.simulator.objects import named, node, pod, policy
from jobtide.tools.simulator.workers import WorkerModel
from jobtide.tools.simulator.world import World, scaled_job
from jobtide.views.web.dashboard import Dashboard
from jobtide.views.web.dashboard.history import SAMPLE_S
from jobtide.views.web.server import serving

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


def start_workloads(world: World) -> None:
    agenda, random = world.agenda, Random(1)

    def add(key: str, queue: str, work_s: float, **spec: Any) -> Queue:
        worker = WorkerModel(
            pull_s=4, boot_s=3, work_s=work_s, jitter=0.3, patience_s=600 if "targetWait" in spec else None
        )
        return world.add(manifest(key, queue, **spec), worker).queue()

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

    inference = add("ml/inference", "predictions", 6, targetWait="2s", minReplicaCount=2, maxReplicaCount=20)
    every(agenda, 20, burst(inference, 4, 7, 20), first_s=10)

    mail = add("shop/receipts", "orders.paid", 2, dispatch={"retry": {"attempts": 2}}, maxReplicaCount=10)
    every(agenda, 10, burst(mail, 0, 2, 10))
    every(agenda, 120, lambda: mail.publish(Message(agenda.now, poison=True)), first_s=30)

    exports = add("reports/exports", "exports", 20, maxReplicaCount=10)
    every(agenda, 240, burst(exports, 5, 8, 3), first_s=100)

    invoices = add("billing/invoices", "invoices.due", 3, maxReplicaCount=10)
    for _ in range(3):
        invoices.publish(Message(agenda.now, poison=True))

    indexer = add("search/indexer", "documents.changed", 12, maxReplicaCount=20)
    every(agenda, 30, burst(indexer, 0, 5, 10))
    every(agenda, 300, partial(indexer.set_outage, _OUTAGE), first_s=60)
    every(agenda, 300, partial(indexer.set_outage, None), first_s=100)


_CORES = 12
_GPU = "nvidia.com/gpu"
_WEB_REPLICAS = 3
_BOOKING_PERIOD_S = 300
_BOOKED_S = 200


class Pool:
    """Something like Cluster Autoscaler adds nodes, and jobtide gives them back."""

    def __init__(self, world: World) -> None:
        self._agenda, self._cluster = world.agenda, world.nodes
        self._numbers = count(1)
        self._cluster.add(policy("workers", unneededTime="20s", delayAfterAdd="15s", removal="DeleteNode"))
        pinned = {"cluster-autoscaler.kubernetes.io/safe-to-evict": "false"}
        database = pod(
            "postgres-0", self._add_node("general"), "3", owner="StatefulSet/postgres", annotations=pinned
        )
        self._cluster.add(database)
        every(self._agenda, _BOOKING_PERIOD_S, self._book, first_s=240)
        world.use_nodes(self._room)

    def _room(self) -> str:
        free = self._cluster.free_cpu()
        fitting = [name for name in free if name.startswith("batch") and free[name] >= 1000]
        if fitting:
            return fitting[0]
        name = self._add_node("batch")
        self._move_web_to(name)
        return name

    def _add_node(self, kind: str, extra: dict[str, str] | None = None) -> str:
        name = f"{kind}-{next(self._numbers):02}"
        self._cluster.add(node(name, str(_CORES), extra=extra))
        return name

    def _move_web_to(self, name: str) -> None:
        """So that a drain has something to evict."""
        cluster = self._cluster
        replicas = [each.name for each in cluster.pods.values() if each.owner_name == "web"]
        for replica in replicas[: -_WEB_REPLICAS + 1]:
            cluster.delete("Pod", replica)
        cluster.add(pod(f"web-{name}", name))

    def _book(self) -> None:
        cluster, name = self._cluster, "fine-tune"
        self._add_node("train", {_GPU: "4"})
        container = {"name": "main", "image": "trainer", "resources": {"limits": {_GPU: "2"}}}
        provisioned = {
            "type": "Provisioned",
            "status": "True",
            "lastTransitionTime": timestamp(self._agenda.now),
        }
        spec = {"podSets": [{"podTemplateRef": {"name": name}, "count": 2}]}
        cluster.add(
            named("PodTemplate", name, "ml", template={"spec": {"containers": [container]}}),
            named("ProvisioningRequest", name, "ml", spec=spec, status={"conditions": [provisioned]}),
        )
        self._agenda.after(_BOOKED_S, lambda: cluster.delete("ProvisioningRequest", name))


_PAST_S = 340  # simulated at once, so that the charts start full
_STEP_S = 0.1


async def start_showcase(now: float) -> tuple[World, Dashboard]:
    world = World(start=now - _PAST_S)
    dashboard = Dashboard(world.controller.engine.store, world.agenda, mode="live", simulated=True)
    world.controller.listeners += [dashboard, lambda event, output: world.decisions.clear()]
    Pool(world)
    start_workloads(world)
    for _ in range(_PAST_S // SAMPLE_S):
        world.agenda.run_for(SAMPLE_S)
        await dashboard.sample()
    return world, dashboard


async def serve_showcase(host: str, port: int) -> None:
    stop, clock = stop_on_signals(), SteadyClock()
    world, dashboard = await start_showcase(clock())
    async with serving(dashboard.routes(), (host, port), "--dashboard"), asyncio.TaskGroup() as group:
        sampling = group.create_task(dashboard.run())
        click.echo(f"The dashboard of a simulated cluster is at {_url(host, port)} until you press Ctrl+C.")
        while not stop.is_set():
            world.agenda.run_for(max(clock() - world.agenda.now, 0))
            await asyncio.sleep(_STEP_S)
        sampling.cancel()


def _url(host: str, port: int) -> str:
    name = "localhost" if host in ("", "0.0.0.0", "::") else host
    return f"http://[{name}]:{port}/" if ":" in name else f"http://{name}:{port}/"
