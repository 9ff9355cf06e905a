"""The requests of dispatch: giving a Job its payload, and letting go of both.

The Job and its Secret each carry a finalizer. The Job's alone would not do: a foreground deletion, which is
what a TTL makes, removes the Secret first. A message that succeeds costs four requests.
"""

import asyncio
import math
import secrets
import time
from collections.abc import Awaitable, Callable
from dataclasses import replace
from http import HTTPStatus
from itertools import count

import orjson
from pydantic import TypeAdapter

from jobtide.connectors.kubernetes.client import JSON_PATCH, MERGE_PATCH, KubernetesClient
from jobtide.connectors.kubernetes.decode import decode_job, read_mark
from jobtide.connectors.kubernetes.dispatched import (
    SECRET_TYPE,
    Stored,
    dispatched_job,
    labels_for,
    mark,
    payload_secret,
    stored_in,
)
from jobtide.connectors.kubernetes.errors import DONE, ApiError, Outcome, ignoring
from jobtide.connectors.kubernetes.manifests import Catalog, label_value
from jobtide.connectors.kubernetes.resources import (
    JOBS,
    MESSAGE_ANNOTATION,
    PAYLOAD_ANNOTATION,
    PAYLOAD_FINALIZER,
    PODS,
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
    ForwardPayload,
    ParkMessage,
    ReleaseJob,
    TakeMessages,
    parked_secret,
)
from jobtide.pipeline.events.queues import ParkedMessage
from jobtide.pipeline.records.workload import Assignment

GONE = Outcome("refused", "Gone", "the ScaledJob was deleted, or no longer dispatches")
_LEAVING = Outcome("refused", "Leaving", "the Job is on its way out")
_DUPLICATE = Outcome("done", "Duplicate")
_PROBE = "jobtide-dry-run"  # always the same, or each refusal would change the status
_PROMPT_S = 2.0  # no other process has taken over and given up on a Job that is younger
_PARKED = TypeAdapter(ParkedMessage)
_IDLE = mark(Assignment(warm=True))

Filling = DispatchMessage | ForwardPayload
# Gets the payload and, for a parked one, False.
DeadLetter = Callable[[Stored, bool], Awaitable[None]]


