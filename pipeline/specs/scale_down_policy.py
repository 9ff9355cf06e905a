"""The ScaleDownPolicy resource, and the record that is read from it."""

from contextlib import suppress
from typing import Any, get_args

from pydantic_core import CoreSchema, SchemaValidator, ValidationError
from pydantic_core.core_schema import dict_schema, float_schema, int_schema, list_schema, literal_schema

from jobtide.pipeline.records.nodes.node import Capacity, Removal
from jobtide.pipeline.records.nodes.policy import Policy, RunningJobs
from jobtide.pipeline.records.nodes.selectors import Requirement, Selector, equalities
from jobtide.pipeline.records.problem import Problem
from jobtide.pipeline.specs.faults import describe
from jobtide.pipeline.specs.fields import (
    CONDITIONS,
    DURATION,
    REQUIRED,
    field,
    in_crd,
    lax,
    strict,
    text,
    then,
    whole,
)
from jobtide.pipeline.specs.notation import INT32_MAX

# The names that `predicates` accepts: today's scheduler plugins, and the predicates that they replaced.
_FORMER_NAMES = {
    "NodeUnschedulable": ("CheckNodeConditionPredicate", "CheckNodeCondition", "CheckNodeUnschedulable"),
    "NodeName": ("PodFitsHost", "HostName"),
    "NodePorts": ("PodFitsHostPorts",),
    "NodeAffinity": ("PodMatchNodeSelector", "MatchNodeSelector"),
    "NodeResourcesFit": ("PodFitsResources",),
    "VolumeRestrictions": ("NoDiskConflict",),
    "TaintToleration": (
        "PodToleratesNodeTaints",
        "PodToleratesNodeNoExecuteTaints",
        "CheckNodeMemoryPressurePredicate",
        "CheckNodeMemoryPressure",
        "CheckNodeDiskPressurePredicate",
        "CheckNodeDiskPressure",
        "CheckNodePIDPressure",
    ),
    "NodeVolumeLimits": (
        "MaxPDVolumeCountPredicate",
        "MaxCSIVolumeCountPred",
        "MaxEBSVolumeCount",
        "MaxGCEPDVolumeCount",
        "MaxAzureDiskVolumeCount",
        "MaxCinderVolumeCount",
        "EBSLimits",
        "GCEPDLimits",
        "AzureDiskLimits",
    ),
    "VolumeBinding": ("VolumeNodePredicate", "CheckVolumeBinding"),
    "VolumeZone": ("VolumeZonePredicate", "NoVolumeZoneConflict"),
    "InterPodAffinity": ("InterPodAffinityMatches", "MatchInterPodAffinity"),
    "PodTopologySpread": ("EvenPodsSpread",),
}

PLUGINS = tuple(_FORMER_NAMES)
# The plugins that each name stands for. Today's scheduler has nothing for the last three.
PLUGINS_BY_NAME: dict[str, tuple[str, ...]] = {
    **{name: (plugin,) for plugin, former in _FORMER_NAMES.items() for name in (plugin, *former)},
    "GeneralPredicates": ("NodeName", "NodePorts", "NodeAffinity", "NodeResourcesFit"),
    "CheckNodeLabelPresence": (),
    "CheckServiceAffinity": (),
    "checkServiceAffinity": (),
}
TIMETABLE_MAX = 200


def _requirement(given: dict[str, Any]) -> Requirement:
    if bool(given["values"]) != (given["operator"] in ("In", "NotIn")):
        raise ValueError("In and NotIn need values; Exists and DoesNotExist take none")
    return Requirement(given["key"], given["operator"], tuple(given["values"]))


def _selector(given: dict[str, Any]) -> Selector:
    return (*equalities(given["labels"]), *given["others"])


def _known_predicate(name: str) -> str:
    if name not in PLUGINS_BY_NAME:
        raise ValueError(f"{name!r} is unknown; use one of {', '.join(PLUGINS)}, or its former name")
    return name


def _names(pattern: str | None = None) -> CoreSchema:
    return then(tuple, list_schema(text(pattern=pattern), max_length=100))


