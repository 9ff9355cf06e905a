"""What the trigger types share that read one number: a query's result, or a metric."""

import math
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Annotated, Literal

from pydantic import Field

from jobtide.connectors.queues import Measurement, ServerType
from jobtide.pipeline.events.queues import Level
from jobtide.pipeline.records.problem import ProblemError
from jobtide.pipeline.specs.base import Duration
from jobtide.pipeline.specs.faults import Fault
from jobtide.pipeline.specs.notation import INT32_MAX
from jobtide.pipeline.specs.trigger import Evidence

_NAME_MAX = 80

Target = Annotated[float, Field(gt=0, le=INT32_MAX)]


class NumberType(ServerType):
    EVIDENCE = Evidence.LEVEL | Evidence.STALE

    measures: Literal["backlog", "level"] = "backlog"
    max_age: Duration = 0.0  # how long the number may lag the queue

    @property
    def gives_level(self) -> bool:
        return self.measures == "level"

    def evidence(self, parameters: Mapping[str, str]) -> Evidence:
        return Evidence.LEVEL if self.gives_level else Evidence.STALE if self.max_age else Evidence.DEPTH

    def changes_from_keda(self) -> Iterator[Fault]:
        if "measures" not in self.model_fields_set:
            message = "the number is taken for waiting work; for a rate or a number of Jobs, set it to level"
            yield Fault(("measures",), message)

    def measurement(self, value: object, subject: str) -> Measurement:
        """`subject` begins the message if it is no number, which doesn't repeat what it is."""
        number = min(max(as_number(value, subject), 0.0), INT32_MAX)
        if self.gives_level:
            return Measurement(level=Level(number, number > self.activation))
        # A hair over a whole number comes of floating point, and is no further message.
        return Measurement(math.ceil(round(number, 6)), age_s=self.max_age)


def as_number(value: object, subject: str) -> float:
    with suppress(TypeError, ValueError, OverflowError):
        if not isinstance(value, bool) and math.isfinite(number := float(value)):  # type: ignore[arg-type]
            return number
    raise ProblemError("NotANumber", f"{subject} isn't a finite number")


def name_of(query: str) -> str:
    """A query, as a queue's name."""
    line = " ".join(query.split())
    return line if len(line) <= _NAME_MAX else f"{line[: _NAME_MAX - 3]}..."
