"""How our marks are spelled on a Node."""

from functools import cache
from typing import TYPE_CHECKING

from pydantic_core import ValidationError

from jobtide.connectors.kubernetes.resources import Object
from jobtide.pipeline.records.nodes.node import KEEP_ANNOTATIONS, Drain, Marks
from jobtide.pipeline.specs.groups import GROUP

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


def read_marks(annotations: Object) -> Marks:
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
