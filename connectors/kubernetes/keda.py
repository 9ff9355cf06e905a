"""KEDA's own ScaledJobs: reading them, and writing the little that their status can hold."""

from contextlib import suppress
from dataclasses import replace
from http import HTTPStatus

import orjson

from jobtide.connectors.kubernetes.client import MERGE_PATCH, KubernetesClient
from jobtide.connectors.kubernetes.errors import ApiError
from jobtide.connectors.kubernetes.outcomes import DONE, Outcome
from jobtide.connectors.kubernetes.resources import KEDA_SCALED_JOBS, TAKEOVER_ANNOTATION, Object
from jobtide.connectors.trigger_types import read_scaled_job
from jobtide.pipeline.commands import WriteStatus
from jobtide.pipeline.records.scaled_job import KedaRole, ScaledJobRecord
from jobtide.pipeline.specs.reading import KEDA_PAUSE_ANNOTATION, Blueprint, pauses

# KEDA's CRD drops status fields that it doesn't know, but keeps conditions of any type.
_LEDGER, _STATUS = "JobtideLedger", "JobtideStatus"  # the ledger, and the rest of our status, as JSON
_OURS = ("Ready", "Active")  # Paused stays as KEDA left it, since KEDA reads it back


def read_kedas(manifest: Object, mode: KedaRole) -> tuple[ScaledJobRecord, Blueprint | None]:
    """An object that isn't taken over is shadowed."""
    record, blueprint = read_scaled_job(as_ours(manifest))
    record = replace(record, keda=mode if is_handed_over(manifest) else "shadow")
    return record, blueprint and replace(blueprint, record=record)


def is_handed_over(manifest: Object) -> bool:
    annotations = manifest["metadata"].get("annotations") or {}
    return annotations.get(TAKEOVER_ANNOTATION) == "true" and pauses(annotations, KEDA_PAUSE_ANNOTATION)


def as_ours(manifest: Object) -> Object:
    """With the status that it would have if it were jobtide's own object."""
    annotations = dict(manifest["metadata"].get("annotations") or {})
    if is_handed_over(manifest):
        del annotations[KEDA_PAUSE_ANNOTATION]  # it is meant for KEDA
    # Should the CRD let it through, it would make a shadow take messages.
    spec = {key: value for key, value in (manifest.get("spec") or {}).items() if key != "dispatch"}
    metadata = manifest["metadata"] | {"annotations": annotations}
    status = _saved(manifest, _STATUS) | {"ledger": _saved(manifest, _LEDGER)}
    return manifest | {"metadata": metadata, "spec": spec, "status": status}


def _conditions(manifest: Object) -> dict[str, Object]:
    return {each.get("type"): each for each in (manifest.get("status") or {}).get("conditions") or ()}


def _saved(manifest: Object, type: str) -> Object:
    with suppress(KeyError, orjson.JSONDecodeError):
        if isinstance(saved := orjson.loads(_conditions(manifest)[type]["message"]), dict):
            return saved
    return {}


def _saving(type: str, value: Object) -> Object:
    return {
        type: {"type": type, "status": "True", "reason": "Saved", "message": orjson.dumps(value).decode()}
    }


async def write_keda_status(client: KubernetesClient, command: WriteStatus) -> Outcome:
    path = KEDA_SCALED_JOBS.path(command.namespace, command.name)
    ours = {
        each["type"]: {key: each[key] for key in ("type", "status", "reason", "message") if each[key]}
        for each in command.status["conditions"]
        if each["type"] in _OURS
    }
    rest = dict(command.status)
    ours |= _saving(_LEDGER, rest.pop("ledger"))
    try:
        manifest = await client.get(path)
        metadata, before = manifest["metadata"], _conditions(manifest)
        ours |= _saving(_STATUS, _saved(manifest, _STATUS) | rest)
        if metadata["uid"] == command.scaled_job and before | ours != before:
            unchanged = {"resourceVersion": metadata["resourceVersion"]}
            patch = {"metadata": unchanged, "status": {"conditions": list((before | ours).values())}}
            await client.write("PATCH", f"{path}/status", patch, MERGE_PATCH)
    except ApiError as error:
        if error.status != HTTPStatus.NOT_FOUND:
            raise
    return DONE
