"""The `dispatch` field, and what it can't be combined with."""

from collections.abc import Iterator

from pydantic import Field

from jobtide.pipeline.specs.base import Spec
from jobtide.pipeline.specs.faults import Fault
from jobtide.pipeline.specs.kafka import KafkaSettings, check_topic
from jobtide.pipeline.specs.rabbitmq import RabbitSettings
from jobtide.pipeline.specs.trigger import Trigger, TriggerSettings

PAYLOAD_PATH = "/jobtide/payload"
PAYLOAD_BYTES_MAX = 1_000_000  # a Secret holds 1 MiB, and the headers need some of that
DEAD_LETTER_SUFFIX = ".dead-letter"
_TRIGGER = ("spec", "triggers", 0)
_DEAD_LETTER = ("spec", "dispatch", "deadLetter")


class Dispatch(Spec):
    dead_letter: str = Field(
        "",
        max_length=255,
        description="The queue or topic, on the same broker, for the payloads of Jobs that don't succeed."
        f" By default the trigger's own name and {DEAD_LETTER_SUFFIX}.",
    )

    def dead_letter_of(self, queue: str) -> str:
        return self.dead_letter or queue + DEAD_LETTER_SUFFIX


def trigger_conflicts(dispatch: Dispatch, trigger: Trigger, settings: TriggerSettings) -> Iterator[Fault]:
    """Why dispatch can't take messages from this, the only trigger."""
    dead_letter = dispatch.dead_letter_of(settings.queue)
    if isinstance(settings, RabbitSettings):
        keys = trigger.keys
        if keys.get("protocol") == "http" or keys.get("host", "").startswith(("http://", "https://")):
            yield Fault(
                (*_TRIGGER, "metadata", "host"), "dispatch takes messages over AMQP: give an amqp:// host"
            )
        if settings.use_regex:
            yield Fault(
                (*_TRIGGER, "metadata", "useRegex"), "dispatch takes from one queue: name it in queueName"
            )
        if keys.get("mode", "QueueLength") != "QueueLength":
            yield Fault((*_TRIGGER, "metadata", "mode"), "dispatch makes one Job a message: use QueueLength")
        if len(dead_letter.encode()) > 255 or dead_letter.startswith("amq."):
            yield Fault(_DEAD_LETTER, "must name a queue in at most 255 bytes, not starting with amq.")
    elif isinstance(settings, KafkaSettings):
        if not settings.names_topic:
            yield Fault((*_TRIGGER, "metadata", "topic"), "required with dispatch")
        elif settings.topic or dispatch.dead_letter:
            try:
                check_topic(dead_letter)
            except ValueError as error:
                yield Fault(_DEAD_LETTER, str(error))
    else:
        yield Fault(
            (*_TRIGGER, "type"),
            f"dispatch takes messages from a rabbitmq or kafka trigger, not {trigger.type}",
        )
    if dead_letter == settings.queue:
        yield Fault(_DEAD_LETTER, "must not be the trigger's own queue, or a failure would loop")


def as_dispatched(settings: TriggerSettings) -> TriggerSettings:
    """No record is set aside, however long it waits for room: there is no worker that might skip it."""
    if not isinstance(settings, KafkaSettings):
        return settings
    off = dict.fromkeys(("exclude_persistent_lag", "scale_to_zero_on_invalid_offset"), False)
    return settings.model_copy(update=off | {"offset_reset_policy": "earliest"})


def takes_from(trigger: Trigger, created_at: float) -> float:
    """The time of the first record to take, where the group has no commit. 0 means the oldest there is."""
    return 0.0 if trigger.keys.get("offsetResetPolicy") == "earliest" else created_at
