"""Jobs and pods, cut down to records."""

from typing import Any, TypeVar, get_args

import orjson
from pydantic import TypeAdapter

from jobtide.connectors.kubernetes.errors import shorten
from jobtide.connectors.kubernetes.nodes.decode.values import seconds, true_conditions
from jobtide.connectors.kubernetes.resources import (
    DEADLINE_ANNOTATION,
    DISPATCHER_ANNOTATION,
    JOBS,
    KEDA_LABEL,
    KEDA_SCALED_JOBS,
    MESSAGE_ANNOTATION,
    PAYLOAD_ANNOTATION,
    PAYLOAD_FINALIZER,
    SCALED_JOB_LABEL,
    SCALED_JOBS,
    TEMPLATE_ANNOTATION,
    Object,
    Resource,
)
from jobtide.pipeline.records.workload import FIT_PODS_MAX, Assignment, JobRecord, PodPhase, PodRecord

_Mark = TypeVar("_Mark")
_ASSIGNMENT = TypeAdapter(Assignment)
_JOB_CONTROLLER = "kubernetes.io/job-controller"
_DEFAULT_CONTAINER = "kubectl.kubernetes.io/default-container"
_PHASES: dict[str, PodPhase] = {phase: phase for phase in get_args(PodPhase)}
_CANNOT_START = frozenset(
    {
        "ErrImagePull",
        "ImagePullBackOff",
        "ErrImageNeverPull",
        "InvalidImageName",
        "ImageInspectError",
        "RegistryUnavailable",
        "SignatureValidationFailed",
        "CreateContainerConfigError",
        "CreateContainerError",
        "RunContainerError",
        "PreCreateHookError",
        "PreStartHookError",
        "PostStartHookError",
    }
)
# A pod's `status.reason` when its node ended it, or turned it away. So is any that starts with OutOf.
_DISRUPTIONS = frozenset(
    {
        "Evicted",
        "Preempting",
        "Terminated",
        "Shutdown",
        "NodeShutdown",
        "NodeLost",
        "NodeAffinity",
        "NodePorts",
        "TaintToleration",
        "TopologyAffinityError",
        "UnexpectedAdmissionError",
    }
)


def decode_job(manifest: Object) -> JobRecord | None:
    """None unless it is a ScaledJob's, with the label that the watch selects by."""
    metadata = manifest["metadata"]
    owner = _controller(metadata, SCALED_JOBS) or _controller(metadata, KEDA_SCALED_JOBS)
    if owner is None and _holds_payload(metadata):
        # An orphan's finalizer is still ours to take off.
        owner = {"uid": metadata["annotations"][DISPATCHER_ANNOTATION]}
    if owner is None or SCALED_JOB_LABEL not in (metadata.get("labels") or ()):
        return None
    return _job_record(manifest, owner["uid"])


def decode_keda_job(manifest: Object) -> JobRecord | None:
    """KEDA goes by its label alone, so one that has lost its owner still counts."""
    metadata = manifest["metadata"]
    labels, owner = metadata.get("labels") or {}, _controller(metadata, KEDA_SCALED_JOBS)
    if KEDA_LABEL not in labels or SCALED_JOB_LABEL in labels:
        return None
    by_name = owner_by_name(metadata["namespace"], labels[KEDA_LABEL])
    return _job_record(manifest, owner["uid"] if owner else by_name)


def owner_by_name(namespace: str, name: str) -> str:
    return f"{namespace}/{name}"


def _holds_payload(metadata: Object) -> bool:
    dispatcher = (metadata.get("annotations") or {}).get(DISPATCHER_ANNOTATION)
    return bool(dispatcher) and PAYLOAD_FINALIZER in metadata.get("finalizers", ())


