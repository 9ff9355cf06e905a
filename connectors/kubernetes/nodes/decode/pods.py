"""Any pod, and the pods that templates would make."""

import hashlib
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import lru_cache
from operator import add

import orjson

from jobtide.connectors.kubernetes.nodes.decode.storage import decode_storage
from jobtide.connectors.kubernetes.nodes.decode.values import (
    NOTHING,
    in_units,
    label_selector,
    node_selector,
    seconds,
    thousandths,
    true_conditions,
)
from jobtide.connectors.kubernetes.resources import (
    DO_NOT_DISRUPT,
    OWN_PROTECTION_ANNOTATION,
    SAFE_TO_EVICT,
    Object,
)
from jobtide.pipeline.records.nodes.pod import Needs, Pod, PodTerm, Port, Protection, Spread, Toleration
from jobtide.pipeline.records.nodes.selectors import Selector, equalities
from jobtide.pipeline.specs.notation import parse_duration

_CONSUMES = (
    "autoscaling.x-k8s.io/consume-provisioning-request",
    "cluster-autoscaler.kubernetes.io/consume-provisioning-request",
)
_MIRROR, _DAEMON = "kubernetes.io/config.mirror", "cluster-autoscaler.kubernetes.io/daemonset-pod"
_DO_NOT_EVICT = "karpenter.sh/do-not-evict"  # the older mark
_BUILT_IN_GROUPS = ("", "apps", "batch")
_GRACE_DEFAULT_S = 30
_END_MARGIN_S = 30
_UNPROTECTED = Protection()
REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
_UNMODELLED = {
    "resourceClaims": "dynamic resource claims",
    "workloadRef": "gang scheduling",
    "schedulingGroup": "gang scheduling",
}
# GKE gives pods its own by itself. It differs only in how it scores nodes.
_DEFAULT_FILTERS = (None, "", "default-scheduler", "gke.io/optimize-utilization-scheduler")
_RULES = frozenset(
    (
        *("resources", "overhead", "hostNetwork", "tolerations", "nodeSelector", "affinity"),
        *("topologySpreadConstraints", "schedulerName", *_UNMODELLED),
    )
)
_CONTAINER_RULES = ("name", "resources", "ports", "restartPolicy")

_Amounts = dict[str, int]  # thousandths, by resource


def decode_cluster_pod(manifest: Object) -> Pod | None:
    """None once it has finished, unless it has used up part of a booking."""
    metadata, spec = manifest["metadata"], manifest.get("spec") or NOTHING
    status, annotations = manifest.get("status") or NOTHING, metadata.get("annotations") or NOTHING
    namespace, phase = metadata["namespace"], status.get("phase")
    booking = annotations and (annotations.get(_CONSUMES[0]) or annotations.get(_CONSUMES[1]))
    finished = phase in ("Succeeded", "Failed")
    if finished and not booking:
        return None
    labels, needs = metadata.get("labels") or {}, decode_needs(spec, status)
    # The rest is set only where a pod has it, which is much quicker than passing it all by name.
    pod = Pod(namespace, metadata["name"], metadata["uid"], labels, needs, spec.get("nodeName") or "")
    pod.idle, pod.priority = finished or bool(spec.get("schedulingGates")), spec.get("priority") or 0
    for owner in metadata.get("ownerReferences") or ():
        if owner.get("controller"):
            kind, group = owner.get("kind", ""), (owner.get("apiVersion") or "").rpartition("/")[0]
            pod.owner_kind = kind if group in _BUILT_IN_GROUPS else f"{kind}.{group}"
            pod.owner_name, pod.owner_uid = owner.get("name") or "", owner.get("uid") or ""
            pod.resident = kind == "DaemonSet"
    if (volumes := spec.get("volumes") or []) or annotations:
        pod.storage = decode_storage(namespace, volumes)
        pod.protection = _protection(annotations, volumes, status)
        pod.resident |= _MIRROR in annotations or annotations.get(_DAEMON) == "true"
        pod.booking = f"{namespace}/{booking}" if booking else ""
    if namespace == "kube-system":
        pod.created_at = seconds(metadata.get("creationTimestamp"))
    if deleted_at := metadata.get("deletionTimestamp"):
        grace_s = spec.get("terminationGracePeriodSeconds")
        pod.gone_by = seconds(deleted_at) + (_GRACE_DEFAULT_S if grace_s is None else grace_s) + _END_MARGIN_S
    # A pod in a dump that says nothing is ready, which asks the most of its budget.
    if phase == "Pending":
        pod.health = "pending"
    elif status.get("conditions") and "Ready" not in true_conditions(manifest):
        pod.health = "unready"
    pod.nominated = status.get("nominatedNodeName") or ""
    return pod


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


def decode_needs(spec: Object, status: Object) -> Needs:
    """A pod's scheduling rules. They are read once for all the pods that have the same."""
    rules: Object = {"containers": [], "initContainers": []}
    for key, value in spec.items():
        if key in _RULES:
            rules[key] = value
        elif key in rules:
            for each in value or ():
                rules[key].append(tuple(map(each.get, _CONTAINER_RULES)))
    granted = {}
    for kind in ("containerStatuses", "initContainerStatuses") if status else ():
        for each in status.get(kind) or ():
            given = (each.get("allocatedResources"), (each.get("resources") or NOTHING).get("requests"))
            granted[each.get("name", "")] = [amounts for amounts in given if amounts]
    infeasible = bool(granted) and any(
        each.get("type") == "PodResizePending" and each.get("reason") == "Infeasible"
        for each in status.get("conditions") or ()
    )
    return _needs(orjson.dumps((rules, granted, infeasible)))


