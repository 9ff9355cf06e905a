"""A dispatched Job, and the Secret that holds its payload.

Both carry a finalizer. The Job's alone would not do: a foreground deletion, which is what a TTL makes,
removes the Secret first.
"""

import asyncio
import secrets
from base64 import b64decode, b64encode
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from http import HTTPStatus

import orjson

from jobtide.connectors.kubernetes.catalog import Catalog
from jobtide.connectors.kubernetes.client import JSON_PATCH, KubernetesClient
from jobtide.connectors.kubernetes.decode import decode_job
from jobtide.connectors.kubernetes.errors import ApiError
from jobtide.connectors.kubernetes.outcomes import DONE, Outcome
from jobtide.connectors.kubernetes.resources import (
    DISPATCHER_ANNOTATION,
    JOBS,
    PAYLOAD_ANNOTATION,
    PAYLOAD_FINALIZER,
    SCALED_JOB_LABEL,
    SECRETS,
    Object,
)
from jobtide.connectors.kubernetes.writes import create_refusal, delete_job
from jobtide.connectors.mailbox import Message
from jobtide.pipeline.commands import (
    CheckPayload,
    DeleteJob,
    DispatchMessage,
    Guard,
    ReleaseJob,
    TakeMessages,
)
from jobtide.pipeline.specs.dispatch import PAYLOAD_BYTES_MAX, PAYLOAD_PATH

_SECRET_BYTES_MAX = 2**20
_DIRECTORY, _, _FILE = PAYLOAD_PATH.rpartition("/")
_PROBE = "jobtide-dry-run"  # always the same, or each refusal would change the status
_VOLUME = "jobtide-payload"
_SECRET_TYPE = "jobtide.dev/payload"
_LEAVING = Outcome("refused", "Leaving", "the message's earlier Job is on its way out")


@dataclass(frozen=True, slots=True)
class Stored:
    """What a Secret holds. Only the body is mounted."""

    message: Message
    route: bytes = field(repr=False)  # where its dead letter goes, should the ScaledJob no longer say

    @property
    def is_too_large(self) -> bool:
        body, envelope = len(self.message.body), len(self.message.envelope)
        return body > PAYLOAD_BYTES_MAX or body + envelope + len(self.route) > _SECRET_BYTES_MAX


class Payloads:
    """Each method leaves an `ApiError` of no special meaning to its caller, and may be repeated."""

    def __init__(self, client: KubernetesClient, catalog: Catalog) -> None:
        self._client, self._catalog = client, catalog

    async def probe(self, command: TakeMessages) -> Outcome:
        """Whether a Job and its Secret would be accepted now."""
        job = self._new_job(command.scaled_job, _PROBE, f"{_PROBE}-payload")
        if isinstance(job, Outcome):
            return job
        secret = _secret(job, command.scaled_job, Stored(Message(b"", b""), b""))
        of_job, of_secret = await asyncio.gather(
            self._post(f"{JOBS.path(command.namespace)}?dryRun=All", job),
            self._post(f"{SECRETS.path(command.namespace)}?dryRun=All", secret),
        )
        if isinstance(of_job, Outcome):
            return of_job
        return _payload_refused(of_secret) if isinstance(of_secret, Outcome) else DONE

    async def fill(self, command: DispatchMessage, stored: Stored) -> Outcome:
        """After `done`, and only then, the message may be acked."""
        namespace = command.namespace
        path = JOBS.path(namespace, command.name)
        # A Job's name comes back with its message, perhaps before the last Job's Secret has been collected.
        secret_name = f"{command.name}-{secrets.token_hex(3)}"
        job = self._new_job(command.scaled_job, command.name, secret_name) if command.create else _LEAVING
        if not isinstance(job, Outcome):
            job = await self._post(JOBS.path(namespace), job)
        if isinstance(job, Outcome):
            # Admission runs before the name is checked, so any refusal may hide a Job that is there.
            refusal, found = job, await self._find(path)
            if found is None:
                return (
                    Outcome("unknown", "Changed", refusal.message)
                    if refusal.reason == "NameTaken"
                    else refusal
                )
            if outcome := await self._judge_namesake(command, found):
                return outcome
            job = found

        secret = await self._post(SECRETS.path(namespace), _secret(job, job["metadata"]["uid"], stored))
        if isinstance(secret, Outcome) and not await self._secret_of(job):
            return _payload_refused(secret)
        # `release` deletes the Job and then looks for the Secret; this is the mirror image. So even if it
        # runs meanwhile, in another process, one of the two sees what the other did.
        now = await self._find(path, job["metadata"]["uid"])
        if now is None or "deletionTimestamp" in now["metadata"]:
            await self._let_go(_secret_path(job), await self._secret_of(job))
            return _LEAVING
        return DONE

    async def _judge_namesake(self, command: DispatchMessage, job: Object) -> Outcome | None:
        """None if it still needs the payload."""
        record = decode_job(job)
        if record is None or record.scaled_job != command.scaled_job or not record.dispatched_by:
            return Outcome(
                "refused", "NameTaken", f"a Job named {command.name} exists, and is someone else's"
            )
        if record.ended == "Complete" or _is_held(await self._secret_of(job)):
            return DONE
        return _LEAVING if record.ended or record.deleting or not record.holds_payload else None

    async def check(self, command: CheckPayload) -> Outcome:
        job = await self._find(JOBS.path(command.namespace, command.job.name), command.job.uid)
        return Outcome("done", "PayloadMissing") if job and not await self._secret_of(job) else DONE

    async def release(self, command: ReleaseJob, dead_letter: Callable[[Stored], Awaitable[None]]) -> Outcome:
        path = JOBS.path(command.namespace, command.job.name)
        job = await self._find(path, command.job.uid)
        if job is None:
            return DONE
        record, secret = decode_job(job), await self._secret_of(job)
        if secret and command.parting == "PayloadMissing":
            return Outcome("refused", "Changed", "its payload has been written after all")
        has_succeeded = record is not None and record.ended == "Complete"
        guard = Guard(command.job.name, command.job.uid, "")
        deletion = DeleteJob(command.id, command.scaled_job, command.namespace, guard)
        # A second deletion would change the first one's propagation policy.
        must_delete = not has_succeeded and "deletionTimestamp" not in job["metadata"]
        if must_delete and secret is None:
            await delete_job(self._client, deletion)
            must_delete, secret = False, await self._secret_of(job)
        # Its finalizer comes off after the dead letter, so one without it has been sent.
        if secret and _is_held(secret) and not has_succeeded:
            await dead_letter(_stored(secret))
        await self._let_go(_secret_path(job), secret)
        if must_delete:
            await delete_job(self._client, deletion)
        await self._let_go(path, job)
        return DONE

    def _new_job(self, scaled_job: str, name: str, secret_name: str) -> Object | Outcome:
        blueprint = self._catalog.get(scaled_job)
        if blueprint is None or blueprint.spec.dispatch is None:
            return Outcome("refused", "Gone", "the ScaledJob was deleted, or no longer dispatches")
        if blueprint.record.paused:
            return Outcome("refused", "Paused", "the ScaledJob is paused")
        try:
            job = orjson.loads(self._catalog.job_manifest(scaled_job).named(name))
            return _with_payload(job, scaled_job, secret_name)
        except (orjson.JSONEncodeError, TypeError, AttributeError):
            return Outcome(
                "refused", "InvalidTemplate", "spec.jobTargetRef: the payload can't be mounted in it"
            )

    async def _post(self, path: str, manifest: Object) -> Object | Outcome:
        try:
            created: Object = orjson.loads((await self._client.write("POST", path, manifest)).body)
        except ApiError as error:
            if not error.is_refusal:
                raise
            return create_refusal(error)
        return created

    async def _find(self, path: str, uid: str | None = None) -> Object | None:
        try:
            found = await self._client.get(path)
        except ApiError as error:
            if error.status == HTTPStatus.NOT_FOUND:
                return None
            raise
        return found if uid in (None, found["metadata"]["uid"]) else None

    async def _secret_of(self, job: Object) -> Object | None:
        """Only one that was made as a payload: whoever edits the Job can name any Secret."""
        secret = await self._find(_secret_path(job))
        return secret if secret and secret.get("type") == _SECRET_TYPE else None

    async def _let_go(self, path: str, manifest: Object | None) -> None:
        if manifest is None or not _is_held(manifest):
            return
        ours = f"/metadata/finalizers/{manifest['metadata']['finalizers'].index(PAYLOAD_FINALIZER)}"
        operations = [
            {"op": "test", "path": "/metadata/uid", "value": manifest["metadata"]["uid"]},
            {"op": "test", "path": ours, "value": PAYLOAD_FINALIZER},
            {"op": "remove", "path": ours},
        ]
        try:
            await self._client.write("PATCH", path, operations, JSON_PATCH)
        except ApiError as error:
            if error.status != HTTPStatus.NOT_FOUND:
                raise


