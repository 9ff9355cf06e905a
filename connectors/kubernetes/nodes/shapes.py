"""The types of the fields that are decoded, for objects that no API server has checked.

A dict is an object, in which a key that ends in `!` is required and the key `*` stands for any.
"""

from functools import cache
from typing import Any

from pydantic_core import SchemaValidator, ValidationError, core_schema

from jobtide.connectors.kubernetes.nodes.decode.pods import REQUIRED
from jobtide.connectors.kubernetes.nodes.decode.values import QUANTITY
from jobtide.pipeline.specs.faults import Fault

_TEXT = core_schema.str_schema(strict=True)
_COUNT = core_schema.int_schema(strict=True, ge=-(2**31), le=2**53)
_FLAG = core_schema.bool_schema(strict=True)
_TIME = core_schema.custom_error_schema(
    core_schema.chain_schema([_TEXT, core_schema.datetime_schema(tz_constraint="aware")]),
    "time",
    custom_error_message="must be a time such as 2026-01-31T12:00:00Z",
)
_QUANTITY = core_schema.custom_error_schema(
    core_schema.str_schema(pattern=QUANTITY, coerce_numbers_to_str=True),
    "quantity",
    custom_error_message="must be a quantity such as 500m, 2 or 4Gi",
)
_LEAVES = (_TEXT, _COUNT, _FLAG, _TIME, _QUANTITY)

