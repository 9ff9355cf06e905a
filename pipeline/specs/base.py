"""What all specs share: camelCase keys, Go durations, and conditions."""

from typing import Annotated

from pydantic import BaseModel, BeforeValidator, ConfigDict, WithJsonSchema
from pydantic.alias_generators import to_camel

from jobtide.pipeline.records.scaled_job import Condition
from jobtide.pipeline.specs.notation import DURATION, parse_duration


class Spec(BaseModel):
    # Inputs stay out of errors because they may be credentials. A model is built when it is first used.
    model_config = ConfigDict(
        alias_generator=to_camel,
        frozen=True,
        hide_input_in_errors=True,
        allow_inf_nan=False,
        defer_build=True,
    )


class StatusCondition(Spec):
    type: str
    status: str
    reason: str = ""
    message: str = ""
    last_transition_time: str = ""

    @property
    def record(self) -> Condition:
        return Condition(self.type, self.status, self.reason, self.message, self.last_transition_time)


Duration = Annotated[
    float, BeforeValidator(parse_duration), WithJsonSchema({"type": "string", "pattern": DURATION})
]
