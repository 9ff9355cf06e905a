"""Each command, as requests. An `ApiError` of no special meaning is left to the caller."""

import logging
import secrets
from collections.abc import Iterator
from http import HTTPStatus

import orjson

from jobtide.connectors.kubernetes.client import JSON_PATCH, MERGE_PATCH, KubernetesClient
from jobtide.connectors.kubernetes.decode import decode_job
from jobtide.connectors.kubernetes.dispatched import dispatched_job
from jobtide.connectors.kubernetes.errors import (
    DONE,
    ApiError,
    Outcome,
    ignoring,
    is_over_quota,
    outcome_of,
    shorten,
)
from jobtide.connectors.kubernetes.manifests import Catalog
from jobtide.connectors.kubernetes.resources import (
    DEADLINE_ANNOTATION,
    EVENTS,
    JOBS,
    PODS,
    SCALED_JOBS,
    Object,
)
from jobtide.pipeline.commands import CreateJob, DeleteJob, ExplainJob, Guard, SetDeadline, WriteStatus
from jobtide.pipeline.records.problem import ProblemError
from jobtide.pipeline.records.scaled_job import ScaledJobRecord
from jobtide.pipeline.records.workload import Assignment

_SETUP_FAILURES = ("FailedMount", "FailedAttachVolume", "FailedMapVolume", "FailedCreatePodSandBox")


async def delete_job(client: KubernetesClient, command: DeleteJob) -> Outcome:
    for pod in command.pods:
        try:
            await client.write("DELETE", PODS.path(command.namespace, pod.name), _only_if_unchanged(pod))
        except ApiError as error:
            if error.status != HTTPStatus.NOT_FOUND:
                raise
            # The Job may have a new pod by now, which may be working.
            return Outcome("refused", "Changed", error.message)

    path = JOBS.path(command.namespace, command.job.name)
    # Left to its default, the deletion of a Job orphans its pods.
    policy = {"propagationPolicy": "Foreground" if command.foreground else "Background"}
    try:
        await client.write("DELETE", path, _only_if_unchanged(command.job) | policy)
    except ApiError as error:
        if not await _is_gone(client, path, command.job.uid, error):
            raise
    return DONE


async def explain_job(client: KubernetesClient, command: ExplainJob) -> Outcome:
    about = command.pod_uid or f"{command.job_uid},reason=FailedCreate"
    query = {"fieldSelector": f"involvedObject.uid={about}"}
    events = (await client.get(EVENTS.path(command.namespace), query)).get("items")
    if not events:
        return DONE
    # Times are in whole seconds. The name ends in the nanosecond of the first occurrence.
    newest = max(events, key=lambda event: (event.get("lastTimestamp") or "", event["metadata"]["name"]))
    reason, message = newest.get("reason", ""), newest.get("message", "")
    if not command.pod_uid:
        return Outcome("done", "QuotaExceeded" if is_over_quota(message) else "PodRefused", shorten(message))
    return Outcome("done", reason, shorten(message)) if reason in _SETUP_FAILURES else DONE


async def set_deadline(client: KubernetesClient, command: SetDeadline) -> Outcome:
    # The UID can't be changed, so a namesake refuses the patch.
    metadata = {"uid": command.job_uid, "annotations": {DEADLINE_ANNOTATION: " ".join(command.claimants)}}
    patch = {"metadata": metadata, "spec": {"activeDeadlineSeconds": command.seconds}}
    with ignoring(HTTPStatus.NOT_FOUND):
        await client.write("PATCH", JOBS.path(command.namespace, command.name), patch, MERGE_PATCH)
    return DONE


async def write_status(client: KubernetesClient, command: WriteStatus, *, is_first: bool) -> Outcome:
    """A custom resource's status ignores a UID in a merge patch, so this is a JSON Patch that tests it."""
    path = SCALED_JOBS.path(command.namespace, command.name)
    same_object = {"op": "test", "path": "/metadata/uid", "value": command.scaled_job}
    operations = _founding(command.status) if is_first else _merging(command.status, "/status")
    with ignoring(HTTPStatus.NOT_FOUND):
        with ignoring(HTTPStatus.UNPROCESSABLE_ENTITY):
            await client.write("PATCH", f"{path}/status", [same_object, *operations], JSON_PATCH)
            return DONE
        # It is a namesake, or we were wrong about whether it has a status.
        metadata = (await client.get(path))["metadata"]
        if metadata["uid"] == command.scaled_job:
            patch = {"metadata": {"resourceVersion": metadata["resourceVersion"]}, "status": command.status}
            await client.write("PATCH", f"{path}/status", patch, MERGE_PATCH)
    return DONE


def _founding(status: Object) -> Iterator[Object]:
    """A JSON Patch can't add fields to a status that isn't there. A missing one passes for null."""
    yield {"op": "test", "path": "/status", "value": None}
    yield {"op": "add", "path": "/status", "value": status}


def _merging(patch: Object, under: str) -> Iterator[Object]:
    """A merge patch as operations. The server prunes a null, so adding one removes the field."""
    for key, value in patch.items():
        pointer = f"{under}/{key.replace('~', '~0').replace('/', '~1')}"
        if isinstance(value, dict):
            yield from _merging(value, pointer)
        else:
            yield {"op": "add", "path": pointer, "value": value}