@lru_cache(maxsize=8192)
def _needs(source: bytes) -> Needs:
    spec, granted, infeasible = orjson.loads(source)
    for kind in ("containers", "initContainers"):
        spec[kind] = [dict(zip(_CONTAINER_RULES, each, strict=True)) for each in spec[kind]]
    affinity = spec.get("affinity") or NOTHING
    parts = (
        _requests(spec, granted, infeasible),
        tuple(_toleration(each) for each in spec.get("tolerations") or ()),
        _node_terms(spec, affinity),
        tuple(_ports(spec)),
        tuple(_term(each) for each in (affinity.get("podAffinity") or NOTHING).get(REQUIRED) or ()),
        tuple(_term(each) for each in (affinity.get("podAntiAffinity") or NOTHING).get(REQUIRED) or ()),
        tuple(_spread(spec)),
        next((what for key, what in _UNMODELLED.items() if spec.get(key)), ""),
        "" if spec.get("schedulerName") in _DEFAULT_FILTERS else spec["schedulerName"],
    )
    # Of the result, so that a pod's needs don't change when its status fills in.
    return Needs(hashlib.blake2b(orjson.dumps(parts), digest_size=10).hexdigest(), *parts)


def _toleration(raw: Object) -> Toleration:
    return Toleration(
        raw.get("key") or "", raw.get("operator") or "Equal", raw.get("value") or "", raw.get("effect") or ""
    )


def _node_terms(spec: Object, affinity: Object) -> tuple[Selector, ...] | None:
    always = equalities(spec.get("nodeSelector"))
    terms = node_selector((affinity.get("nodeAffinity") or NOTHING).get(REQUIRED))
    if terms is None:
        return (always,) if always else None
    return tuple(always + term for term in terms)


def _ports(spec: Object) -> Iterator[Port]:
    for container in (*spec["containers"], *filter(_is_sidecar, spec["initContainers"])):
        for port in container.get("ports") or ():
            if number := port.get("hostPort") or (spec.get("hostNetwork") and port.get("containerPort")):
                yield Port(number, port.get("protocol") or "TCP", port.get("hostIP") or "0.0.0.0")


def _term(raw: Object) -> PodTerm:
    return PodTerm(
        raw["topologyKey"],
        label_selector(raw.get("labelSelector")),
        tuple(raw.get("namespaces") or ()),
        label_selector(raw.get("namespaceSelector")),
        tuple(raw.get("matchLabelKeys") or ()),
        tuple(raw.get("mismatchLabelKeys") or ()),
    )


def _spread(spec: Object) -> Iterator[Spread]:
    for each in spec.get("topologySpreadConstraints") or ():
        if each.get("whenUnsatisfiable") != "ScheduleAnyway":
            yield Spread(
                _term(each),
                each.get("maxSkew") or 1,
                each.get("minDomains") or 1,
                honors_affinity=each.get("nodeAffinityPolicy") != "Ignore",
                honors_taints=each.get("nodeTaintsPolicy") == "Honor",
            )


def _is_sidecar(init_container: Object) -> bool:
    return init_container.get("restartPolicy") == "Always"


def _requests(
    spec: Object, granted: dict[str, list[Object]], infeasible: bool
) -> tuple[tuple[str, int], ...]:
    """As the scheduler adds them up. `granted`, by the kubelet, differs from the spec during a resize."""

    def of(container: Object) -> _Amounts:
        given = granted.get(container.get("name") or "", [])
        asked = {} if given and infeasible else _requested(container.get("resources"))
        return _combine(max, asked, *map(_amounts, given))

    sidecars: _Amounts = {}
    peak: _Amounts = {}
    for container in spec["initContainers"]:
        running = _combine(add, sidecars, of(container))
        sidecars, peak = running if _is_sidecar(container) else sidecars, _combine(max, peak, running)
    total = _combine(max, peak, _combine(add, sidecars, *map(of, spec["containers"])))
    whole_pod = spec.get("resources") or NOTHING
    for resource, amount in _requested(whole_pod).items():
        # A pod's limit stands in for its request only where no container has one.
        if resource in (whole_pod.get("requests") or ()) or not total.get(resource):
            total[resource] = amount
    amounts = sorted(_combine(add, total, _amounts(spec.get("overhead"))).items())
    return (*((resource, in_units(resource, amount)) for resource, amount in amounts if amount), ("pods", 1))


def _combine(how: Callable[[int, int], int], *parts: _Amounts) -> _Amounts:
    """A Counter would do, at several times the cost."""
    combined: _Amounts = {}
    for part in parts:
        for resource, amount in part.items():
            combined[resource] = how(combined.get(resource, 0), amount)
    return combined


def _requested(resources: Object | None) -> _Amounts:
    """A limit with no request is the request. Pods get that from the API server; templates don't."""
    resources = resources or NOTHING
    return _amounts((resources.get("limits") or NOTHING) | (resources.get("requests") or NOTHING))


def _amounts(quantities: Object | None) -> _Amounts:
    return {resource: thousandths(each or 0) for resource, each in (quantities or NOTHING).items()}