class Payloads:
    """Each method leaves an `ApiError` of no special meaning to its caller, and may be repeated."""

    def __init__(self, client: KubernetesClient, catalog: Catalog) -> None:
        self._client, self._catalog = client, catalog

    async def probe(self, command: TakeMessages) -> Outcome:
        """Whether a Job and its Secret would be accepted now."""
        empty, secret_name = Stored(Message(b"", b""), b""), f"{_PROBE}-payload"
        job = self._new_job(command.scaled_job, _PROBE, secret_name, Assignment(_PROBE), empty)
        if isinstance(job, Outcome):
            return job
        label = job["metadata"]["labels"][SCALED_JOB_LABEL]
        secret = payload_secret(secret_name, label, _PROBE, command.scaled_job, empty, 1)
        of_job, of_secret = await asyncio.gather(
            self._post(f"{JOBS.path(command.namespace)}?dryRun=All", job),
            self._post(f"{SECRETS.path(command.namespace)}?dryRun=All", secret),
        )
        if isinstance(of_job, Outcome):
            return of_job
        return _payload_refused(of_secret) if isinstance(of_secret, Outcome) else DONE

    async def fill(self, command: Filling, stored: Stored) -> Outcome:
        """After `done`, and only then, the message's last place may let go of it."""
        target, began = command.job, time.monotonic()
        path = JOBS.path(command.namespace, target.name)
        job = await (self._create if target.create else self._hand_over)(command, stored)
        if isinstance(job, Outcome):
            # Admission runs before the name is checked, so any refusal may hide a Job that is there.
            refusal, found, began = job, await self._find(path), -math.inf
            if found is None:
                return (
                    Outcome("unknown", "Changed", refusal.message)
                    if refusal.reason == "NameTaken"
                    else refusal
                )
            outcome = await self._judge_namesake(command, found, refusal)
            if outcome == _DUPLICATE and target.pod:
                await self._tell_pod(command, is_news=False)
            if outcome:
                return outcome
            job = found

        metadata = job["metadata"]
        label, uid = metadata["labels"][SCALED_JOB_LABEL], metadata["uid"]
        secret = payload_secret(_secret_name(job), label, target.name, uid, stored, target.message.attempt)
        written = await self._post(SECRETS.path(command.namespace), secret)
        if isinstance(written, Outcome) and not await self._secret_of(job):
            return _payload_refused(written)
        # `release` deletes the Job and then looks for the Secret; this is the mirror image. So even if it
        # runs meanwhile, in another process, one of the two sees what the other did.
        if time.monotonic() > began + _PROMPT_S:
            now = await self._find(path, uid)
            if now is None or "deletionTimestamp" in now["metadata"]:
                await self._let_go(SECRETS.path(command.namespace, _secret_name(job)))
                return _LEAVING
        return await self._tell_pod(command, is_news=True) if target.pod else DONE

    async def _create(self, command: Filling, stored: Stored) -> Object | Outcome:
        name = command.job.name
        # A Job's name comes back with its message, perhaps before the last Job's Secret has been collected.
        secret = f"{name}-{secrets.token_hex(3)}"
        job = self._new_job(command.scaled_job, name, secret, command.job.message, stored)
        return job if isinstance(job, Outcome) else await self._post(JOBS.path(command.namespace), job)

    async def _hand_over(self, command: Filling, stored: Stored) -> Object | Outcome:
        """Give a warm Job its message, provided that it has none."""
        blueprint, target = self._catalog.get(command.scaled_job), command.job
        path = JOBS.path(command.namespace, target.name)
        job = await self._find(path) if target.message.warm else None
        record = job and decode_job(job)
        if (
            not job
            or not record
            or record.message != Assignment(warm=True)
            or record.ended
            or record.deleting
        ):
            return _LEAVING
        if blueprint is None or blueprint.spec.dispatch is None:
            return GONE
        metadata, finalizers = job["metadata"], job["metadata"].get("finalizers")
        labels = metadata["labels"] | labels_for(blueprint.spec.dispatch.headers, stored)
        annotation = f"/metadata/annotations/{MESSAGE_ANNOTATION.replace('/', '~1')}"
        operations = [
            {"op": "test", "path": "/metadata/uid", "value": record.uid},
            {"op": "test", "path": annotation, "value": _IDLE},
            {"op": "test", "path": "/metadata/finalizers", "value": finalizers},
            {"op": "add", "path": annotation, "value": mark(target.message)},
            {"op": "add", "path": "/metadata/finalizers", "value": [*(finalizers or ()), PAYLOAD_FINALIZER]},
            {"op": "add", "path": "/metadata/labels", "value": labels},
        ]
        with ignoring(HTTPStatus.NOT_FOUND, HTTPStatus.UNPROCESSABLE_ENTITY):
            await self._client.write("PATCH", path, operations, JSON_PATCH)
            return job
        return _LEAVING

    async def _tell_pod(self, command: Filling, *, is_news: bool) -> Outcome:
        """Any change of a pod makes its kubelet look at its volumes, which otherwise takes a minute.

        So a pod that has ended before this can't have read a payload that has only just been written.
        """
        target = command.job
        patch = {"metadata": {"annotations": {MESSAGE_ANNOTATION: target.message.key}}}
        try:
            reply = await self._client.write(
                "PATCH", PODS.path(command.namespace, target.pod), patch, MERGE_PATCH
            )
            phase = orjson.loads(reply.body).get("status", {}).get("phase")
        except ApiError as error:
            if not error.is_refusal:
                raise
            if error.status != HTTPStatus.NOT_FOUND:
                return Outcome(
                    "done", "PodNotTold", f"a warm pod gets its payload up to 90 s late: {error.message}"
                )
            phase = "Failed"
        void_if = {"Succeeded": "Complete", "Failed": "Failed"}.get(phase)
        if void_if is None or not is_news:
            return DONE
        await self._mark(JOBS.path(command.namespace, target.name), replace(target.message, void_if=void_if))
        return Outcome("done", void_if)

    async def _mark(self, job_path: str, message: Assignment) -> None:
        patch = {"metadata": {"annotations": {MESSAGE_ANNOTATION: mark(message)}}}
        await self._client.write("PATCH", job_path, patch, MERGE_PATCH)

    async def _judge_namesake(self, command: Filling, job: Object, refusal: Outcome) -> Outcome | None:
        """None if it still needs the payload."""
        record, target = decode_job(job), command.job
        if record is None or record.scaled_job != command.scaled_job or not record.dispatched_by:
            return Outcome("refused", "NameTaken", f"a Job named {target.name} exists, and is someone else's")
        if record.message and record.message.key != target.message.key:
            return _LEAVING if record.message.key else refusal
        if _is_held(await self._secret_of(job)) or (record.ended == "Complete" and not target.message.warm):
            return _DUPLICATE
        return _LEAVING if record.ended or record.deleting or not record.holds_payload else None

    async def forward(
        self, command: ForwardPayload, complete: Callable[[Stored], Awaitable[Stored]]
    ) -> Outcome:
        path = SECRETS.path(command.namespace, command.secret)
        source = await self._payload(path)
        if source and _is_held(source):
            outcome = await self.fill(command, await complete(stored_in(source)))
            if outcome.result == "done":
                await self._let_go(path)
            return outcome
        job = await self._find(JOBS.path(command.namespace, command.job.name))
        if job and await self._judge_namesake(command, job, _LEAVING) == _DUPLICATE:
            return _DUPLICATE
        return Outcome("refused", "PayloadMissing", f"the Secret {command.secret} no longer holds a payload")

    async def park(self, command: ParkMessage, stored: Stored) -> Outcome:
        blueprint, owner = self._catalog.get(command.scaled_job), command.owner
        if blueprint is None:
            return GONE
        name, label = parked_secret(command.line, command.message.place), label_value(blueprint.record.name)
        secret = payload_secret(name, label, owner.name, owner.uid, stored, 1)
        secret["metadata"]["annotations"] = {MESSAGE_ANNOTATION: mark(command.message)}
        written = await self._post(SECRETS.path(command.namespace), secret)
        if not isinstance(written, Outcome):
            return DONE
        found = await self._payload(SECRETS.path(command.namespace, name))
        if found is None:
            return _payload_refused(written)
        parked = read_mark(found["metadata"], _PARKED)
        is_same = parked and parked.key == command.message.key
        return DONE if is_same else Outcome("refused", "Changed", f"{name} holds another message")

    async def check(self, command: CheckPayload) -> Outcome:
        job = await self._find(JOBS.path(command.namespace, command.job.name), command.job.uid)
        return Outcome("done", "PayloadMissing") if job and not await self._secret_of(job) else DONE

    async def find_parked(self, command: CheckPayload) -> tuple[ParkedMessage, ...]:
        """By their names, so that jobtide needs no right to list Secrets."""
        found = []
        for place in count(command.place + 1):
            secret = await self._payload(SECRETS.path(command.namespace, parked_secret(command.line, place)))
            if secret is None:
                break
            if _is_held(secret) and (parked := read_mark(secret["metadata"], _PARKED)):
                found.append(replace(parked, place=place))
        return tuple(found)

    async def release(self, command: ReleaseJob, dead_letter: DeadLetter) -> Outcome:
        path = JOBS.path(command.namespace, command.job.name)
        outcome = DONE
        if command.parting == "Complete":
            await self._let_go(SECRETS.path(command.namespace, command.secret))
        elif job := await self._find(path, command.job.uid):
            outcome = await self._settle(command, job, dead_letter)
        if outcome.result != "done" or command.keeps_job:
            return outcome
        paths = [SECRETS.path(command.namespace, name) for name in command.abandoned]
        for each in paths:
            if (secret := await self._payload(each)) and _is_held(secret):
                await dead_letter(stored_in(secret), False)
        for each in reversed(paths):  # so that a crash leaves no gap before one that is held
            await self._let_go(each)
        await self._let_go(path, command.job.uid)
        return outcome

    async def _settle(self, command: ReleaseJob, job: Object, dead_letter: DeadLetter) -> Outcome:
        record, secret = decode_job(job), await self._secret_of(job)
        if secret and command.parting == "PayloadMissing":
            return Outcome("refused", "Changed", "its payload has been written after all")
        # A second deletion would change the first one's propagation policy.
        if secret is None and record and not (record.ended or record.deleting):
            await delete_job(
                self._client, DeleteJob(command.id, command.scaled_job, command.namespace, command.job)
            )
            secret = await self._secret_of(job)
        has_succeeded = record is not None and record.ended == "Complete"
        if has_succeeded and record and record.message and command.parting == "Failed":
            # It never read its message, which must not pass for a duplicate when it comes again.
            has_succeeded, void = False, replace(record.message, void_if="Complete")
            await self._mark(JOBS.path(command.namespace, command.job.name), void)
        # Its finalizer comes off after the dead letter, so one without it has been sent.
        if secret is None or not _is_held(secret):
            return DONE
        if not has_succeeded:
            await dead_letter(stored_in(secret), True)
        await self._let_go(SECRETS.path(command.namespace, _secret_name(job)))
        return DONE if has_succeeded else Outcome("done", "DeadLettered")

    def _new_job(
        self, scaled_job: str, name: str, secret: str, message: Assignment, stored: Stored
    ) -> Object | Outcome:
        blueprint = self._catalog.get(scaled_job)
        if blueprint is None or blueprint.spec.dispatch is None:
            return GONE
        if blueprint.record.paused:
            return Outcome("refused", "Paused", "the ScaledJob is paused")
        try:
            job = orjson.loads(self._catalog.job_manifest(scaled_job).named(name))
            return dispatched_job(job, scaled_job, blueprint.spec.dispatch, secret, message, stored)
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
        with ignoring(HTTPStatus.NOT_FOUND):
            found = await self._client.get(path)
            return found if uid in (None, found["metadata"]["uid"]) else None
        return None

    async def _payload(self, path: str) -> Object | None:
        """Only a Secret that was made as one: whoever edits a Job can name any."""
        secret = await self._find(path)
        return secret if secret and secret.get("type") == SECRET_TYPE else None

    async def _secret_of(self, job: Object) -> Object | None:
        return await self._payload(SECRETS.path(job["metadata"]["namespace"], _secret_name(job)))

    async def _let_go(self, path: str, job_uid: str = "") -> None:
        """Of a Job, or of a payload's Secret. Ours is nearly always the first finalizer, so that is tried."""
        field, value = ("/metadata/uid", job_uid) if job_uid else ("/type", SECRET_TYPE)

        async def remove(index: int) -> None:
            ours = f"/metadata/finalizers/{index}"
            tests = [
                {"op": "test", "path": field, "value": value},
                {"op": "test", "path": ours, "value": PAYLOAD_FINALIZER},
            ]
            with ignoring(HTTPStatus.NOT_FOUND):
                await self._client.write("PATCH", path, [*tests, {"op": "remove", "path": ours}], JSON_PATCH)

        with ignoring(HTTPStatus.UNPROCESSABLE_ENTITY):
            await remove(0)
            return
        found = await (self._find(path, job_uid) if job_uid else self._payload(path))
        if found and _is_held(found):
            await remove(found["metadata"]["finalizers"].index(PAYLOAD_FINALIZER))


def _is_held(manifest: Object | None) -> bool:
    return manifest is not None and PAYLOAD_FINALIZER in manifest["metadata"].get("finalizers", ())


def _payload_refused(outcome: Outcome) -> Outcome:
    return Outcome(outcome.result, "PayloadRefused", outcome.message)


def _secret_name(job: Object) -> str:
    name: str = job["metadata"]["annotations"].get(PAYLOAD_ANNOTATION) or job["metadata"]["name"]
    return name