def _only_if_unchanged(guard: Guard) -> Object:
    version = {"resourceVersion": guard.version} if guard.version else {}
    return {"preconditions": {"uid": guard.uid} | version}


async def _is_gone(client: KubernetesClient, path: str, uid: str, error: ApiError) -> bool:
    """Whether a deletion failed because its object no longer exists, though a namesake may."""
    if error.status == HTTPStatus.CONFLICT:
        try:
            return bool((await client.get(path))["metadata"]["uid"] != uid)
        except ApiError as second:
            error = second
    return error.status == HTTPStatus.NOT_FOUND


_WARNED_MAX = 10_000  # past this the oldest is forgotten, and may be logged again
_INVALID = (HTTPStatus.BAD_REQUEST, HTTPStatus.REQUEST_ENTITY_TOO_LARGE, HTTPStatus.UNPROCESSABLE_ENTITY)

log = logging.getLogger(__name__)


class JobCreator:
    def __init__(self, client: KubernetesClient, catalog: Catalog) -> None:
        self._client = client
        self._catalog = catalog
        self._warned: dict[tuple[str, str], None] = {}  # UID, template

    async def create(self, command: CreateJob) -> Outcome:
        """Raises `ApiError` only where the outcome is unknown."""
        outcome = await self._attempt(command)
        # Admission runs before the name is checked, so a quota that the first attempt filled refuses the
        # second.
        if outcome.reason == "NameTaken" or (command.retry and outcome.result == "refused"):
            return await self._look(command, outcome)
        return outcome

    async def _attempt(self, command: CreateJob) -> Outcome:
        try:
            reply = await self._client.write(
                "POST", JOBS.path(command.namespace), lambda: self._body(command)
            )
        except ProblemError as error:
            return Outcome("refused", error.problem.reason, error.problem.message)
        except ApiError as error:
            if not error.is_refusal:
                raise
            return create_refusal(error)
        if reply.warnings and (blueprint := self._catalog.get(command.scaled_job)):
            self._log_warnings(blueprint.record, reply.warnings)
        return DONE

    def _body(self, command: CreateJob) -> bytes:
        """Made only when it can be sent: the ScaledJob may change meanwhile, and its template may be huge."""
        blueprint = self._catalog.get(command.scaled_job)
        if blueprint is None:
            raise ProblemError("Gone", "the ScaledJob was deleted, or is no longer valid")
        if blueprint.record.keda == "shadow":
            raise ProblemError("Gone", "the ScaledJob has gone back to KEDA")
        if blueprint.record.paused:
            raise ProblemError("Paused", "the ScaledJob is paused")
        try:
            body = self._catalog.job_manifest(command.scaled_job).named(command.name, command.pods)
            if dispatch := blueprint.spec.dispatch:
                secret, idle = f"{command.name}-{secrets.token_hex(3)}", Assignment(warm=True)
                warm = dispatched_job(orjson.loads(body), command.scaled_job, dispatch, secret, idle, None)
                return orjson.dumps(warm)
            return body
        except (TypeError, AttributeError) as error:  # orjson's is one too
            raise ProblemError("InvalidTemplate", f"spec.jobTargetRef: {error}") from None

    async def _look(self, command: CreateJob, refusal: Outcome) -> Outcome:
        try:
            job = decode_job(await self._client.get(JOBS.path(command.namespace, command.name)))
        except ApiError as error:
            if not error.is_refusal:
                raise
            if error.status == HTTPStatus.NOT_FOUND and refusal.reason != "NameTaken":
                return refusal
            # Either we may not look, or what had the name a moment ago has gone, and may have been ours.
            return Outcome("unknown", outcome_of(error).reason, error.message)
        if job and job.scaled_job == command.scaled_job:
            return DONE
        return Outcome("refused", "NameTaken", f"a Job named {command.name} exists, and is someone else's")

    def _log_warnings(self, record: ScaledJobRecord, warnings: list[str]) -> None:
        """A misspelt field is dropped with a warning. Refusing it would break manifests that KEDA runs."""
        key = (record.uid, record.rules.template)
        if key in self._warned:
            return
        self._warned[key] = None
        if len(self._warned) > _WARNED_MAX:
            del self._warned[next(iter(self._warned))]
        texts = (each.removeprefix('299 - "').removesuffix('"').replace('\\"', '"') for each in warnings)
        log.warning(
            "The API server warns of the Job template of %s/%s: %s",
            record.namespace,
            record.name,
            shorten("; ".join(texts)),
        )


def create_refusal(error: ApiError) -> Outcome:
    if error.reason == "AlreadyExists":
        return Outcome("refused", "NameTaken", error.message)
    if error.status == HTTPStatus.CONFLICT:
        # Parallel creates race to update a quota's usage. That says nothing against this Job.
        return Outcome("unknown", "Conflict", error.message)
    if error.status == HTTPStatus.FORBIDDEN and is_over_quota(error.message):
        return Outcome("refused", "QuotaExceeded", error.message)
    if error.status in _INVALID:
        return Outcome("refused", "InvalidTemplate", error.message)
    if error.status == HTTPStatus.NOT_FOUND:
        return Outcome("refused", "NamespaceNotFound", error.message)
    return outcome_of(error)
