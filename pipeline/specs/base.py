"""What all specs share: camelCase keys, and Go durations."""

from typing import Annotated

from pydantic import BaseModel, BeforeValidator, ConfigDict, WithJsonSchema
from pydantic.alias_generators import to_camel

from jobtide.pipeline.specs.notation import DURATION_PATTERN, parse_duration


class Spec(BaseModel):
    # Inputs stay out of errors because they may be credentials. A model is built when it is first used.
    model_config = ConfigDict(
        alias_generator=to_camel,
        frozen=True,
        hide_input_in_errors=True,
        allow_inf_nan=False,
        defer_build=True,
    )


Duration = Annotated[
    float, BeforeValidator(parse_duration), WithJsonSchema({"type": "string", "pattern": DURATION_PATTERN})
]
