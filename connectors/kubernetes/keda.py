"""KEDA's own ScaledJobs and their Jobs: reading them, and writing the little that a status can hold."""

from contextlib import suppress
from dataclasses import dataclass, replace
from http import HTTPStatus

import orjson

from jobtide.connectors.kubernetes.client import MERGE_PATCH, KubernetesClient
from jobtide.connectors.kubernetes.decode import owner_by_name
from jobtide.connectors.kubernetes.errors import DONE, Outcome, ignoring
from jobtide.connectors.kubernetes.resources import KEDA_SCALED_JOBS, TAKEOVER_ANNOTATION, Object
from jobtide.connectors.trigger_types import read_scaled_job
from jobtide.pipeline.commands import WriteStatus
from jobtide.pipeline.events import Emit, Event
from jobtide.pipeline.events.cluster import JobChanged, JobDeleted, ScaledJobChanged, ScaledJobDeleted
from jobtide.pipeline.records.scaled_job import KedaRole, ScaledJobRecord
from jobtide.pipeline.records.workload import JobRecord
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
    with ignoring(HTTPStatus.NOT_FOUND):
        manifest = await client.get(path)
        metadata, before = manifest["metadata"], _conditions(manifest)
        ours |= _saving(_STATUS, _saved(manifest, _STATUS) | rest)
        if metadata["uid"] == command.scaled_job and before | ours != before:
            unchanged = {"resourceVersion": metadata["resourceVersion"]}
            patch = {"metadata": unchanged, "status": {"conditions": list((before | ours).values())}}
            await client.write("PATCH", f"{path}/status", patch, MERGE_PATCH)
    return DONE


@dataclass(slots=True)
class _Job:
    seen: JobRecord
    scaled_job: str = ""  # a UID; until it has one, the Job is held back
    template: str = ""

    @property
    def record(self) -> JobRecord:
        return replace(self.seen, scaled_job=self.scaled_job, template=self.template)


class KedaJobs:
    """Stands between the watches and the engine, and passes KEDA's Jobs on as if jobtide had made them.

    They don't say which template they are from. So each is put down to the one that its ScaledJob has when
    jobtide first sees the Job, or takes the ScaledJob over: only a later edit can roll it out.
    """

    def __init__(self, emit: Emit) -> None:
        self._emit = emit
        # Both by what a Job calls its owner: a UID, or `owner_by_name`.
        self._owners: dict[str, ScaledJobRecord] = {}
        self._jobs: dict[str, dict[str, _Job]] = {}  # and then by UID

    def emit(self, event: Event) -> None:
        match event:
            case JobChanged() | JobDeleted():
                self._pass_on(event)
                return
            case ScaledJobChanged():
                self._adopt_jobs(event)
            case ScaledJobDeleted():
                owner = self._owners.pop(event.uid)
                self._owners.pop(owner_by_name(owner.namespace, owner.name), None)
        self._emit(event)

    def _pass_on(self, event: JobChanged | JobDeleted) -> None:
        seen = event.record
        jobs = self._jobs.setdefault(seen.scaled_job, {})
        job = jobs.setdefault(seen.uid, _Job(seen))
        job.seen = seen
        if isinstance(event, JobDeleted):
            del jobs[seen.uid]
            if not jobs:
                del self._jobs[seen.scaled_job]
        elif not job.scaled_job and (owner := self._owners.get(seen.scaled_job)):
            job.scaled_job, job.template = owner.uid, owner.rules.template
        if job.scaled_job:
            self._emit(type(event)(event.time, job.record))

    def _adopt_jobs(self, event: ScaledJobChanged) -> None:
        owner = event.record
        anew = owner.uid not in self._owners
        for key in (owner.uid, owner_by_name(owner.namespace, owner.name)):
            self._owners[key] = owner
            for job in self._jobs.get(key, {}).values():
                if job.scaled_job in ("", owner.uid) and (anew or not job.template):
                    job.scaled_job, job.template = owner.uid, owner.rules.template
                    self._emit(JobChanged(event.time, job.record))
