"""Pods with init containers, sidecars, wrong images and crashes, and a cluster that refuses them."""

from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

from jobtide.connectors.kubernetes.decode import decode_pod
from jobtide.connectors.kubernetes.errors import Outcome
from jobtide.pipeline.commands import ExplainJob, SetDeadline
from jobtide.tools.simulator import cluster, workers

_SYNC_S = 1.0  # until the kubelet acts on a container's end
_RESTART_MAX_S = 300
_PULL_RETRY_S = 11.0
_IDENTITY = ("namespace", "name", "uid", "job", "job_uid", "version")


@dataclass(frozen=True, slots=True)
class Behaviour:
    """What the pods of one template do besides their work."""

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

    def status(self, name):
        state = {"reason": self.reason, "exitCode": int(self.reason == "Error")}
        last = {"terminated": {"reason": "Error", "exitCode": 1}}
        status = {"name": name, "state": {self.state: state}, "restartCount": self.restarts}
        return status | ({"lastState": last} if self.restarts or self.reason == "CrashLoopBackOff" else {})


RUNNING, COMPLETED = Container("running"), Container("terminated", "Completed")


@cache
def pod_fields(behaviour, phase, worker, init=COMPLETED, ready=False):
    """Read as a real pod is, so that the simulator can't tell the engine what no kubelet would."""
    status = {"phase": phase, "containerStatuses": [worker.status("worker")]}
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


class Cluster(cluster.Cluster):
    """Each Job gets a `behaviour` and a `deadline_s`, and each slot counts its worker's `restarts`."""

    behaviour = Behaviour()  # of the present template
    refusal = None  # the `Problem` that answers every create
    pod_refusal = None  # why Jobs get no pod
    complaint = None  # what the kubelet's Events say of pods that don't start

    def execute(self, command):
        if isinstance(command, SetDeadline) and command.name in self.jobs:
            self.jobs[command.name].deadline_s = command.seconds
        elif isinstance(command, ExplainJob) and (problem := self.pod_refusal or self.complaint):
            return Outcome("done", problem.reason, problem.message)
        return super().execute(command)

    def create(self, job):
        if self.refusal:
            return Outcome("refused", self.refusal.reason, self.refusal.message)
        return super().create(job)

    def create_pod(self, slot):
        if not hasattr(slot.job, "behaviour"):
            slot.job.behaviour, slot.job.deadline_s = self.behaviour, None
        slot.restarts = 0
        if not self.pod_refusal:
            super().create_pod(slot)

    def _is_excused(self, slot):
        return super()._is_excused(slot) and not slot.job.behaviour.restarts


class Kubelet(workers.Kubelet):
    def __init__(self, agenda, cluster, model):
        super().__init__(agenda, cluster, model)
        self.killed_at_work = []

    def show(self, slot, state):
        phase, *container = {
            "booting": ("Running", "running", ""),
            "ready": ("Running", "running", ""),
            "succeeded": ("Succeeded", "terminated", "Completed"),
            "crashed": ("Running", "terminated", "Error"),
            "failed": ("Failed", "terminated", "Error"),
        }[state]
        self.report(slot, phase, Container(*container, slot.restarts), ready=state == "ready")

    def report(self, slot, phase, worker, **more):
        self._cluster.change_pod(slot, **pod_fields(slot.job.behaviour, phase, worker, **more))

    def start_init(self, slot):
        """What an init container has taken stays with the worker."""
        worker = self.workers.setdefault(slot.name, workers.Worker(slot, self._agenda.now))
        self.report(slot, "Pending", Container("waiting", "PodInitializing"), init=RUNNING)
        return worker

    def evict(self, slot):
        if worker := self.workers.get(slot.name):
            self.end(worker, succeeded=False, disrupted=True)
        else:
            self._cluster.change_pod(slot, phase="Failed", disrupted=True)

    def _kill(self, slot):
        if slot.name in self.workers and self.workers[slot.name].messages:
            self.killed_at_work.append(slot.name)
        super()._kill(slot)


class Autopilot(workers.Autopilot):
    def fail(self, worker):
        slot, kubelet = worker.slot, self._kubelet
        job, restarts = slot.job, slot.restarts
        is_in_init = slot.pod and slot.pod.phase == "Pending"
        if is_in_init or (job.behaviour.restarts and not job.retries):
            kubelet.end(worker, succeeded=False)
            return
        kubelet.crash(worker)
        if job.behaviour.restarts:
            job.retries -= 1
            slot.restarts += 1
            delay_s = min(5 * 2**restarts, _RESTART_MAX_S) if restarts else _SYNC_S
            if restarts:
                waiting = Container("waiting", "CrashLoopBackOff", restarts)
                self._then(delay_s - _SYNC_S, slot, lambda slot: kubelet.report(slot, "Running", waiting))
            self._then(delay_s, slot, self._start_worker)
        elif not job.behaviour.sidecar:
            self._then(job.behaviour.fails_after_s, slot, lambda slot: kubelet.show(slot, "failed"))

    def _start(self, slot):
        behaviour, kubelet = slot.job.behaviour, self._kubelet
        if behaviour.init_s is None or behaviour.stuck == "ProviderFailed":  # then nothing runs
            self._start_worker(slot)
        else:
            self._later(self._vary(kubelet.model.boot_s), kubelet.start_init(slot), self._look_for_work)

    def _start_worker(self, slot):
        kubelet, behaviour = self._kubelet, slot.job.behaviour
        if behaviour.stuck:
            kubelet.report(slot, "Pending", Container("waiting", behaviour.stuck))
            if behaviour.stuck == "ErrImagePull":
                waiting = Container("waiting", "ImagePullBackOff")
                self._then(_PULL_RETRY_S, slot, lambda slot: kubelet.report(slot, "Pending", waiting))
            return
        worker = kubelet.start(slot)
        if behaviour.crash_s is not None:
            self._later(behaviour.crash_s, worker, self.fail)
        elif worker.messages:
            super()._process(worker)
        else:
            self._later(self._vary(kubelet.model.boot_s), worker, self._look_for_work)

    def _process(self, worker):
        slot = worker.slot
        if slot.job.behaviour.init_s is not None and not slot.restarts:
            self._then(slot.job.behaviour.init_s, slot, self._start_worker)
        else:
            super()._process(worker)
