"""Nodes, and how our marks are spelled on them."""

from functools import cache
from typing import TYPE_CHECKING

from pydantic_core import ValidationError

from jobtide.connectors.kubernetes.nodes.decode.values import NOTHING, in_units, seconds, thousandths
from jobtide.connectors.kubernetes.resources import Object
from jobtide.pipeline.records.nodes.node import KEEP_ANNOTATIONS, Drain, Marks, Node, Taint
from jobtide.pipeline.specs.groups import GROUP

# The last has the time at which it was set as its value.
_REMOVAL_TAINTS = ("karpenter.sh/disrupted", "karpenter.sh/disruption", "ToBeDeletedByClusterAutoscaler")
_REMOVAL_S = 300.0
_UNREADY_S = 300.0
# The node controller adds this to every cordoned node, and takes it off again a moment after the cordon.
_CORDON_TAINT = "node.kubernetes.io/unschedulable"


if TYPE_CHECKING:
    from pydantic import TypeAdapter

STATE_LABEL = f"{GROUP}/state"  # for people, and to find marked nodes without watching them all
DRAINED_LABEL = f"{GROUP}/drained"
DRAIN_ANNOTATION = f"{GROUP}/drain"
BOOKED_ANNOTATION = f"{GROUP}/booked"
NEEDS_TENDING = f"{STATE_LABEL},{STATE_LABEL}!=released"


@cache
def _drains() -> "TypeAdapter[Drain]":
    from pydantic import TypeAdapter  # slow to import, and few nodes have a drain

    return TypeAdapter(Drain)


def _read_marks(annotations: Object) -> Marks:
    """A drain that can't be read isn't ours, so its cordon is never lifted."""
    booked, drain = annotations.get(BOOKED_ANNOTATION), annotations.get(DRAIN_ANNOTATION)
    unchanged = [key for key in KEEP_ANNOTATIONS if annotations.get(key) == "true"]
    ours = None if booked is None else tuple(key for key in unchanged if key in booked.split(","))
    try:
        return Marks(_drains().validate_json(drain) if drain else None, ours)
    except ValidationError:
        return Marks(None, ours)


def marking_patch(before: Marks, after: Marks) -> Object:
    """A merge patch that touches nothing but what is ours."""
    drain = after.drain
    handed_off = drain and (drain.phase, drain.removal) == ("released", "HandOff")
    labels = {
        STATE_LABEL: drain.phase if drain else None if after.booked is None else "booked",
        DRAINED_LABEL: "true" if handed_off else None,
    }
    annotations = {
        **dict.fromkeys(before.booked or ()),
        **dict.fromkeys(after.booked or (), "true"),
        BOOKED_ANNOTATION: None if after.booked is None else ",".join(after.booked),
        DRAIN_ANNOTATION: _drains().dump_json(drain).decode() if drain else None,
    }
    patch: Object = {"metadata": {"labels": labels, "annotations": annotations}}
    if before.holds_cordon != after.holds_cordon:
        patch["spec"] = {"unschedulable": after.holds_cordon or None}
    return patch


def decode_node(manifest: Object) -> Node:
    metadata, spec = manifest["metadata"], manifest.get("spec") or NOTHING
    status, annotations = manifest.get("status") or NOTHING, metadata.get("annotations") or NOTHING
    labels, marks = metadata.get("labels") or NOTHING, _read_marks(annotations)
    unschedulable = bool(spec.get("unschedulable"))
    taints = tuple(
        Taint(each["key"], each.get("value") or "", each["effect"])
        for each in spec.get("taints") or ()
        if each["effect"] != "PreferNoSchedule" and not (unschedulable and each["key"] == _CORDON_TAINT)
    )
    leaving, leaving_until = (
        ("it is being deleted", None) if metadata.get("deletionTimestamp") else _removal(taints)
    )
    others = tuple(key for key in KEEP_ANNOTATIONS if key in annotations and key not in (marks.booked or ()))
    allocatable = status.get("allocatable") or status.get("capacity") or NOTHING
    conditions = status.get("conditions") or ()
    unready = next(
        (each for each in conditions if each["type"] == "Ready" and each.get("status") != "True"), None
    )
    machine = [annotations.get(f"cluster.x-k8s.io/{key}", "") for key in ("cluster-namespace", "machine")]
    return Node(
        name=metadata["name"],
        uid=metadata["uid"],
        version=metadata.get("resourceVersion") or "",
        labels={key: value for key, value in labels.items() if key not in (STATE_LABEL, DRAINED_LABEL)},
        allocatable={name: in_units(name, thousandths(each or 0)) for name, each in allocatable.items()},
        taints=taints,
        unschedulable=unschedulable,
        cordon_tainted=any(each["key"] == _CORDON_TAINT for each in spec.get("taints") or ()),
        ready=unready is None,
        created_at=seconds(metadata.get("creationTimestamp")),
        leaving=leaving,
        leaving_until=leaving_until,
        keep_annotations=others,
        kept_by=next((key for key in others if annotations[key] == "true"), ""),
        marks=marks,
        provider_id=spec.get("providerID") or "",
        machine="/".join(machine) if all(machine) else "",
        attached=tuple(each["name"].rpartition("^")[2] for each in status.get("volumesAttached") or ()),
        dead_at=_dead_at(unready) if unready else None,
    )


def _dead_at(unready: Object) -> float:
    """Unknown means that the kubelet has fallen silent. One that says False may yet recover."""
    if unready.get("status") == "Unknown":
        return 0.0
    return seconds(unready.get("lastTransitionTime")) + _UNREADY_S


def _removal(taints: tuple[Taint, ...]) -> tuple[str, float | None]:
    for taint in taints:
        if taint.key in _REMOVAL_TAINTS:
            is_dated = taint.key == _REMOVAL_TAINTS[-1] and taint.value.isdecimal()
            return f"it has the taint {taint.key}", int(taint.value[:18]) + _REMOVAL_S if is_dated else None
    return "", None
