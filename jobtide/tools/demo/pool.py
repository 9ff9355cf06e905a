"""The demo's nodes. Something like Cluster Autoscaler adds them, and jobtide gives them back."""

from itertools import count

from jobtide.pipeline.events import Event
from jobtide.pipeline.events.cluster import PodChanged, PodDeleted
from jobtide.pipeline.stage import Output
from jobtide.strategies.conditions import timestamp
from jobtide.tools.demo.controller import SharedController
from jobtide.tools.demo.workloads import every
from jobtide.tools.simulator.objects import named, node, pod, policy

_CORES = 12
_GPU = "nvidia.com/gpu"
_WEB_REPLICAS = 3
_BOOKING_PERIOD_S = 300
_BOOKED_S = 200


class Pool:
    def __init__(self, controller: SharedController) -> None:
        self._agenda, self._cluster = controller.agenda, controller.nodes
        self._numbers = count(1)
        self._cluster.add(policy("workers", unneededTime="20s", delayAfterAdd="15s", removal="DeleteNode"))
        pinned = {"cluster-autoscaler.kubernetes.io/safe-to-evict": "false"}
        database = pod(
            "postgres-0", self._add_node("general"), "3", owner="StatefulSet/postgres", annotations=pinned
        )
        self._cluster.add(database)
        every(self._agenda, _BOOKING_PERIOD_S, self._book, first_s=240)

    def __call__(self, event: Event, output: Output) -> None:
        """Each of the Jobs' pods takes a core for as long as it lives."""
        if not isinstance(event, PodChanged | PodDeleted):
            return
        cluster, job = self._cluster, event.record.job
        if isinstance(event, PodDeleted) or event.record.phase in ("Succeeded", "Failed"):
            cluster.delete("Pod", job)
            cluster.delete("Job", job)
        elif job not in cluster.pods:
            cluster.add(pod(job, self._room(), owner=f"Job/{job}", namespace=event.record.namespace))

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
        cluster.evicted.clear()  # a record for tests, which would grow for ever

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
