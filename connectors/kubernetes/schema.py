"""The schemas of Kubernetes' own types, as far as the client library's models tell them."""

import re
from functools import cache
from types import SimpleNamespace
from typing import Any

from jobtide.pipeline.specs.crd import Schema

_SCALARS = {"str": "string", "datetime": "string", "int": "integer", "float": "number", "bool": "boolean"}
# The models call a quantity text, but it may be a number.
_QUANTITIES = ("limits", "requests", "overhead", "sizeLimit", "divisor")
# They call these required, and yet a Job is accepted without them.
_LENIENT = {
    ("HTTPHeader", "value"),
    ("Sysctl", "value"),
    ("PodFailurePolicyOnPodConditionsPattern", "status"),
}
# They know no choices. These are the ones that people often write.
_CHOICES = {
    ("JobSpec", "completionMode"): ["Indexed", "NonIndexed"],
    ("PodSpec", "restartPolicy"): ["Always", "Never", "OnFailure"],
    ("Container", "imagePullPolicy"): ["Always", "IfNotPresent", "Never"],
    ("ContainerPort", "protocol"): ["SCTP", "TCP", "UDP"],
    ("Toleration", "effect"): ["NoExecute", "NoSchedule", "PreferNoSchedule"],
    ("Toleration", "operator"): ["Equal", "Exists"],
}


@cache
def definition(name: str) -> Schema:
    """Of a type such as `JobSpec`. The types in it are `$ref`s to such names."""
    from kubernetes_asyncio.client import models  # a second's work, which an unreadable file can do without

    model = getattr(models, name if "V1" in name else f"V1{name}")
    properties, required = {}, []
    for attribute, key in model.attribute_map.items():
        properties[key] = _schema(model.openapi_types[attribute], is_quantity=key in _QUANTITIES)
        if (name, key) in _CHOICES:
            properties[key]["enum"] = _CHOICES[name, key]
        if (name, key) not in _LENIENT and _is_required(model, attribute):
            required.append(key)
    return {"type": "object", "properties": properties, "required": required}


def _schema(type: str, *, is_quantity: bool) -> Schema:
    if match := re.fullmatch(r"list\[(.*)]", type, re.IGNORECASE):
        return {"type": "array", "items": _schema(match[1], is_quantity=is_quantity)}
    if match := re.fullmatch(r"dict.str, (.*).", type, re.IGNORECASE):
        return {"type": "object", "additionalProperties": _schema(match[1], is_quantity=is_quantity)}
    if type == "object" or is_quantity:
        return {}
    return {"type": _SCALARS[type]} if type in _SCALARS else {"$ref": type.removeprefix("V1")}


def _is_required(model: Any, attribute: str) -> bool:
    """Only a model's setter knows."""
    blank = model.__new__(model)
    blank.local_vars_configuration = SimpleNamespace(client_side_validation=True)
    try:
        setattr(blank, attribute, None)
    except ValueError:
        return True
    return False
