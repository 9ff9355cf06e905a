"""An object against its schema, as the API server sees it: unknown keys, and values of the wrong type.

The models can't tell: they take "10" for a number, and leave the Job template to the API server.
"""

from typing import Any

from jobtide.connectors.kubernetes.schema import definition
from jobtide.pipeline.specs.crd import Schema
from jobtide.pipeline.specs.faults import Fault, Path, field_name
from jobtide.pipeline.specs.groups import KEDA_GROUP
from jobtide.tools.validation.subject import Subject, respelling

_TYPES: dict[str, tuple[tuple[type, ...], str]] = {
    "object": ((dict,), "a mapping"),
    "array": ((list,), "a list"),
    "string": ((str,), "text"),
    "integer": ((int,), "a whole number, without quotes"),
    "number": ((int, float), "a number, without quotes"),
    "boolean": ((bool,), "true or false, without quotes"),
}
_TEXT = {"type": "string"}
_ANY_OBJECT: Schema = {"apiVersion": _TEXT, "kind": _TEXT, "metadata": {"$ref": "ObjectMeta"}}
OPEN = "x-kubernetes-preserve-unknown-fields"


class Shape:
    """Warnings go to the subject at once. `faults` wait, since the models word most of them better."""

    def __init__(self, subject: Subject, spec: Schema) -> None:
        self.faults: list[Fault] = []
        self._subject, self._document = subject, subject.document
        self._path_schemas: list[tuple[Path, Schema]] = []
        schema = {"type": "object", "properties": _ANY_OBJECT | {"spec": spec, "status": {}}}
        # As its author meant it: without nulls and fields that would be refused, and with text as text.
        self.value: dict[str, Any] = self._conform(self._document.value, schema, (), is_open=False)

    def _conform(self, value: Any, schema: Schema, path: Path, is_open: bool) -> Any:
        if "$ref" in schema:
            is_open |= schema.get(OPEN, False)
            schema = definition(schema["$ref"])
        wanted = schema.get("type")
        if wanted == "object" and type(value) is dict:
            return self._entries(value, schema, path, is_open)
        if type(value) in (int, float, bool) and (wanted == "string" or (schema.get(OPEN) and not wanted)):
            return self._as_text(value, path, may_be_unquoted=not wanted)
        if wanted and type(value) not in _TYPES[wanted][0]:
            self.faults.append(Fault(path, f"must be {_TYPES[wanted][1]}"))
        elif wanted == "array":
            items = schema["items"]
            return [self._conform(item, items, (*path, at), is_open) for at, item in enumerate(value)]
        elif is_open and "enum" in schema and value and value not in schema["enum"]:
            self._check_choice(value, schema["enum"], path)
        return value

    def _entries(self, value: dict[str, Any], schema: Schema, path: Path, is_open: bool) -> dict[str, Any]:
        for key in self._document.repeated_keys(value):
            self._subject.warn((*path, key), "given twice, and only this one counts; remove the other")
        for key in schema.get("required", ()) if is_open else ():
            if value.get(key) is None:
                self.faults.append(Fault((*path, key), "required; add it"))
        known, entries = schema.get("properties"), {}
        self._path_schemas.append((path, schema))
        for key, child in value.items():
            child_schema = schema.get("additionalProperties", {}) if known is None else known.get(key)
            if child_schema is None:
                self._warn_unknown(key, path, is_open)
                if is_open:  # a newer Kubernetes may know it
                    entries[key] = child
            elif child is not None:
                entries[key] = self._conform(child, child_schema, (*path, key), is_open)
        self._path_schemas.pop()
        return entries

    def _warn_unknown(self, key: str, path: Path, is_open: bool) -> None:
        *above, (_, schema) = self._path_schemas
        homes = [where for where, each in above if where and key in each.get("properties", ())]
        fix = f"move it up, to {field_name(homes[-1])}" if homes else respelling(key, schema["properties"])
        effect = "it is ignored" if is_open else "it is ignored, or kubectl refuses it"
        self._subject.warn((*path, key), f"no such field, so {effect}; {fix or 'remove it'}")

    def _as_text(self, value: float, path: Path, *, may_be_unquoted: bool) -> str:
        written = self._document.as_written(path)
        read_as = "a boolean" if isinstance(value, bool) else "a number"
        if may_be_unquoted:
            if written.lower() != str(value).lower() and not written.startswith(f"{value}."):
                self._subject.warn(path, f"kubectl reads this as {read_as} and respells it; quote it")
        elif self._subject.group == KEDA_GROUP:  # for migrate
            self._subject.warn(path, f"kubectl reads this as {read_as}; quote it, as migrate does")
        else:
            self.faults.append(Fault(path, f"must be text, and kubectl reads this as {read_as}; quote it"))
        return written

    def _check_choice(self, value: str, choices: list[str], path: Path) -> None:
        if meant := [each for each in choices if each.lower() == value.lower()]:
            self.faults.append(Fault(path, f"must be spelt {meant[0]}"))
        else:
            self._subject.warn(path, f"use one of {', '.join(choices)}, unless your Kubernetes has more")
