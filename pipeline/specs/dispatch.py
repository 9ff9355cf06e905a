"""The `dispatch` field, and what it can't be combined with."""

from collections.abc import Iterator

from pydantic import Field

from jobtide.pipeline.specs.base import Spec
from jobtide.pipeline.specs.faults import Fault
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
    if not settings.DISPATCHES:
        yield Fault(
            (*_TRIGGER, "type"), f"dispatch can't take messages from a trigger of type {trigger.type}"
        )
    for path, message in settings.dispatch_faults(trigger.keys):
        yield Fault((*_TRIGGER, "metadata", *path), message)
    try:
        settings.check_dead_letter(dead_letter)
    except ValueError as error:
        yield Fault(_DEAD_LETTER, str(error))
    if dead_letter == settings.queue:
        yield Fault(_DEAD_LETTER, "must not be the trigger's own queue, or a failure would loop")
