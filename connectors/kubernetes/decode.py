"""Jobs and pods, cut down to records."""

from datetime import datetime
from typing import get_args

from jobtide.connectors.kubernetes.resources import (
    DEADLINE_ANNOTATION,
    DISPATCHER_ANNOTATION,
    JOBS,
    KEDA_LABEL,
    KEDA_SCALED_JOBS,
    PAYLOAD_FINALIZER,
    SCALED_JOB_LABEL,
    SCALED_JOBS,
    TEMPLATE_ANNOTATION,
    Object,
    Resource,
)
from jobtide.pipeline.records.workload import FIT_PODS_MAX, JobRecord, PodPhase, PodRecord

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
        "CrashLoopBackOff",  # in a Pending pod, this is an init container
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
    # SuccessCriteriaMet and FailureTarget come earlier, while pods may still run.
    end = next((each for each in _true_conditions(status) if each["type"] in ("Complete", "Failed")), None)
    ended_at = end and (end.get("lastTransitionTime") or metadata.get("creationTimestamp"))
    failures = (each for each in _true_conditions(status) if each["type"] in ("FailureTarget", "Failed"))
    annotations, started_at = metadata.get("annotations") or {}, status.get("startTime")
    return JobRecord(
        namespace=metadata["namespace"],
        name=metadata["name"],
        uid=metadata["uid"],
        scaled_job=scaled_job,
        template=annotations.get(TEMPLATE_ANNOTATION, ""),
        version=metadata["resourceVersion"],
        ended=end["type"] if end else None,
        ended_at=datetime.fromisoformat(ended_at).timestamp() if ended_at else 0.0,
        failure=next((each.get("reason") or "Failed" for each in failures), ""),
        suspended=bool(manifest["spec"].get("suspend")),
        active_pods=status.get("active", 0),
        ended_pods=_ended_pods(status),
        deleting="deletionTimestamp" in metadata,
        parallelism=min(manifest["spec"].get("parallelism", 1), FIT_PODS_MAX),
        succeeded_pods=status.get("succeeded", 0),
        started_at=datetime.fromisoformat(started_at).timestamp() if started_at else 0.0,
        deadline_for=tuple(annotations.get(DEADLINE_ANNOTATION, "").split()),
        dispatched_by=metadata["labels"].get(SCALED_JOB_LABEL, "")
        if annotations.get(DISPATCHER_ANNOTATION)
        else "",
        holds_payload=_holds_payload(metadata),
    )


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
    conditions = tuple(each["type"] for each in _true_conditions(status))
    # The kubelet sorts statuses by name, so the first needn't be the first container's.
    worker_name = spec["containers"][0]["name"]
    worker: Object = next(
        (each for each in status.get("containerStatuses") or () if each["name"] == worker_name), {}
    )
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
        restarts=worker.get("restartCount", 0),
        crashed=phase == "Running" and _has_crashed(worker),
        stuck=_why_stuck(status) if phase == "Pending" else "",
        disrupted="DisruptionTarget" in conditions or reason in _DISRUPTIONS or reason.startswith("OutOf"),
        deleting="deletionTimestamp" in metadata,
    )


def _controller(metadata: Object, resource: Resource) -> Object | None:
    owner: Object
    for owner in metadata.get("ownerReferences") or ():
        if owner.get("controller"):
            group = owner["apiVersion"].rpartition("/")[0]
            return owner if (group, owner["kind"]) == (resource.group, resource.kind) else None
    return None


def _true_conditions(status: Object) -> list[Object]:
    return [each for each in status.get("conditions") or () if each.get("status") == "True"]


def _state(container: Object, name: str) -> Object:
    return (container.get("state") or {}).get(name) or {}


def _has_crashed(container: Object) -> bool:
    return bool(
        _state(container, "waiting").get("reason") == "CrashLoopBackOff"
        or _state(container, "terminated").get("exitCode")
    )


def _why_stuck(status: Object) -> str:
    containers = (*(status.get("initContainerStatuses") or ()), *(status.get("containerStatuses") or ()))
    reasons = (_state(container, "waiting").get("reason", "") for container in containers)
    return next((reason for reason in reasons if reason in _CANNOT_START), "")
