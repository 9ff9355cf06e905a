"""The messages of KEDA's service `externalscaler.ExternalScaler`, as they are on the wire."""

from typing import Any

from google.protobuf import descriptor_pool, message_factory
from google.protobuf.descriptor_pb2 import FieldDescriptorProto, FileDescriptorProto

# Fields are numbered from 1, and `[]` marks a repeated one. A map is the same as its repeated entries.
_FIELDS = {
    "Entry": {"key": "string", "value": "string"},
    "Reference": {"name": "string", "namespace": "string", "metadata": "Entry[]"},
    "Activity": {"is_active": "bool"},
    "Metric": {"name": "string", "whole": "int64", "real": "double"},  # a target, or a value
    "Metrics": {"metrics": "Metric[]"},
    "Question": {"reference": "Reference", "metric": "string"},
}


def _build() -> dict[str, Any]:
    file, pool = FileDescriptorProto(name="scaler.proto", syntax="proto3"), descriptor_pool.DescriptorPool()
    for name, fields in _FIELDS.items():
        message = file.message_type.add(name=name)
        for number, (field_name, kind) in enumerate(fields.items(), 1):
            field = message.field.add(name=field_name, number=number)
            field.label = field.LABEL_REPEATED if kind.endswith("[]") else field.LABEL_OPTIONAL
            if kind.islower():
                field.type = FieldDescriptorProto.Type.Value(f"TYPE_{kind.upper()}")
            else:
                field.type, field.type_name = field.TYPE_MESSAGE, f".{kind.removesuffix('[]')}"
    pool.Add(file)
    return {name: message_factory.GetMessageClass(pool.FindMessageTypeByName(name)) for name in _FIELDS}


Reference, Activity, Metrics, Question = map(
    _build().__getitem__, ("Reference", "Activity", "Metrics", "Question")
)