def _with_webhook(spec: dict[str, Any]) -> dict[str, Any]:
    if spec["removal"] == "Webhook" and spec["webhook"] is None:
        raise ValueError("removal: Webhook needs webhook.url and webhook.secretRef")
    return spec


_REQUIREMENT = strict(
    key=field("key", text(), REQUIRED),
    operator=field("operator", literal_schema(["In", "NotIn", "Exists", "DoesNotExist"]), REQUIRED),
    values=field("values", list_schema(text()), []),
)
_MATCHES = strict(
    labels=field("matchLabels", dict_schema(text(), text()), {}),
    others=field("matchExpressions", list_schema(then(_requirement, _REQUIREMENT)), []),
)
_SELECTOR = then(_selector, _MATCHES)
_PREDICATE_NAME = then(_known_predicate, text(), metadata=in_crd(enum=[*PLUGINS_BY_NAME]))
_PREDICATE = strict(
    name=field("name", _PREDICATE_NAME, REQUIRED, "A scheduler plugin, or the predicate that it replaced."),
    order=field("order", whole(0), 0, "Lower runs first; 0 runs last."),
)
_SECRET_KEY = strict(
    name=field("name", text(min_length=1), REQUIRED, "The Secret's name."),
    namespace=field("namespace", text(), "", "Its namespace; by default jobtide's own."),
    key=field("key", text(min_length=1), "key", "The entry that holds the signing key."),
)
_WEBHOOK = strict(
    url=field("url", text(pattern=r"^https?://[^/?#@\s]+([/?][^#\s]*)?$"), REQUIRED, "With no login in it."),
    secret=field("secretRef", _SECRET_KEY, REQUIRED, "The key that each request is signed with."),
)
# Strict, since a mistyped selector would select every node. The names are those of `Policy`.
_SPEC = strict(
    selector=field("nodeSelector", _SELECTOR, {}, "The nodes that may be given back; by default all."),
    nodes_min=field("minNodes", whole(0), 0, "This many of the selected nodes stay."),
    utilization_max=field(
        "utilizationThreshold",
        float_schema(ge=0, le=1),
        0.5,
        "A node whose requests are above this share stays. 0: only empty ones go.",
    ),
    unneeded_s=field(
        "unneededTime", DURATION, "10m", "How long a node must be unneeded before it is cordoned."
    ),
    delay_after_add_s=field(
        "delayAfterAdd", DURATION, "10m", "No drain starts this soon after a selected node was added."
    ),
    settle_s=field(
        "settleTime", DURATION, "5s", "From the cordon to the second check, for bindings in flight."
    ),
    removals_max=field("maxParallelism", whole(1), 10, "Nodes being removed at once."),
    drains_max=field("maxDrainParallelism", whole(1), 1, "Of those, nodes that have pods."),
    removal=field(
        "removal", literal_schema([*get_args(Removal)]), "HandOff", "What happens to a node once it is empty."
    ),
    webhook=field("webhook", _WEBHOOK, None, "Who is asked to end the machine, for that removal."),
    collect_s=field(
        "collectTimeout",
        DURATION,
        "10m",
        "After this, a released node that nobody has begun to remove reopens when pods need it.",
    ),
    running_jobs=field(
        "runningJobs",
        literal_schema([*get_args(RunningJobs)]),
        "Wait",
        "Whether a Job's pod is waited for or evicted.",
    ),
    expendable_below=field(
        "expendablePriority",
        whole(-INT32_MAX - 1),
        -10,
        "Pods of a lower priority neither hold a node nor need a place.",
    ),
    schedulers=field("schedulerNames", _names(), [], "Other schedulers that have the default one's filters."),
    controllers=field(
        "replacingControllers",
        _names(r"^[A-Z][A-Za-z0-9]*\.[a-z0-9.-]+$"),
        [],
        "Custom controllers that replace an evicted pod, such as CloneSet.apps.kruise.io.",
    ),
    predicates=field(
        "predicates",
        list_schema(_PREDICATE, max_length=100),
        [],
        "Another order for the simulator's checks. It changes speed only.",
    ),
)
POLICY_SPEC = then(_with_webhook, _SPEC)

