"""Kubernetes objects, as short as they can be written. Keyword arguments go into the spec."""

from typing import Any

from jobtide.connectors.kubernetes.resources import Object

HOSTNAME = "kubernetes.io/hostname"
_LONG_AGO = "2020-01-01T00:00:00Z"


def named(kind: str, name: str, namespace: str = "", **body: Any) -> Object:
    metadata = {"name": name, "creationTimestamp": _LONG_AGO} | (
        {"namespace": namespace} if namespace else {}
    )
    return {"kind": kind, **body, "metadata": metadata | body.get("metadata", {})}


def node(
    name: str, cpu: str = "4", *, labels: Object | None = None, extra: Object | None = None, **spec: Any
) -> Object:
    allocatable = {"cpu": cpu, "memory": "64Gi", "pods": "110", **(extra or {})}
    status = {
        "capacity": allocatable,
        "allocatable": allocatable,
        "conditions": [{"type": "Ready", "status": "True"}],
    }
    return named(
        "Node", name, metadata={"labels": {HOSTNAME: name, **(labels or {})}}, spec=spec, status=status
    )


def pod(
    name: str,
    on: str = "",
    cpu: str = "1",
    *,
    owner: str = "ReplicaSet/web",
    namespace: str = "default",
    labels: Object | None = None,
    annotations: Object | None = None,
    **spec: Any,
) -> Object:
    kind, _, owner_name = owner.partition("/")
    metadata = {
        "labels": labels or {"app": owner_name or name},
        "annotations": annotations or {},
        "ownerReferences": [{"kind": kind, "name": owner_name, "controller": True}] if owner else [],
    }
    containers = [{"name": "main", "image": "app", "resources": {"requests": {"cpu": cpu}}}]
    spec = {"containers": containers, **spec} | ({"nodeName": on} if on else {})
    return named("Pod", name, namespace, metadata=metadata, spec=spec)


def policy(name: str = "pool", **spec: Any) -> Object:
    return named("ScaleDownPolicy", name, spec=spec)
