"""The CustomResourceDefinitions, made from the models that validate the resources."""

from collections.abc import Iterable
from copy import copy
from dataclasses import dataclass
from typing import Any, Literal

from pydantic.json_schema import GenerateJsonSchema
from pydantic_core import CoreSchema

from jobtide.pipeline.specs.base import Spec
from jobtide.pipeline.specs.groups import GROUP, VERSION
from jobtide.pipeline.specs.scale_down_policy import POLICY_SPEC, POLICY_STATUS
from jobtide.pipeline.specs.scaled_job import ExplainedStatus, ScaledJobSpec

Schema = dict[str, Any]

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


@dataclass(frozen=True, slots=True)
class _Column:
    name: str
    type: Literal["string", "integer", "date"]
    path: str
    wide: bool = False


@dataclass(frozen=True, slots=True)
class _Resource:
    kind: str
    plural: str
    short_name: str
    scope: Literal["Namespaced", "Cluster"]
    description: str
    spec: type[Spec] | CoreSchema
    status: type[Spec] | CoreSchema
    columns: tuple[_Column, ...]


_READY = '.status.conditions[?(@.type=="Ready")]'
_RESOURCES = (
    _Resource(
        kind="ScaledJob",
        plural="scaledjobs",
        short_name="jsj",  # KEDA has sj
        scope="Namespaced",
        description="A ScaledJob turns the messages of its queues into Jobs.",
        spec=ScaledJobSpec,
        status=ExplainedStatus,
        columns=(
            _Column("Ready", "string", f"{_READY}.status"),
            _Column("Waiting", "integer", ".status.waiting"),
            _Column("Pending", "integer", ".status.pending"),
            _Column("Running", "integer", ".status.running"),
            _Column("Max", "integer", ".spec.maxReplicaCount", wide=True),
            _Column("Counting", "string", ".status.counting", wide=True),
            _Column("Reason", "string", f"{_READY}.reason"),
            _Column("Message", "string", f"{_READY}.message"),
            _Column("Age", "date", ".metadata.creationTimestamp"),
        ),
    ),
    _Resource(
        kind="ScaleDownPolicy",
        plural="scaledownpolicies",
        short_name="sdp",
        scope="Cluster",
        description="A ScaleDownPolicy lets jobtide drain the nodes that it selects, and give them back.",
        spec=POLICY_SPEC,
        status=POLICY_STATUS,
        columns=(
            _Column("Ready", "string", f"{_READY}.status"),
            *(
                _Column(count.title(), "integer", f".status.{count}")
                for count in ("nodes", "unneeded", "waiting", "draining", "released")
            ),
            _Column("Message", "string", f"{_READY}.message"),
            _Column("Age", "date", ".metadata.creationTimestamp"),
        ),
    ),
)


def crds(trigger_types: Iterable[str] = ()) -> list[dict[str, Any]]:
    """The types are named, but are no `enum`: one that is installed later must need no new CRD."""
    definitions = [_definition(resource) for resource in _RESOURCES]
    if names := ", ".join(trigger_types):
        spec = definitions[0]["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["spec"]
        spec["properties"]["triggers"]["items"]["properties"]["type"]["description"] += f" Such as {names}."
    return definitions


def _definition(resource: _Resource) -> dict[str, Any]:
    schema = {
        "description": resource.description,
        "type": "object",
        "required": ["spec"],
        "properties": {
            "spec": schema_of(resource.spec, "What is wanted."),
            "status": schema_of(resource.status, "What jobtide last saw."),
        },
    }
    columns = [
        {"name": column.name, "type": column.type, "jsonPath": column.path}
        | ({"priority": 1} if column.wide else {})
        for column in resource.columns
    ]
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{resource.plural}.{GROUP}"},
        "spec": {
            "group": GROUP,
            "scope": resource.scope,
            "names": {
                "kind": resource.kind,
                "listKind": f"{resource.kind}List",
                "plural": resource.plural,
                "singular": resource.kind.lower(),
                "shortNames": [resource.short_name],
            },
            "versions": [
                {
                    "name": VERSION,
                    "served": True,
                    "storage": True,
                    "subresources": {"status": {}},
                    "additionalPrinterColumns": columns,
                    "schema": {"openAPIV3Schema": schema},
                }
            ],
        },
    }


class _Generator(GenerateJsonSchema):
    def generate_inner(self, schema: Any) -> Schema:
        """With the keywords of `fields.in_crd`."""
        return {**super().generate_inner(schema), **schema.get("metadata", {}).get("crd", {})}


def schema_of(model: type[Spec] | CoreSchema, description: str = "") -> Schema:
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
