"""Fields that are declared to pydantic's core, without a model.

Importing pydantic's models takes longer than `jobtide plan` does on a small cluster. So a ScaleDownPolicy
is declared with these, and the models borrow those that they share with it.
"""

from typing import Any

from pydantic_core import CoreSchema, core_schema

from jobtide.pipeline.records.problem import Condition
from jobtide.pipeline.specs.notation import DURATION_PATTERN, INT32_MAX, parse_duration

_LAX = core_schema.CoreConfig(allow_inf_nan=False, validate_default=True)
_STRICT = core_schema.CoreConfig(**_LAX, strict=True, extra_fields_behavior="forbid")
REQUIRED: Any = object()


def in_crd(**keywords: object) -> dict[str, Any]:
    """A schema's `metadata`, with what the CRD has to say besides."""
    return {"crd": keywords}


def field(key: str, schema: CoreSchema, default: object, description: str = "") -> core_schema.TypedDictField:
    """`key` is its name in the object. With a default of None it is optional."""
    if default is not REQUIRED:
        schema = core_schema.with_default_schema(
            schema, default=default, validate_default=default is not None
        )
    metadata = in_crd(description=description) if description else None
    return core_schema.typed_dict_field(
        schema, required=default is REQUIRED, validation_alias=key, metadata=metadata
    )


def lax(**fields: core_schema.TypedDictField) -> CoreSchema:
    """An object, which is read as a dict with these names."""
    return core_schema.typed_dict_schema(fields, config=_LAX)


def strict(**fields: core_schema.TypedDictField) -> CoreSchema:
    """The same, but no key is passed over. Nulls are dropped, as the API server does."""

    def without_nulls(raw: object) -> object:
        return {key: each for key, each in raw.items() if each is not None} if isinstance(raw, dict) else raw

    schema = core_schema.typed_dict_schema(fields, config=_STRICT)
    return core_schema.no_info_before_validator_function(without_nulls, schema)


def whole(least: int) -> CoreSchema:
    return core_schema.int_schema(ge=least, le=INT32_MAX)


then = core_schema.no_info_after_validator_function  # what is made of a valid value
text = core_schema.str_schema
DURATION = core_schema.no_info_before_validator_function(
    parse_duration, core_schema.float_schema(), metadata=in_crd(type="string", pattern=DURATION_PATTERN)
)
_CONDITION = lax(
    type=field("type", text(), REQUIRED),
    status=field("status", text(), REQUIRED),
    reason=field("reason", text(), ""),
    message=field("message", text(), ""),
    since=field("lastTransitionTime", text(), ""),
)
CONDITIONS = then(lambda all: tuple(Condition(**each) for each in all), core_schema.list_schema(_CONDITION))
