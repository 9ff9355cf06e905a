"""The manifests of a dispatched Job, and of the Secret that holds its message."""

import hashlib
import re
from base64 import b64decode, b64encode
from collections.abc import Sequence
from dataclasses import dataclass, field, fields
from functools import cached_property

import orjson

from jobtide.connectors.kubernetes.resources import (
    DISPATCHER_ANNOTATION,
    JOBS,
    MESSAGE_ANNOTATION,
    PAYLOAD_ANNOTATION,
    PAYLOAD_FINALIZER,
    SCALED_JOB_LABEL,
    Object,
)
from jobtide.connectors.mailbox import Message
from jobtide.pipeline.events.queues import ParkedMessage
from jobtide.pipeline.records.nodes.selectors import LABEL_VALUE
from jobtide.pipeline.records.workload import Assignment
from jobtide.pipeline.specs.dispatch import (
    DETAILS_PATH,
    PAYLOAD_BYTES_MAX,
    PAYLOAD_PATH,
    Dispatch,
    HeaderCopy,
)

SECRET_TYPE = "jobtide.dev/payload"
_SECRET_BYTES_MAX = 2**20 - 64  # the attempt is added to the details
_DIRECTORY, _, _BODY = PAYLOAD_PATH.rpartition("/")
_DETAILS = DETAILS_PATH.rpartition("/")[2]
_VOLUME = "jobtide-payload"
_VARIABLE_LENGTH_MAX = 4096
_POLICY_RULES_MAX = 20
_TRACEPARENT = re.compile(r"[0-9a-f]{2}-[0-9a-f]{32}-[0-9a-f]{16}-[0-9a-f]{2}(-[0-9a-f-]{1,200})?")
_DISRUPTION = "DisruptionTarget"


@dataclass(frozen=True)
class Stored:
    """What a Secret holds. The body and the details are mounted."""

    message: Message
    route: bytes = field(repr=False)  # where its dead letter goes, should the ScaledJob no longer say
    details: bytes = field(default=b"", repr=False)  # message.json

    @property
    def is_too_large(self) -> bool:
        body, rest = len(self.message.body), len(self.message.envelope) + len(self.route) + len(self.details)
        return body > PAYLOAD_BYTES_MAX or body + rest > _SECRET_BYTES_MAX

    @cached_property
    def about(self) -> Object:
        try:
            return dict(orjson.loads(self.details))
        except (ValueError, TypeError):  # a tenant can write the Secret
            return {}

    def header(self, name: str) -> str | None:
        """By its very name, or else in any case."""
        headers = self.about.get("headers")
        if not isinstance(headers, dict):
            return None
        value = headers.get(
            name, next((headers[each] for each in headers if each.lower() == name.lower()), None)
        )
        return value if isinstance(value, str) else None


def mark(message: Assignment | ParkedMessage) -> str:
    said = {
        each.name: value for each in fields(message) if (value := getattr(message, each.name)) != each.default
    }
    return orjson.dumps(said).decode()


def labels_for(copies: Sequence[HeaderCopy], stored: Stored) -> dict[str, str]:
    found = ((each.label, stored.header(each.name)) for each in copies if each.label)
    return {label: _as_label(value) for label, value in found if value is not None}


def _as_label(text: str) -> str:
    """What a label can't hold is replaced, and a hash keeps such values apart."""
    if not text or re.fullmatch(LABEL_VALUE, text):
        return text
    stem = re.sub(r"[^A-Za-z0-9_.]+", "-", text[:200])[:52].strip("-_.")
    return f"{stem}-{hashlib.sha256(text.encode()).hexdigest()[:10]}".lstrip("-")


