"""The metadata of an `event` trigger."""

from typing import ClassVar

from pydantic import Field

from jobtide.connectors.queues import TriggerType, from_field
from jobtide.pipeline.specs.notation import INT32_MAX
from jobtide.pipeline.specs.trigger import Evidence


class EventSettings(TriggerType):
    """Any queue whose depth is sent to jobtide in `queue.depth` events."""

    EVIDENCE = Evidence.ARRIVALS
    REPORTED: ClassVar[bool] = True

    queue_name: str = Field(alias="queue", max_length=255)
    value: float = Field(1.0, gt=0, le=INT32_MAX)
    activation_value: float = Field(0.0, ge=0)

    queue: ClassVar = from_field("queue_name")
    target: ClassVar = from_field("value", float)
    activation: ClassVar = from_field("activation_value", float)


TYPES = {"event": EventSettings}
