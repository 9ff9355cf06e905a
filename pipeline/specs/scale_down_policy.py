"""The ScaleDownPolicy resource, and the record that is read from it."""

from contextlib import suppress
from typing import Annotated, Any, Literal, Self

from pydantic import ConfigDict, Field, ValidationError, field_validator, model_validator

from jobtide.pipeline.records.nodes.node import Capacity, Removal
from jobtide.pipeline.records.nodes.policy import Policy, RunningJobs
from jobtide.pipeline.records.nodes.selectors import Requirement, Selector
from jobtide.pipeline.records.problem import Problem
from jobtide.pipeline.specs.base import Duration, Spec, StatusCondition
from jobtide.pipeline.specs.faults import describe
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


class _Exact(Spec):
    # A mistyped selector would select every node, so no key is passed over.
    model_config = ConfigDict(extra="forbid", strict=True, validate_default=True)

    @model_validator(mode="before")
    @classmethod
    def _without_nulls(cls, raw: object) -> object:
        """As the API server does."""
        if not isinstance(raw, dict):
            return raw
        return {key: value for key, value in raw.items() if value is not None}


class LabelRequirement(_Exact):
    key: str
    operator: Literal["In", "NotIn", "Exists", "DoesNotExist"]
    values: list[str] = Field([])

    @model_validator(mode="after")
    def _values_suit_operator(self) -> Self:
        if bool(self.values) != (self.operator in ("In", "NotIn")):
            raise ValueError("In and NotIn need values; Exists and DoesNotExist take none")
        return self


class LabelSelector(_Exact):
    match_labels: dict[str, str] = Field(default_factory=dict)
    match_expressions: list[LabelRequirement] = Field([])

    @property
    def requirements(self) -> Selector:
        return (
            *(Requirement(key, "In", (value,)) for key, value in self.match_labels.items()),
            *(Requirement(each.key, each.operator, tuple(each.values)) for each in self.match_expressions),
        )


class PredicateOrder(_Exact):
    name: str = Field(
        description="A scheduler plugin, or the predicate that it replaced.",
        json_schema_extra={"enum": [*PLUGINS_BY_NAME]},
    )
    order: int = Field(0, ge=0, le=INT32_MAX, description="Lower runs first; 0 runs last.")

    @field_validator("name")
    @classmethod
    def _is_known(cls, name: str) -> str:
        if name not in PLUGINS_BY_NAME:
            raise ValueError(f"{name!r} is unknown; use one of {', '.join(PLUGINS)}, or its former name")
        return name


class SecretKey(_Exact):
    name: str = Field(min_length=1, description="The Secret's name.")
    namespace: str = Field("", description="Its namespace; by default jobtide's own.")
    key: str = Field("key", min_length=1, description="The entry that holds the signing key.")


class Webhook(_Exact):
    url: str = Field(pattern=r"^https?://[^/?#@\s]+([/?][^#\s]*)?$", description="With no login in it.")
    secret_ref: SecretKey = Field(description="The key that each request is signed with.")


def _duration(default: str, description: str) -> Any:
    return Field(default, description=description)


class ScaleDownPolicySpec(_Exact):
    node_selector: LabelSelector = Field(
        default_factory=LabelSelector, description="The nodes that may be given back; by default all."
    )
    min_nodes: int = Field(0, ge=0, le=INT32_MAX, description="This many of the selected nodes stay.")
    utilization_threshold: float = Field(
        0.5,
        ge=0,
        le=1,
        description="A node whose requests are above this share stays. 0: only empty ones go.",
    )
    unneeded_time: Duration = _duration("10m", "How long a node must be unneeded before it is cordoned.")
    delay_after_add: Duration = _duration("10m", "No drain starts this soon after a selected node was added.")
    settle_time: Duration = _duration("5s", "From the cordon to the second check, for bindings in flight.")
    max_parallelism: int = Field(10, ge=1, le=INT32_MAX, description="Nodes being removed at once.")
    max_drain_parallelism: int = Field(1, ge=1, le=INT32_MAX, description="Of those, nodes that have pods.")
    removal: Removal = Field("HandOff", description="What happens to a node once it is empty.")
    webhook: Webhook | None = Field(None, description="Who is asked to end the machine, for that removal.")
    collect_timeout: Duration = _duration(
        "10m", "After this, a released node that nobody has begun to remove reopens when pods need it."
    )
    running_jobs: RunningJobs = Field("Wait", description="Whether a Job's pod is waited for or evicted.")
    expendable_priority: int = Field(
        -10,
        ge=-INT32_MAX - 1,
        le=INT32_MAX,
        description="Pods of a lower priority neither hold a node nor need a place.",
    )
    scheduler_names: list[str] = Field(
        [], max_length=100, description="Other schedulers that have the default one's filters."
    )
    replacing_controllers: list[Annotated[str, Field(pattern=r"^[A-Z][A-Za-z0-9]*\.[a-z0-9.-]+$")]] = Field(
        [],
        max_length=100,
        description="Custom controllers that replace an evicted pod, such as CloneSet.apps.kruise.io.",
    )
    predicates: list[PredicateOrder] = Field(
        [], max_length=100, description="Another order for the simulator's checks. It changes speed only."
    )

    @model_validator(mode="after")
    def _has_webhook(self) -> Self:
        if self.removal == "Webhook" and self.webhook is None:
            raise ValueError("removal: Webhook needs webhook.url and webhook.secretRef")
        return self


