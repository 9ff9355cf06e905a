"""The CustomResourceDefinitions, made from the models that validate the resources."""

from collections.abc import Iterable
from copy import copy
from typing import Any

from pydantic.json_schema import GenerateJsonSchema
from pydantic_core import CoreSchema

from jobtide.pipeline.specs.base import Spec
from jobtide.pipeline.specs.groups import GROUP, VERSION
from jobtide.pipeline.specs.scale_down_policy import POLICY_SPEC, POLICY_STATUS
from jobtide.pipeline.specs.scaled_job import ExplainedStatus, ScaledJobSpec

Schema = dict[str, Any]
_Model = type[Spec] | CoreSchema

# What a CRD and JSON Schema spell alike. `default` is left out, or the API server would write it into
# objects, and a later release couldn't change it.
_SHARED_KEYWORDS = (
    "description",
    "type",
    "enum",
    "pattern",
    "minimum",
    "maximum",
    "minLength",
    "maxLength",
    "minItems",
    "maxItems",
    "required",
    "x-kubernetes-preserve-unknown-fields",
)


_READY = '.status.conditions[?(@.type=="Ready")]'


def crds(trigger_types: Iterable[str] = ()) -> list[dict[str, Any]]:
    """The types are named, but are no `enum`: one that is installed later must need no new CRD."""
    about = "A ScaledJob turns the messages of its queues into Jobs."
    schema = _resource_schema(about, ScaledJobSpec, ExplainedStatus)
    if types := ", ".join(trigger_types):
        trigger = schema["properties"]["spec"]["properties"]["triggers"]["items"]
        trigger["properties"]["type"]["description"] += f" Such as {types}."
    columns = [
        *_counts("waiting", "pending", "running"),
        _column("Max", "integer", ".spec.maxReplicaCount") | {"priority": 1},
        _column("Counting", "string", ".status.counting") | {"priority": 1},
        _column("Reason", "string", f"{_READY}.reason"),
    ]
    scaled_job = _definition("ScaledJob", "scaledjobs", "jsj", "Namespaced", schema, columns)  # KEDA has sj
    about = "A ScaleDownPolicy lets jobtide drain the nodes that it selects, and give them back."
    schema = _resource_schema(about, POLICY_SPEC, POLICY_STATUS)
    columns = _counts("nodes", "unneeded", "waiting", "draining", "released")
    return [
        scaled_job,
        _definition("ScaleDownPolicy", "scaledownpolicies", "sdp", "Cluster", schema, columns),
    ]


def _column(name: str, type: str, path: str) -> Schema:
    return {"name": name, "type": type, "jsonPath": path}


def _counts(*names: str) -> list[Schema]:
    return [_column(name.title(), "integer", f".status.{name}") for name in names]


def _resource_schema(description: str, spec: _Model, status: _Model) -> Schema:
    parts = {
        "spec": schema_of(spec, "What is wanted."),
        "status": schema_of(status, "What jobtide last saw."),
    }
    return {"description": description, "type": "object", "required": ["spec"], "properties": parts}


def _definition(
    kind: str, plural: str, short: str, scope: str, schema: Schema, columns: list[Schema]
) -> Schema:
    names = {"kind": kind, "listKind": f"{kind}List", "plural": plural, "singular": kind.lower()}
    version = {
        "name": VERSION,
        "served": True,
        "storage": True,
        "subresources": {"status": {}},
        "additionalPrinterColumns": [
            _column("Ready", "string", f"{_READY}.status"),
            *columns,
            _column("Message", "string", f"{_READY}.message"),
            _column("Age", "date", ".metadata.creationTimestamp"),
        ],
        "schema": {"openAPIV3Schema": schema},
    }
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{plural}.{GROUP}"},
        "spec": {
            "group": GROUP,
            "scope": scope,
            "names": names | {"shortNames": [short]},
            "versions": [version],
        },
    }


class _Generator(GenerateJsonSchema):
    def generate_inner(self, schema: Any) -> Schema:
        """With the keywords of `fields.in_crd`."""
        return {**super().generate_inner(schema), **schema.get("metadata", {}).get("crd", {})}


def schema_of(model: _Model, description: str = "") -> Schema:
    schema = model.model_json_schema() if isinstance(model, type) else _Generator().generate(model)
    return _structural(schema | {"description": description}, schema.get("$defs", {}))


def _structural(node: Schema, definitions: dict[str, Schema]) -> Schema:
    """A JSON Schema node as a CRD needs it: no references, no unions, and OpenAPI 3.0's keywords."""
    if "anyOf" in node:
        # An optional field. Any other union has no structural form, and fails here.
        (only,) = (option for option in node["anyOf"] if option != {"type": "null"})
        node = only | node
    if "$ref" in node:
        node = definitions[node["$ref"].rpartition("/")[2]] | node

    # Copied, or a model that is used twice would come out as a YAML anchor.
    schema = {keyword: copy(node[keyword]) for keyword in _SHARED_KEYWORDS if keyword in node}
    default = node.get("default")
    if "description" in schema and default not in (None, "", [], {}):
        schema["description"] += f" Default: {default}."
    if "const" in node:
        schema["enum"] = [node["const"]]
    for exclusive, bound in (("exclusiveMinimum", "minimum"), ("exclusiveMaximum", "maximum")):
        if exclusive in node and node["type"] in ("integer", "number"):
            schema |= {bound: node[exclusive], exclusive: True}
    if "properties" in node:
        schema["properties"] = {
            name: _structural(child, definitions) for name, child in node["properties"].items()
        }
    for keyword in ("items", "additionalProperties"):
        if isinstance(node.get(keyword), dict):
            schema[keyword] = _structural(node[keyword], definitions)
    return schema
