"""The `dispatch` field, and what it can't be combined with."""

import re
from collections.abc import Iterator
from typing import Self

from pydantic import Field, field_validator, model_validator

from jobtide.pipeline.records.nodes.selectors import LABEL_KEY
from jobtide.pipeline.specs.base import Duration, Spec
from jobtide.pipeline.specs.faults import Fault
from jobtide.pipeline.specs.groups import GROUP
from jobtide.pipeline.specs.trigger import Trigger, TriggerSettings

PAYLOAD_PATH = "/jobtide/payload"
DETAILS_PATH = "/jobtide/message.json"
PAYLOAD_BYTES_MAX = 1_000_000  # a Secret holds 1 MiB, and the headers need some of that
ORDER_NEEDED = "must be key on a FIFO queue, or the Jobs of one group would run side by side"
# Controllers act on these, so a message would steer them.
_RESERVED_LABELS = rf"job-name|controller-uid|(.*\.)?({re.escape(GROUP)}|kubernetes\.io|k8s\.io|keda\.sh)/.*"
_TRIGGER = ("spec", "triggers", 0)
_DEAD_LETTER = ("spec", "dispatch", "deadLetter")


class Retry(Spec):
    attempts: int = Field(1, ge=1, le=1000, description="Jobs for one message in all.")
    delay: Duration = Field("10s", validate_default=True, description="The wait before the second.")
    max_delay: Duration = Field("10m", validate_default=True, description="The wait doubles up to this.")


class HeaderCopy(Spec):
    name: str = Field(min_length=1, max_length=255, description="The header.")
    env: str = Field("", description="The environment variable that gets its value, in every container.")
    label: str = Field("", description="The label that gets its value, on the Job and its pod.")

    @field_validator("env")
    @classmethod
    def _check_env(cls, name: str) -> str:
        if name and (not re.fullmatch(r"[A-Za-z_]\w{0,254}", name, re.ASCII) or name.startswith("JOBTIDE_")):
            raise ValueError("must be a variable's name, such as CUSTOMER, that doesn't start with JOBTIDE_")
        return name

    @field_validator("label")
    @classmethod
    def _check_label(cls, key: str) -> str:
        if key and not re.fullmatch(LABEL_KEY, key):
            raise ValueError("must be a label's key, such as customer or example.com/customer")
        if re.fullmatch(_RESERVED_LABELS, key):
            raise ValueError("belongs to Kubernetes, KEDA or jobtide; choose a label of your own")
        return key

    @model_validator(mode="after")
    def _check_use(self) -> Self:
        if not (self.env or self.label):
            raise ValueError("needs env, label or both")
        return self


class Dispatch(Spec):
    dead_letter: str = Field(
        "",
        max_length=255,
        description="The queue or topic, on the same broker, for the payloads of Jobs that don't succeed."
        " By default the trigger's own name and .dead-letter, or -dead-letter where a name can have no dot.",
    )
    retry: Retry | None = Field(None, description="New Jobs for a message whose Job has failed.")
    order_by: str = Field(
        "",
        max_length=262,
        description="key, or header:NAME. Messages with one value run one at a time, in order.",
    )
    headers: list[HeaderCopy] = Field([], max_length=32, description="Headers to copy to each Job.")

    @field_validator("order_by")
    @classmethod
    def _check_order(cls, text: str) -> str:
        if not re.fullmatch(r"|key|header:\S.*", text):
            raise ValueError("must be key, or header:NAME")
        return text

    def dead_letter_of(self, settings: TriggerSettings, queue: str) -> str:
        return self.dead_letter or settings.default_dead_letter(queue)

    def breaks_order(self, settings: TriggerSettings, queue: str) -> bool:
        return settings.keeps_order(queue) and self.order_by != "key"


class DispatchStatus(Spec):
    succeeded: int = Field(0, description="Messages whose Job has succeeded, in all.")
    retried: int = Field(0, description="Jobs that were made for a message after its first.")
    dead_lettered: int = Field(0, description="Messages that went to the dead letters.")
    duplicates: int = Field(0, description="Messages that came again, and got no second Job.")
    awaiting_retry: int = Field(0, description="Messages that wait for their next Job.")
    awaiting_order: int = Field(0, description="Messages that wait for an earlier one of their key.")
    start_seconds: float | None = Field(None, description="From publish to start: the recent median.")
    start_seconds_p95: float | None = Field(None, description="The same, for 95% of messages.")
    finish_seconds: float | None = Field(None, description="From publish to success: the recent median.")
    finish_seconds_p95: float | None = Field(None, description="The same, for 95% of messages.")
    stopped_template: str | None = Field(None, description="Set while failures have stopped dispatch.")


def trigger_conflicts(dispatch: Dispatch, trigger: Trigger, settings: TriggerSettings) -> Iterator[Fault]:
    """Why dispatch can't take messages from this, the only trigger."""
    dead_letter = dispatch.dead_letter_of(settings, settings.queue)
    if not settings.DISPATCHES:
        yield Fault(
            (*_TRIGGER, "type"), f"dispatch can't take messages from a trigger of type {trigger.type}"
        )
    for path, message in settings.dispatch_faults(trigger.keys):
        yield Fault((*_TRIGGER, "metadata", *path), message)
    if dispatch.breaks_order(settings, settings.queue):
        yield Fault(("spec", "dispatch", "orderBy"), ORDER_NEEDED)
    try:
        settings.check_dead_letter(dead_letter)
    except ValueError as error:
        yield Fault(_DEAD_LETTER, str(error))
    if dead_letter == settings.queue:
        yield Fault(_DEAD_LETTER, "must not be the trigger's own queue, or a failure would loop")
