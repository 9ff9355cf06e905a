"""Each command but a create, as requests. An `ApiError` of no special meaning is left to the caller."""

from collections.abc import Iterator
from http import HTTPStatus

from jobtide.connectors.kubernetes.client import JSON_PATCH, MERGE_PATCH, KubernetesClient
from jobtide.connectors.kubernetes.errors import ApiError, shorten
from jobtide.connectors.kubernetes.outcomes import DONE, Outcome, is_over_quota
from jobtide.connectors.kubernetes.resources import (
    DEADLINE_ANNOTATION,
    EVENTS,
    JOBS,
    PODS,
    SCALED_JOBS,
    Object,
)
from jobtide.pipeline.commands import DeleteJob, ExplainJob, Guard, SetDeadline, WriteStatus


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
    selector = f"involvedObject.uid={command.job_uid},reason=FailedCreate"
    events = (await client.get(EVENTS.path(command.namespace), {"fieldSelector": selector})).get("items")
    if not events:
        return DONE
    # Times are in whole seconds. The name ends in the nanosecond of the first occurrence.
    newest = max(events, key=lambda event: (event.get("lastTimestamp") or "", event["metadata"]["name"]))
    message = newest.get("message", "")
    return Outcome("done", "QuotaExceeded" if is_over_quota(message) else "PodRefused", shorten(message))


async def set_deadline(client: KubernetesClient, command: SetDeadline) -> Outcome:
    # The UID can't be changed, so a namesake refuses the patch.
    metadata = {"uid": command.job_uid, "annotations": {DEADLINE_ANNOTATION: " ".join(command.claimants)}}
    patch = {"metadata": metadata, "spec": {"activeDeadlineSeconds": command.seconds}}
    try:
        await client.write("PATCH", JOBS.path(command.namespace, command.name), patch, MERGE_PATCH)
    except ApiError as error:
        if error.status != HTTPStatus.NOT_FOUND:
            raise
    return DONE


async def write_status(client: KubernetesClient, command: WriteStatus, *, is_first: bool) -> Outcome:
    """A custom resource's status ignores a UID in a merge patch, so this is a JSON Patch that tests it."""
    path = SCALED_JOBS.path(command.namespace, command.name)
    same_object = {"op": "test", "path": "/metadata/uid", "value": command.scaled_job}
    operations = _founding(command.status) if is_first else _merging(command.status, "/status")
    try:
        try:
            await client.write("PATCH", f"{path}/status", [same_object, *operations], JSON_PATCH)
        except ApiError as error:
            if error.status != HTTPStatus.UNPROCESSABLE_ENTITY:
                raise
            # It is a namesake, or we were wrong about whether it has a status.
            metadata = (await client.get(path))["metadata"]
            if metadata["uid"] == command.scaled_job:
                unchanged = {"resourceVersion": metadata["resourceVersion"]}
                patch = {"metadata": unchanged, "status": command.status}
                await client.write("PATCH", f"{path}/status", patch, MERGE_PATCH)
    except ApiError as error:
        if error.status != HTTPStatus.NOT_FOUND:
            raise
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
