"""What all specs share: camelCase keys, Go durations, and errors that name the field."""

import re
from typing import Annotated

from pydantic import BaseModel, BeforeValidator, ConfigDict, ValidationError, WithJsonSchema
from pydantic.alias_generators import to_camel

from jobtide.pipeline.records.scaled_job import Condition
from jobtide.pipeline.specs.faults import faults_of, one_line

GROUP = "jobtide.dev"
VERSION = "v1alpha1"
INT32_MAX = 2**31 - 1

_UNITS_S = {"ns": 1e-9, "us": 1e-6, "µs": 1e-6, "ms": 1e-3, "s": 1.0, "m": 60.0, "h": 3600.0}
_PART = r"([0-9]{1,12}(?:\.[0-9]{0,12})?|\.[0-9]{1,12})(ns|us|µs|ms|s|m|h)"
_DURATION = f"^(0|({_PART}){{1,8}})$"


class Spec(BaseModel):
    # Inputs stay out of errors because they may be credentials.
    model_config = ConfigDict(
        alias_generator=to_camel, frozen=True, hide_input_in_errors=True, allow_inf_nan=False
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


def parse_duration(text: object) -> float:
    """Seconds in a Go duration such as `90s` or `1h30m`."""
    if not isinstance(text, str) or not re.fullmatch(_DURATION, text):
        raise ValueError("must be a duration with a unit, such as 90s or 10m")
    return sum((float(number) * _UNITS_S[unit] for number, unit in re.findall(_PART, text)), 0.0)


Duration = Annotated[
    float, BeforeValidator(parse_duration), WithJsonSchema({"type": "string", "pattern": _DURATION})
]


def describe(error: ValidationError, under: str) -> str:
    """One line that names each wrong field and what it should be."""
    return one_line(faults_of(error, (under,)))
