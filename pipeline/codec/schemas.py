"""JSON Schemas of everything that travels on a topic."""

import re
from typing import Any, get_args

from pydantic import BaseModel, Field, RootModel, create_model

from jobtide.pipeline.codec.envelope import TYPE_PREFIX
from jobtide.pipeline.codec.reports import REPORT_DATA
from jobtide.pipeline.decisions import Mode
from jobtide.pipeline.specs.base import Spec


class _Reasoned(Spec):
    reason: str = Field(description="A CamelCase code.")
    message: str = Field(description="A sentence for people.")


class _AboutScaledJob(_Reasoned):
    namespace: str
    scaled_job: str
    group: str = Field("jobtide.dev", description="keda.sh, where the ScaledJob is KEDA's own object.")


class _AboutNode(_Reasoned):
    node: str
    policy: str


class _Counted(_AboutScaledJob):
    inputs: dict[str, Any] = Field(description="The numbers behind it.")


class _MaybeJobs(_Counted):
    jobs: list[str]


class _Jobs(_Counted):
    jobs: list[str] = Field(min_length=1)


class _Pods(_AboutNode):
    pods: list[str] = Field(description="As namespace/name: those to be evicted, or waited for.")


class JobCommandFailed(_AboutScaledJob):
    decision: str = Field(description="The id of the announcement.")
    jobs: list[str]


class NodeCommandFailed(_AboutNode):
    decision: str = Field(description="The id of the announcement.")


class CommandFailed(RootModel[JobCommandFailed | NodeCommandFailed]):
    """The API server has refused a part of what was announced."""


_DECISIONS: dict[str, tuple[type[Spec], str]] = {
    "jobs.create": (_Jobs, "These Jobs are being created."),
    "jobs.delete": (_Jobs, "These Jobs are being deleted."),
    "jobs.deadline": (
        _Jobs,
        "These Jobs have their work, and their `activeDeadlineSeconds` is being set by `workDeadline`.",
    ),
    "jobs.held": (
        _Counted,
        "Work waits, and no more Jobs can be created for it. Sent when the reason changes.",
    ),
    "message.rejected": (
        _Counted,
        "A message that was taken for dispatch can't have a Job, and goes to the dead letters.",
    ),
    "message.duplicate": (
        _MaybeJobs,
        "A message has come again. It has or had its Job, and is acked without another.",
    ),
    "message.retry": (_Jobs, "This Job has ended without doing its work, and its message will get another."),
    "message.dead-letter": (_Jobs, "The broker has confirmed this Job's message as a dead letter."),
    "message.handover": (_Jobs, "These warm Jobs are each being given a message."),
    "node.cordon": (_Pods, "The node is being closed to new pods, to be given back."),
    "node.drain": (_Pods, "These pods are being evicted from the node."),
    "node.reopen": (_Pods, "The drain is off, and jobtide's marks are being taken off the node."),
    "node.remove": (
        _Pods,
        "The node is empty and is being given back. The reason says how: HandOff, DeleteNode or ClusterAPI.",
    ),
}
DECISION_DATA: dict[str, type[BaseModel]] = {
    type: create_model(re.sub(r"\W", "", type.title()), __base__=base, __doc__=words)
    for type, (base, words) in _DECISIONS.items()
} | {"command.failed": CommandFailed}

_TEXT = {"type": "string", "minLength": 1}
_OF_DECISIONS = {
    "sequence": {"type": "integer", "minimum": 1, "description": "Counts up by one within a source."},
    "mode": {"enum": list(get_args(Mode))},
}


def schemas() -> dict[str, dict[str, Any]]:
    """By type, each for the whole event. Later releases may add properties."""
    return {type: _schema(type, model) for type, model in (REPORT_DATA | DECISION_DATA).items()}


def _schema(type: str, model: type[BaseModel]) -> dict[str, Any]:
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