def _job_record(manifest: Object, scaled_job: str) -> JobRecord:
    metadata, status = manifest["metadata"], manifest.get("status") or {}
    conditions, annotations = true_conditions(manifest).values(), metadata.get("annotations") or {}
    # SuccessCriteriaMet and FailureTarget come earlier, while pods may still run.
    end = next((each for each in conditions if each["type"] in ("Complete", "Failed")), None)
    failures = (each for each in conditions if each["type"] in ("FailureTarget", "Failed"))
    return JobRecord(
        namespace=metadata["namespace"],
        name=metadata["name"],
        uid=metadata["uid"],
        scaled_job=scaled_job,
        template=annotations.get(TEMPLATE_ANNOTATION, ""),
        version=metadata["resourceVersion"],
        ended=end["type"] if end else None,
        ended_at=seconds(end.get("lastTransitionTime") or metadata.get("creationTimestamp")) if end else 0.0,
        failure=next((each.get("reason") or "Failed" for each in failures), ""),
        suspended=bool(manifest["spec"].get("suspend")),
        active_pods=status.get("active", 0),
        ended_pods=_ended_pods(status),
        deleting="deletionTimestamp" in metadata,
        parallelism=min(manifest["spec"].get("parallelism", 1), FIT_PODS_MAX),
        succeeded_pods=status.get("succeeded", 0),
        started_at=seconds(status.get("startTime")),
        deadline_for=tuple(annotations.get(DEADLINE_ANNOTATION, "").split()),
        dispatched_by=metadata["labels"].get(SCALED_JOB_LABEL, "")
        if annotations.get(DISPATCHER_ANNOTATION)
        else "",
        holds_payload=_holds_payload(metadata),
        managed_elsewhere=manifest["spec"].get("managedBy", _JOB_CONTROLLER) != _JOB_CONTROLLER,
        message=read_mark(metadata, _ASSIGNMENT),
        payload=annotations.get(PAYLOAD_ANNOTATION, ""),
    )


def read_mark(metadata: Object, form: TypeAdapter[_Mark]) -> _Mark | None:
    """None also for what somebody has edited into nonsense."""
    text = (metadata.get("annotations") or {}).get(MESSAGE_ANNOTATION)
    try:
        return form.validate_python(orjson.loads(text)) if text else None
    except ValueError:
        return None


def _ended_pods(status: Object) -> int:
    # A pod that has ended is listed as uncounted until its finalizer is off, and only then counted.
    uncounted = status.get("uncountedTerminatedPods") or {}
    counted: int = status.get("succeeded", 0) + status.get("failed", 0) + status.get("terminating", 0)
    return counted + len(uncounted.get("succeeded", ())) + len(uncounted.get("failed", ()))


def decode_pod(manifest: Object) -> PodRecord | None:
    """None unless it is a Job's."""
    metadata = manifest["metadata"]
    owner = _controller(metadata, JOBS)
    if owner is None:
        return None
    spec, status = manifest["spec"], manifest.get("status") or {}
    phase = _PHASES.get(status.get("phase", "Pending"), "Unknown")
    conditions = tuple(true_conditions(manifest))
    reason = status.get("reason", "")
    return PodRecord(
        namespace=metadata["namespace"],
        name=metadata["name"],
        uid=metadata["uid"],
        job=owner["name"],
        phase=phase,
        job_uid=owner["uid"],
        version=metadata["resourceVersion"],
        node=spec.get("nodeName", ""),
        conditions=conditions,
        disrupted="DisruptionTarget" in conditions or reason in _DISRUPTIONS or reason.startswith("OutOf"),
        deleting="deletionTimestamp" in metadata,
        **_from_containers(manifest, status, phase),
    )


def _controller(metadata: Object, resource: Resource) -> Object | None:
    owner: Object
    for owner in metadata.get("ownerReferences") or ():
        if owner.get("controller"):
            group = owner["apiVersion"].rpartition("/")[0]
            return owner if (group, owner["kind"]) == (resource.group, resource.kind) else None
    return None


