"""JSON Schemas of everything that travels on a topic."""

from typing import Any, get_args

from pydantic import Field

from pipeline.codec.envelope import TYPE_PREFIX
from pipeline.codec.reports import REPORT_DATA
from pipeline.decisions import Mode
from pipeline.specs.base import Spec


class _AboutScaledJob(Spec):
    namespace: str
    scaled_job: str
    group: str = Field("jobtide.dev", description="keda.sh, where the ScaledJob is KEDA's own object.")
    reason: str = Field(description="A CamelCase code.")
    message: str = Field(description="A sentence for people.")


class JobsHeld(_AboutScaledJob):
    """Work waits, and no more Jobs can be created for it. Sent when the reason changes."""

    inputs: dict[str, Any] = Field(description="The numbers behind it.")


class JobsCreate(JobsHeld):
    """These Jobs are being created."""

    jobs: list[str] = Field(min_length=1)


class JobsDelete(JobsCreate):
    """These Jobs are being deleted."""


class JobsDeadline(JobsCreate):
    """These Jobs have their work, and their `activeDeadlineSeconds` is being set by `workDeadline`."""


class MessageRejected(JobsHeld):
    """A message that was taken for dispatch can't have a Job, and goes to the dead letters."""


class CommandFailed(_AboutScaledJob):
    """The API server has refused a part of what was announced."""

    decision: str = Field(description="The id of the announcement.")
    jobs: list[str]


DECISION_DATA: dict[str, type[Spec]] = {
    "jobs.create": JobsCreate,
    "jobs.delete": JobsDelete,
    "jobs.deadline": JobsDeadline,
    "jobs.held": JobsHeld,
    "message.rejected": MessageRejected,
    "command.failed": CommandFailed,
}

_TEXT = {"type": "string", "minLength": 1}
_OF_DECISIONS = {
    "sequence": {"type": "integer", "minimum": 1, "description": "Counts up by one within a source."},
    "mode": {"enum": list(get_args(Mode))},
}


def schemas() -> dict[str, dict[str, Any]]:
    """By type, each for the whole event. Later releases may add properties."""
    return {type: _schema(type, model) for type, model in (REPORT_DATA | DECISION_DATA).items()}


def _schema(type: str, model: type[Spec]) -> dict[str, Any]:
    data = model.model_json_schema()
    properties = {
        "specversion": {"const": "1.0"},
        "id": _TEXT,
        "source": _TEXT,
        "type": {"const": TYPE_PREFIX + type},
        "time": {"type": "string", "format": "date-time"},
        "subject": _TEXT,
        **(_OF_DECISIONS if type in DECISION_DATA else {}),
        "data": data,
    }
    optional = () if type in DECISION_DATA else ("time", "subject")
    definitions = {"$defs": data.pop("$defs")} if "$defs" in data else {}
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": TYPE_PREFIX + type,
        "description": data.pop("description"),
        "type": "object",
        "properties": properties,
        "required": [name for name in properties if name not in optional],
        **definitions,
    }
