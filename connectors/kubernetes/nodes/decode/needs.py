"""A pod's scheduling rules. They are read once for all the pods that have the same."""

import hashlib
from collections.abc import Iterator
from functools import lru_cache

import orjson

from jobtide.connectors.kubernetes.nodes.decode.requests import is_sidecar, pod_requests
from jobtide.connectors.kubernetes.nodes.decode.values import (
    NOTHING,
    equalities,
    label_selector,
    node_selector,
)
from jobtide.connectors.kubernetes.resources import Object
from jobtide.pipeline.records.nodes.pod import Needs, PodTerm, Port, Spread, Toleration
from jobtide.pipeline.records.nodes.selectors import Selector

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


def decode_needs(spec: Object, status: Object) -> Needs:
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
        pod_requests(spec, granted, infeasible),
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
    sidecars = [each for each in spec.get("initContainers") or () if is_sidecar(each)]
    for container in (*spec.get("containers", ()), *sidecars):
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