def _is_held(manifest: Object | None) -> bool:
    return manifest is not None and PAYLOAD_FINALIZER in manifest["metadata"].get("finalizers", ())


def _payload_refused(outcome: Outcome) -> Outcome:
    return Outcome(outcome.result, "PayloadRefused", outcome.message)


def _secret_path(job: Object) -> str:
    metadata = job["metadata"]
    return SECRETS.path(
        metadata["namespace"], metadata["annotations"].get(PAYLOAD_ANNOTATION) or metadata["name"]
    )


def _with_payload(job: Object, scaled_job: str, secret_name: str) -> Object:
    metadata, pod = job["metadata"], job["spec"]["template"]["spec"]
    metadata["annotations"] |= {PAYLOAD_ANNOTATION: secret_name, DISPATCHER_ANNOTATION: scaled_job}
    metadata["finalizers"] = [PAYLOAD_FINALIZER]
    volume = {
        "name": _VOLUME,
        "secret": {"secretName": secret_name, "items": [{"key": _FILE, "path": _FILE}]},
    }
    pod["volumes"] = [*(pod.get("volumes") or ()), volume]
    mount = {"name": _VOLUME, "mountPath": _DIRECTORY, "readOnly": True}
    for container in (*pod["containers"], *(pod.get("initContainers") or ())):
        container["volumeMounts"] = [*(container.get("volumeMounts") or ()), mount]
    return job


def _secret(job: Object, job_uid: str, stored: Stored) -> Object:
    metadata = job["metadata"]
    entries = {_FILE: stored.message.body, "envelope": stored.message.envelope, "route": stored.route}
    owner = {"apiVersion": JOBS.api_version, "kind": JOBS.kind, "name": metadata["name"], "uid": job_uid}
    return {
        "metadata": {
            "name": metadata["annotations"][PAYLOAD_ANNOTATION],
            "labels": {SCALED_JOB_LABEL: metadata["labels"][SCALED_JOB_LABEL]},
            "finalizers": [PAYLOAD_FINALIZER],
            "ownerReferences": [owner | {"controller": True}],
        },
        "type": _SECRET_TYPE,
        "immutable": True,
        "data": {key: b64encode(value).decode() for key, value in entries.items()},
    }


def _stored(secret: Object) -> Stored:
    body, envelope, route = (
        b64decode(secret.get("data", {}).get(key) or "") for key in (_FILE, "envelope", "route")
    )
    return Stored(Message(body, envelope), route)
