"""The parts of a status that are there for people. No controller ever reads them back."""

from typing import Annotated, Any

from pydantic import Field, WithJsonSchema

from jobtide.pipeline.specs.base import Spec
from jobtide.pipeline.specs.scaled_job import ScaledJobStatus

_Inputs = Annotated[
    dict[str, Any], WithJsonSchema({"type": "object", "x-kubernetes-preserve-unknown-fields": True})
]


class StatusTrigger(Spec):
    type: str = Field("", description="The trigger's type.")
    queue: str = Field("", description="Its queue, topic or window.")
    ready: int | None = Field(None, description="Messages that wait; absent while that is unknown.")
    unacked: int | None = Field(None, description="Messages that consumers hold, where the broker says.")
    consumers: int | None = Field(None, description="Subscribed consumers, if there are any.")
    lagging_partitions: int | None = Field(None, description="Partitions that hold work.")
    jobs_wanted: int | None = Field(None, description="What a trigger asks for that counts no messages.")
    reason: str = Field("", description="Why it can't be read, or works worse than was asked for.")
    message: str = Field("", description="The same as a sentence.")


class StatusDecision(Spec):
    id: str = Field("", description="As on the decision topics and in the log.")
    type: str = Field("", description="Such as jobs.create.")
    time: str = Field("", description="When it was made.")
    reason: str = Field("", description="Why, as a code.")
    message: str = Field("", description="Why, as a sentence.")
    jobs: int = Field(0, description="How many Jobs it names.")
    inputs: _Inputs = Field({}, description="The numbers behind it.")


class ExplainedStatus(ScaledJobStatus):
    podless: int = Field(0, description="Pending Jobs that have no pod.")
    unscheduled: int = Field(0, description="Pending Jobs whose pod has no node.")
    starting: int = Field(0, description="Pending Jobs whose pod is on a node.")
    ending: int = Field(0, description="Of those under running, the Jobs that are about to finish or go.")
    failing: int = Field(0, description="Of those under pending, the Jobs that crash or can't start.")
    complete: int = Field(0, description="Completed Jobs that still exist.")
    failed: int = Field(0, description="Failed Jobs that still exist.")
    activity: str = Field("", description="Creating, or a code for why no Job is being created.")
    explanation: str = Field("", description="The activity as a sentence.")
    triggers: list[StatusTrigger] = Field([], description="The latest reading of each trigger.")
    decisions: list[StatusDecision] = Field([], description="The last decision of each type, newest first.")
