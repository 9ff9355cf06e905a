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
_LEDGER = "JobtideLedger"
_OURS = ("Ready", "Active")  # Paused stays as KEDA left it, since KEDA reads it back


def read_kedas(manifest: Object, mode: KedaRole) -> tuple[ScaledJobRecord, Blueprint | None]:
    """An object that isn't taken over is shadowed."""
    annotations = dict(manifest["metadata"].get("annotations") or {})
    handed_over = annotations.get(TAKEOVER_ANNOTATION) == "true" and pauses(
        annotations, KEDA_PAUSE_ANNOTATION
    )
    if handed_over:
        del annotations[KEDA_PAUSE_ANNOTATION]  # it is meant for KEDA
    # Should the CRD let it through, it would make a shadow take messages.
    spec = {key: value for key, value in (manifest.get("spec") or {}).items() if key != "dispatch"}
    metadata = manifest["metadata"] | {"annotations": annotations}
    record, blueprint = read_scaled_job(
        manifest | {"metadata": metadata, "spec": spec, "status": {"ledger": _saved_ledger(manifest)}}
    )
    record = replace(record, keda=mode if handed_over else "shadow")
    return record, blueprint and replace(blueprint, record=record)


def _conditions(manifest: Object) -> dict[str, Object]:
    return {each.get("type"): each for each in (manifest.get("status") or {}).get("conditions") or ()}


def _saved_ledger(manifest: Object) -> object:
    with suppress(KeyError, orjson.JSONDecodeError):
        return orjson.loads(_conditions(manifest)[_LEDGER]["message"])
    return {}


async def write_keda_status(client: KubernetesClient, command: WriteStatus) -> Outcome:
    path = KEDA_SCALED_JOBS.path(command.namespace, command.name)
    ours = {
        each["type"]: {key: each[key] for key in ("type", "status", "reason", "message") if each[key]}
        for each in command.status["conditions"]
        if each["type"] in _OURS
    }
    ledger = orjson.dumps(command.status["ledger"]).decode()
    ours[_LEDGER] = {"type": _LEDGER, "status": "True", "reason": "Saved", "message": ledger}
    try:
        manifest = await client.get(path)
        metadata, before = manifest["metadata"], _conditions(manifest)
        if metadata["uid"] == command.scaled_job and before | ours != before:
            unchanged = {"resourceVersion": metadata["resourceVersion"]}
            patch = {"metadata": unchanged, "status": {"conditions": list((before | ours).values())}}
            await client.write("PATCH", f"{path}/status", patch, MERGE_PATCH)
    except ApiError as error:
        if error.status != HTTPStatus.NOT_FOUND:
            raise
    return DONE