_MAP, _AMOUNTS = {"*": _TEXT}, {"*": _QUANTITY}
_EXPRESSIONS = [{"key!": _TEXT, "operator": _TEXT, "values": [_TEXT]}]
_SELECTOR = {"matchLabels": _MAP, "matchExpressions": _EXPRESSIONS}
_NODE_SELECTOR = {"nodeSelectorTerms": [{"matchExpressions": _EXPRESSIONS, "matchFields": _EXPRESSIONS}]}
_TERM = {
    "topologyKey!": _TEXT,
    "labelSelector": _SELECTOR,
    "namespaceSelector": _SELECTOR,
    **dict.fromkeys(("namespaces", "matchLabelKeys", "mismatchLabelKeys"), [_TEXT]),  # noqa: RUF024 (never changed)
}
_RESOURCES = {"requests": _AMOUNTS, "limits": _AMOUNTS}
_PORT = {"hostPort": _COUNT, "containerPort": _COUNT, "protocol": _TEXT, "hostIP": _TEXT}
_CONTAINERS = [{"name": _TEXT, "resources": _RESOURCES, "ports": [_PORT]}]
_GRANTS = [{"name": _TEXT, "allocatedResources": _AMOUNTS, "resources": _RESOURCES}]
_CONDITIONS = [{"type!": _TEXT, "status": _TEXT, "lastTransitionTime": _TIME}]
_VOLUME = {
    "name!": _TEXT,
    "persistentVolumeClaim": {"claimName!": _TEXT},
    "ephemeral": {"volumeClaimTemplate": {"spec": {"storageClassName": _TEXT}}},
    "emptyDir": {},
}
_POD_SPEC = {
    "nodeName": _TEXT,
    "containers": _CONTAINERS,
    "initContainers": _CONTAINERS,
    "resources": _RESOURCES,
    "overhead": _AMOUNTS,
    "hostNetwork": _FLAG,
    "priority": _COUNT,
    "schedulerName": _TEXT,
    "nodeSelector": _MAP,
    "tolerations": [dict.fromkeys(("key", "operator", "value", "effect"), _TEXT)],
    "affinity": {
        "nodeAffinity": {REQUIRED: _NODE_SELECTOR},
        "podAffinity": {REQUIRED: [_TERM]},
        "podAntiAffinity": {REQUIRED: [_TERM]},
    },
    "topologySpreadConstraints": [{**_TERM, "maxSkew": _COUNT, "minDomains": _COUNT}],
    "volumes": [_VOLUME],
    "terminationGracePeriodSeconds": _COUNT,
}
_TEMPLATE = {"metadata": {"labels": _MAP}, "spec": _POD_SPEC}
_METADATA = {
    "name!": _TEXT,
    "namespace": _TEXT,
    "uid": _TEXT,
    "generation": _COUNT,
    "labels": _MAP,
    "annotations": _MAP,
    "creationTimestamp": _TIME,
    "deletionTimestamp": _TIME,
    "ownerReferences": [
        {"kind!": _TEXT, "name": _TEXT, "uid": _TEXT, "apiVersion": _TEXT, "controller": _FLAG}
    ],
}
_BODIES: dict[str, dict[str, Any]] = {
    "Pod": {
        "spec": _POD_SPEC,
        "status": {
            "startTime": _TIME,
            "conditions": _CONDITIONS,
            "containerStatuses": _GRANTS,
            "initContainerStatuses": _GRANTS,
        },
    },
    "Node": {
        "spec": {
            "unschedulable": _FLAG,
            "providerID": _TEXT,
            "taints": [{"key!": _TEXT, "value": _TEXT, "effect!": _TEXT}],
        },
        "status": {
            "allocatable": _AMOUNTS,
            "capacity": _AMOUNTS,
            "conditions": _CONDITIONS,
            "volumesAttached": [{"name!": _TEXT}],
        },
    },
    "PodDisruptionBudget": {
        "spec": {"selector": _SELECTOR},
        "status": dict.fromkeys(
            ("disruptionsAllowed", "observedGeneration", "currentHealthy", "desiredHealthy"), _COUNT
        ),
    },
    "PersistentVolumeClaim": {
        "spec": {"volumeName": _TEXT, "storageClassName": _TEXT, "accessModes": [_TEXT]}
    },
    "PersistentVolume": {"spec": {"nodeAffinity": {"required": _NODE_SELECTOR}, "csi": {"driver": _TEXT}}},
    "StorageClass": {"provisioner": _TEXT, "allowedTopologies": [{"matchLabelExpressions": _EXPRESSIONS}]},
    "CSINode": {"spec": {"drivers": [{"name!": _TEXT, "allocatable": {"count": _COUNT}}]}},
    "VolumeAttachment": {"spec": {"nodeName": _TEXT, "source": {"persistentVolumeName": _TEXT}}},
    "Machine": {"spec": {"providerID": _TEXT}},
    "PodTemplate": {"template": _TEMPLATE},
    "ProvisioningRequest": {
        "spec": {"podSets": [{"podTemplateRef!": {"name!": _TEXT}, "count": _COUNT}]},
        "status": {"conditions": _CONDITIONS},
    },
}
_JOB_SPEC = {"parallelism": _COUNT, "template": _TEMPLATE}
_FIXES = {"string_type": "must be text; put it in quotes", "missing": "is missing; add it"}


class ShapeError(ValueError):
    """Names the field and the fix, and quotes no value."""


def check(kind: str, manifest: object) -> None:
    try:
        _validator(kind).validate_python(manifest)
    except ValidationError as error:
        first = error.errors()[0]
        raise ShapeError(Fault(first["loc"], _FIXES.get(first["type"], first["msg"]))) from None


@cache
def _validator(kind: str) -> SchemaValidator:
    shape = _JOB_SPEC if kind == "JobSpec" else {"metadata!": _METADATA, **_BODIES.get(kind, {"spec": {}})}
    return SchemaValidator(_schema(shape))


def _schema(shape: Any) -> Any:
    if any(shape is leaf for leaf in _LEAVES):
        return shape
    if isinstance(shape, list):
        return core_schema.list_schema(_schema(shape[0]), strict=True)
    if "*" in shape:
        return core_schema.dict_schema(_TEXT, _schema(shape["*"]))
    fields = {}
    for key, inner in shape.items():
        required = key.endswith("!")
        schema = _schema(inner) if required else core_schema.nullable_schema(_schema(inner))
        fields[key.rstrip("!")] = core_schema.typed_dict_field(schema, required=required)
    return core_schema.typed_dict_schema(fields)