_CAPACITY = lax(
    nodes=field("nodes", int_schema(), 0, "How many nodes."),
    cpu=field("cpu", float_schema(ge=0, le=2**63), 0, "Their allocatable cores."),
    memory_bytes=field("memoryBytes", int_schema(), 0, "Their allocatable memory."),
    gpus=field("gpus", int_schema(), 0, "Their GPUs."),
)
_STEP = lax(
    node=field("node", text(), "", "Its name."),
    reason=field("reason", text(), "", "What it waits for, as a code."),
    message=field("message", text(), "", "The same as a sentence."),
)
POLICY_STATUS = lax(
    generation=field("observedGeneration", int_schema(), 0),
    nodes=field("nodes", int_schema(), 0, "Nodes that the policy selects."),
    unneeded=field("unneeded", int_schema(), 0, "Nodes that could go, and are still open."),
    waiting=field("waiting", int_schema(), 0, "Cordoned nodes whose Jobs have yet to end."),
    draining=field("draining", int_schema(), 0, "Nodes that are being removed."),
    released=field(
        "released", int_schema(), 0, "Empty nodes that whatever owns the machine has yet to collect."
    ),
    conditions=field("conditions", CONDITIONS, [], "Ready and Uncollected."),
    to_give_back=field("toGiveBack", _CAPACITY, {}, "The nodes that are unneeded, waiting or draining."),
    given_back=field("givenBack", _CAPACITY, {}, "All that the policy has released or removed."),
    timetable=field(
        "timetable",
        list_schema(_STEP),
        [],
        f"The first {TIMETABLE_MAX} nodes that are being drained or could be.",
    ),
)
read_policy_spec, _read_selector, _read_status = (
    SchemaValidator(each, {"hide_input_in_errors": True}).validate_python
    for each in (POLICY_SPEC, _SELECTOR, POLICY_STATUS)
)


def read_policy(manifest: dict[str, Any]) -> Policy:
    """An invalid spec gives a record with a problem."""
    metadata, raw = manifest["metadata"], manifest.get("spec") or {}
    identity: dict[str, Any] = {
        "name": metadata["name"],
        "uid": metadata.get("uid") or "",
        "generation": metadata.get("generation") or 1,
        **_saved(manifest.get("status") or {}),
    }
    try:
        spec = read_policy_spec(raw)
    except ValidationError as error:
        # Its nodes are still its own, so that another policy doesn't take them meanwhile.
        with suppress(ValidationError, AttributeError):
            identity["selector"] = _read_selector(raw.get("nodeSelector") or {})
        return Policy(**identity, problem=Problem("InvalidSpec", describe(error, "spec")))
    del spec["webhook"]  # its URL may be a secret, and is read anew for each request
    predicates = spec.pop("predicates")
    idle = ", ".join(each["name"] for each in predicates if not PLUGINS_BY_NAME[each["name"]])
    warning = Problem("PredicateIgnored", f"spec.predicates: today's scheduler has no {idle}; ignored")
    return Policy(**identity, **spec, predicate_orders=_orders(predicates), warning=warning if idle else None)


def _orders(predicates: list[dict[str, Any]]) -> tuple[tuple[str, int], ...]:
    orders: dict[str, int] = {}
    for each in predicates:
        for plugin in PLUGINS_BY_NAME[each["name"]] if (order := each["order"]) else ():
            orders[plugin] = min(order, orders.get(plugin, order))
    return tuple(orders.items())


def _saved(raw: object) -> dict[str, Any]:
    try:
        status = _read_status(raw)
    except ValidationError:
        return {}
    total = status["given_back"]
    failed = [each for each in status["timetable"] if each["reason"] == "RecentlyFailed"]
    return {
        "conditions": status["conditions"],
        "given_back": Capacity(millicores=round(total.pop("cpu") * 1000), **total),
        "failures": tuple((each["node"], each["message"]) for each in failed),
    }