def _from_containers(pod: Object, status: Object, phase: PodPhase) -> dict[str, Any]:
    """The fields of a record that say how far the pod has got, and what stops it."""
    spec = pod["spec"]
    inits, mains = status.get("initContainerStatuses") or [], status.get("containerStatuses") or []
    # Nothing says which of several containers is the worker, but for the one that kubectl is told to show.
    named = (pod["metadata"].get("annotations") or {}).get(_DEFAULT_CONTAINER)
    workers = [each for each in mains if each["name"] == named] or mains
    lasting = {each["name"] for each in spec.get("initContainers") or () if each.get("restartPolicy")}
    steps = [each for each in inits if each["name"] not in lasting]
    fields: dict[str, Any] = {
        # A sidecar's restart must not pass for the worker's, which gives its message back.
        "restarts": min([each.get("restartCount", 0) for each in workers], default=0),
        "has_run": any(map(_has_run, (*mains, *inits))),
        "init_ran": any(map(_has_run, steps)),
    }
    # Until the worker runs, any container can hold it up. Afterwards a sidecar can't.
    needed = (*inits, *mains) if phase == "Pending" else (*workers, *steps)
    crashed = next(filter(_has_crashed, needed), None) if phase != "Succeeded" else None
    if crashed and (end := _last_end(crashed)):
        fields |= {"exit_code": end.get("exitCode"), "exit_reason": end.get("reason") or "Error"}
    if phase == "Failed":
        said = shorten(status.get("message") or status.get("reason", ""))
        fields["detail"] = _last_exit(crashed) if crashed else said
    elif crashed:
        fields |= {
            "crashed": True,
            "stuck": _why_crashed(crashed, spec, mains),
            "others_run": any(_state(each, "running") is not None for each in workers),
            "detail": _last_exit(crashed),
        }
    elif phase == "Pending":
        fields["stuck"], fields["detail"] = _why_pending(status, needed)
    return fields


def _state(container: Object, name: str, when: str = "state") -> Object | None:
    return (container.get(when) or {}).get(name)


def _has_run(container: Object) -> bool:
    return (
        _state(container, "running") is not None
        or _state(container, "terminated") is not None
        or bool(container.get("restartCount") or container.get("lastState"))
    )


def _has_crashed(container: Object) -> bool:
    if (waiting := _state(container, "waiting")) is not None:
        earlier = _state(container, "terminated", "lastState") or {}
        return waiting.get("reason") == "CrashLoopBackOff" or bool(earlier.get("exitCode"))
    return bool((_state(container, "terminated") or {}).get("exitCode"))


def _why_crashed(container: Object, spec: Object, mains: list[Object]) -> str:
    """Nothing, while the container is about to be started again for the first time, or its pod to fail."""
    reason: str = (_state(container, "waiting") or {}).get("reason", "")
    if reason in _CANNOT_START:
        return reason
    if reason == "CrashLoopBackOff" or container.get("restartCount"):
        return "CrashLoopBackOff"
    is_outlived = spec.get("restartPolicy") == "Never" and any(_state(each, "running") for each in mains)
    return "ContainerFailed" if is_outlived else ""


def _last_end(container: Object) -> Object | None:
    return _state(container, "terminated") or _state(container, "terminated", "lastState")


def _last_exit(container: Object) -> str:
    """Without the container's own termination message, which may quote its work."""
    end = _last_end(container)
    if not end:
        return f"container {container['name']} has crashed"
    reason = end.get("reason") or "Error"
    cause = f": {shorten(end.get('message', ''))}" if reason in ("StartError", "ContainerCannotRun") else ""
    return f"container {container['name']} exited with code {end.get('exitCode')} ({reason}){cause}"


def _why_pending(status: Object, containers: tuple[Object, ...]) -> tuple[str, str]:
    for container in containers:
        waiting = _state(container, "waiting") or {}
        if (reason := waiting.get("reason")) in _CANNOT_START:
            return reason, f"container {container['name']}: {shorten(waiting.get('message') or reason)}"
    if reason := status.get("reason"):  # a virtual kubelet's, such as ProviderFailed
        return reason, shorten(status.get("message") or reason)
    for condition in status.get("conditions") or ():
        if condition["type"] == "PodScheduled" and condition.get("status") == "False":
            return "", shorten(condition.get("message") or condition.get("reason", ""))
    return "", ""
