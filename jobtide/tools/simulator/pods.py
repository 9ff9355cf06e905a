"""What a pod does besides its work, and the statuses that a kubelet reports for that."""

from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple

from jobtide.connectors.kubernetes.decode import decode_pod
from jobtide.connectors.kubernetes.resources import Object

_IDENTITY = ("namespace", "name", "uid", "job", "job_uid", "version")


@dataclass(frozen=True, slots=True)
class Behaviour:
    """Of the pods of one template."""

    init_s: float | None = None  # an init container takes the message, and then downloads for this long
    stuck: str = ""  # why the worker never starts: a reason for waiting, or ProviderFailed
    crash_s: float | None = None  # the worker dies this long after each start, with no message
    restarts: bool = False  # restartPolicy: OnFailure
    fails_after_s: float = 0.0  # from its worker's death to its own; a real kubelet takes about 1 s
    sidecar: bool = False  # which outlives a worker that fails


class Container(NamedTuple):
    state: str  # waiting, running or terminated
    reason: str = ""
    restarts: int = 0

    def status(self, name: str) -> Object:
        state = {"reason": self.reason, "exitCode": int(self.reason == "Error")}
        last = {"terminated": {"reason": "Error", "exitCode": 1}}
        status = {"name": name, "state": {self.state: state}, "restartCount": self.restarts}
        return status | ({"lastState": last} if self.restarts or self.reason == "CrashLoopBackOff" else {})


RUNNING, COMPLETED = Container("running"), Container("terminated", "Completed")


@cache
def pod_fields(
    behaviour: Behaviour, phase: str, worker: Container, init: Container = COMPLETED, ready: bool = False
) -> dict[str, Any]:
    """Read as a real pod is, so that the simulator can't tell the engine what no kubelet would."""
    status: Object = {"phase": phase, "containerStatuses": [worker.status("worker")]}
    status["conditions"] = [{"type": "Ready", "status": str(ready)}]
    if behaviour.init_s is not None:
        status["initContainerStatuses"] = [init.status("fetch")]
    if behaviour.sidecar:
        sidecar = {"Pending": Container("waiting", "ContainerCreating"), "Running": RUNNING}
        status["containerStatuses"].insert(0, sidecar.get(phase, COMPLETED).status("sidecar"))
    if worker.reason == "ProviderFailed":  # a virtual kubelet's
        status = {"phase": phase, "reason": worker.reason}
    owner = {"apiVersion": "batch/v1", "kind": "Job", "name": "", "uid": "", "controller": True}
    metadata = {"namespace": "", "name": "", "uid": "", "resourceVersion": "", "ownerReferences": [owner]}
    policy = "OnFailure" if behaviour.restarts else "Never"
    spec = {"nodeName": "node", "restartPolicy": policy, "containers": [{"name": "worker"}]}
    record = decode_pod({"metadata": metadata, "spec": spec, "status": status})
    assert record
    return {name: getattr(record, name) for name in record.__dataclass_fields__ if name not in _IDENTITY}