class StatusCapacity(Spec):
    nodes: int = Field(0, description="How many nodes.")
    cpu: float = Field(0, ge=0, le=2**63, description="Their allocatable cores.")
    memory_bytes: int = Field(0, description="Their allocatable memory.")
    gpus: int = Field(0, description="Their GPUs.")


class StatusNode(Spec):
    node: str = Field("", description="Its name.")
    reason: str = Field("", description="What it waits for, as a code.")
    message: str = Field("", description="The same as a sentence.")


class ScaleDownPolicyStatus(Spec):
    observed_generation: int = 0
    nodes: int = Field(0, description="Nodes that the policy selects.")
    unneeded: int = Field(0, description="Nodes that could go, and are still open.")
    waiting: int = Field(0, description="Cordoned nodes whose Jobs have yet to end.")
    draining: int = Field(0, description="Nodes that are being removed.")
    released: int = Field(0, description="Empty nodes that whatever owns the machine has yet to collect.")
    conditions: list[StatusCondition] = Field([], description="Ready and Uncollected.")
    to_give_back: StatusCapacity = Field(
        default_factory=StatusCapacity, description="The nodes that are unneeded, waiting or draining."
    )
    given_back: StatusCapacity = Field(
        default_factory=StatusCapacity, description="All that the policy has released or removed."
    )
    timetable: list[StatusNode] = Field(
        [], description=f"The first {TIMETABLE_MAX} nodes that are being drained or could be."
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
        spec = ScaleDownPolicySpec.model_validate(raw)
    except ValidationError as error:
        # Its nodes are still its own, so that another policy doesn't take them meanwhile.
        with suppress(ValidationError, AttributeError):
            identity["selector"] = LabelSelector.model_validate(raw.get("nodeSelector") or {}).requirements
        return Policy(**identity, problem=Problem("InvalidSpec", describe(error, "spec")))
    idle = ", ".join(each.name for each in spec.predicates if not PLUGINS_BY_NAME[each.name])
    warning = Problem("PredicateIgnored", f"spec.predicates: today's scheduler has no {idle}; ignored")
    return Policy(
        **identity,
        selector=spec.node_selector.requirements,
        nodes_min=spec.min_nodes,
        utilization_max=spec.utilization_threshold,
        unneeded_s=spec.unneeded_time,
        delay_after_add_s=spec.delay_after_add,
        settle_s=spec.settle_time,
        removals_max=spec.max_parallelism,
        drains_max=spec.max_drain_parallelism,
        removal=spec.removal,
        running_jobs=spec.running_jobs,
        predicate_orders=_orders(spec.predicates),
        warning=warning if idle else None,
        collect_s=spec.collect_timeout,
        expendable_below=spec.expendable_priority,
        schedulers=tuple(spec.scheduler_names),
        controllers=tuple(spec.replacing_controllers),
    )


def _orders(entries: list[PredicateOrder]) -> tuple[tuple[str, int], ...]:
    orders: dict[str, int] = {}
    for entry in entries:
        for plugin in PLUGINS_BY_NAME[entry.name] if entry.order else ():
            orders[plugin] = min(entry.order, orders.get(plugin, entry.order))
    return tuple(orders.items())


def _saved(raw: object) -> dict[str, Any]:
    try:
        status = ScaleDownPolicyStatus.model_validate(raw)
    except ValidationError:
        return {}
    total, failed = status.given_back, [each for each in status.timetable if each.reason == "RecentlyFailed"]
    return {
        "conditions": tuple(each.record for each in status.conditions),
        "given_back": Capacity(total.nodes, round(total.cpu * 1000), total.memory_bytes, total.gpus),
        "failures": tuple((each.node, each.message) for each in failed),
    }