def _variables(copies: Sequence[HeaderCopy], stored: Stored) -> dict[str, str]:
    found: dict[str, str | None] = {}
    if _TRACEPARENT.fullmatch(parent := stored.header("traceparent") or ""):
        found = {"TRACEPARENT": parent, "TRACESTATE": stored.header("tracestate")}
    found |= {each.env: stored.header(each.name) for each in copies if each.env}
    # The kubelet would expand $(NAME), and no process starts with a NUL in its environment.
    return {
        name: value[:_VARIABLE_LENGTH_MAX].replace("$", "$$").replace("\0", "\\x00")
        for name, value in found.items()
        if value is not None
    }


def dispatched_job(
    job: Object, scaled_job: str, spec: Dispatch, secret: str, message: Assignment, stored: Stored | None
) -> Object:
    """Without `stored` it is warm, and starts without its Secret."""
    metadata, template = job["metadata"], job["spec"]["template"]
    pod = template["spec"]
    marks = {PAYLOAD_ANNOTATION: secret, DISPATCHER_ANNOTATION: scaled_job, MESSAGE_ANNOTATION: mark(message)}
    metadata["annotations"] |= marks
    source: Object = {
        "secretName": secret,
        "items": [{"key": each, "path": each} for each in (_BODY, _DETAILS)],
    }
    variables: dict[str, str] = {}
    if stored:
        metadata["finalizers"], variables = [PAYLOAD_FINALIZER], _variables(spec.headers, stored)
        labels = labels_for(spec.headers, stored)
        metadata["labels"] |= labels
        template["metadata"]["labels"] |= labels
    else:
        source["optional"] = True
    pod["volumes"] = [*(pod.get("volumes") or ()), {"name": _VOLUME, "secret": source}]
    mount = {"name": _VOLUME, "mountPath": _DIRECTORY, "readOnly": True}
    for container in (*pod["containers"], *(pod.get("initContainers") or ())):
        container["volumeMounts"] = [*(container.get("volumeMounts") or ()), mount]
        if variables:  # first, so that the template's own can use them
            own = [each for each in container["env"] if each.get("name") not in variables]
            container["env"] = [*({"name": name, "value": value} for name, value in variables.items()), *own]
    if spec.retry:
        job["spec"].setdefault("backoffLimit", 0)
    _excuse_disruptions(job["spec"])
    return job


def _excuse_disruptions(spec: Object) -> None:
    """The Job then replaces an evicted pod without counting it. Kubernetes allows that only so."""
    is_allowed = spec["template"]["spec"]["restartPolicy"] == "Never"
    if not is_allowed or spec.get("podReplacementPolicy") not in (None, "Failed"):
        return
    rules = (spec.get("podFailurePolicy") or {}).get("rules") or []
    named = (each.get("type") for rule in rules for each in rule.get("onPodConditions") or ())
    if _DISRUPTION not in named and len(rules) < _POLICY_RULES_MAX:
        ours = {"action": "Ignore", "onPodConditions": [{"type": _DISRUPTION, "status": "True"}]}
        spec["podFailurePolicy"] = {"rules": [ours, *rules]}


def payload_secret(name: str, label: str, owner: str, owner_uid: str, stored: Stored, attempt: int) -> Object:
    details = orjson.dumps(stored.about | {"attempt": attempt})
    entries = {
        _BODY: stored.message.body,
        _DETAILS: details,
        "envelope": stored.message.envelope,
        "route": stored.route,
    }
    job = {"apiVersion": JOBS.api_version, "kind": JOBS.kind, "name": owner, "uid": owner_uid}
    return {
        "metadata": {
            "name": name,
            "labels": {SCALED_JOB_LABEL: label},
            "finalizers": [PAYLOAD_FINALIZER],
            "ownerReferences": [job | {"controller": True}],
        },
        "type": SECRET_TYPE,
        "immutable": True,
        "data": {key: b64encode(value).decode() for key, value in entries.items()},
    }


def stored_in(secret: Object) -> Stored:
    body, envelope, route, details = (
        b64decode(secret.get("data", {}).get(key) or "") for key in (_BODY, "envelope", "route", _DETAILS)
    )
    return Stored(Message(body, envelope), route, details)
