"""Any pod, and the pods that templates would make."""

from dataclasses import replace
from typing import Literal

from jobtide.connectors.kubernetes.nodes.decode.needs import decode_needs
from jobtide.connectors.kubernetes.nodes.decode.storage import decode_storage
from jobtide.connectors.kubernetes.nodes.decode.values import NOTHING, seconds, true_conditions
from jobtide.connectors.kubernetes.resources import (
    DO_NOT_DISRUPT,
    OWN_PROTECTION_ANNOTATION,
    SAFE_TO_EVICT,
    Object,
)
from jobtide.pipeline.records.nodes.pod import Pod, Protection
from jobtide.pipeline.specs.base import parse_duration

_CONSUMES = (
    "autoscaling.x-k8s.io/consume-provisioning-request",
    "cluster-autoscaler.kubernetes.io/consume-provisioning-request",
)
_DO_NOT_EVICT = "karpenter.sh/do-not-evict"  # the older mark
_BUILT_IN_GROUPS = ("", "apps", "batch")
_GRACE_DEFAULT_S = 30
_TERMINATION_MARGIN_S = 30
_UNPROTECTED = Protection()


def decode_cluster_pod(manifest: Object) -> Pod | None:
    """None once it has finished, unless it has used up part of a booking."""
    metadata, spec = manifest["metadata"], manifest.get("spec") or NOTHING
    status, annotations = manifest.get("status") or NOTHING, metadata.get("annotations") or NOTHING
    namespace, volumes = metadata["namespace"], spec.get("volumes")
    booking = annotations and (annotations.get(_CONSUMES[0]) or annotations.get(_CONSUMES[1]))
    finished = status.get("phase") in ("Succeeded", "Failed")
    if finished and not booking:
        return None
    owner = NOTHING
    for each in metadata.get("ownerReferences") or ():
        if each.get("controller"):
            owner = each
    kind, group = owner.get("kind", ""), (owner.get("apiVersion") or "").rpartition("/")[0]
    gone_by = None
    if deleted_at := metadata.get("deletionTimestamp"):
        grace_s = spec.get("terminationGracePeriodSeconds")
        gone_by = (
            seconds(deleted_at) + (_GRACE_DEFAULT_S if grace_s is None else grace_s) + _TERMINATION_MARGIN_S
        )
    return Pod(
        namespace,
        metadata["name"],
        metadata["uid"],
        metadata.get("labels") or {},
        decode_needs(spec, status),
        node=spec.get("nodeName") or "",
        owner_kind=kind if group in _BUILT_IN_GROUPS else f"{kind}.{group}",
        owner_name=owner.get("name") or "",
        owner_uid=owner.get("uid") or "",
        resident=kind == "DaemonSet"
        or "kubernetes.io/config.mirror" in annotations
        or annotations.get("cluster-autoscaler.kubernetes.io/daemonset-pod") == "true",
        storage=decode_storage(namespace, volumes) if volumes else None,
        protection=_protection(annotations, volumes or [], status)
        if annotations or volumes
        else _UNPROTECTED,
        created_at=seconds(metadata.get("creationTimestamp")) if namespace == "kube-system" else 0.0,
        gone_by=gone_by,
        booking=f"{namespace}/{booking}" if booking else "",
        idle=finished or bool(spec.get("schedulingGates")),
        nominated=status.get("nominatedNodeName") or "",
        priority=spec.get("priority") or 0,
        health=_health(status),
    )


def _health(status: Object) -> Literal["ready", "unready", "pending"]:
    """A pod in a dump that says nothing is ready, which asks the most of its budget."""
    if status.get("phase") == "Pending":
        return "pending"
    return (
        "unready"
        if status.get("conditions") and "Ready" not in true_conditions({"status": status})
        else "ready"
    )


def decode_template(namespace: str, name: str, template: Object | None) -> Pod:
    template = template or NOTHING
    metadata = {"labels": (template.get("metadata") or NOTHING).get("labels")}
    identity = {"namespace": namespace, "name": name, "uid": ""}
    pod = decode_cluster_pod({"metadata": metadata | identity, "spec": template.get("spec")})
    assert pod
    return replace(pod, node="", pinned_to=pod.node, idle=False)


def _protection(annotations: Object, volumes: list[Object], status: Object) -> Protection:
    ours = (annotations.get(OWN_PROTECTION_ANNOTATION) or "").split(",")
    permit, hold = annotations.get(SAFE_TO_EVICT), annotations.get(DO_NOT_DISRUPT)
    # With any other value than we gave it, a mark has become somebody else's.
    permit = None if SAFE_TO_EVICT in ours and permit == "false" else permit
    hold = None if DO_NOT_DISRUPT in ours and hold == "true" else hold
    mark, ends_at = "", None
    if permit in ("false", "on-completion"):
        mark = f"{SAFE_TO_EVICT}: {permit}"
    elif annotations.get(_DO_NOT_EVICT) == "true":
        mark = f"{_DO_NOT_EVICT}: true"
    elif hold and (hold == "true" or (hold_s := _duration_s(hold))):
        mark = f"{DO_NOT_DISRUPT}: {hold}"
        if hold != "true" and status.get("startTime"):
            ends_at = seconds(status["startTime"]) + hold_s
    disposable = (annotations.get(f"{SAFE_TO_EVICT}-local-volumes") or "").split(",")
    local = [each["name"] for each in volumes if _is_local(each) and each["name"] not in disposable]
    if not (mark or permit or local):
        return _UNPROTECTED
    return Protection(mark, ends_at, permit == "true", permit == "on-completion", local[0] if local else "")


def _duration_s(text: str) -> float:
    try:
        return parse_duration(text)
    except ValueError:
        return 0.0


def _is_local(volume: Object) -> bool:
    return "hostPath" in volume or (
        "emptyDir" in volume and (volume["emptyDir"] or NOTHING).get("medium") != "Memory"
    )
