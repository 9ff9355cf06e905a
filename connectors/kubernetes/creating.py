"""Creating a Job, and finding out whether it was created."""

import logging
from http import HTTPStatus

import orjson

from jobtide.connectors.kubernetes.catalog import Catalog
from jobtide.connectors.kubernetes.client import KubernetesClient
from jobtide.connectors.kubernetes.decode import decode_job
from jobtide.connectors.kubernetes.errors import ApiError, shorten
from jobtide.connectors.kubernetes.outcomes import DONE, Outcome, is_over_quota, outcome_of
from jobtide.connectors.kubernetes.resources import JOBS
from jobtide.pipeline.commands import CreateJob
from jobtide.pipeline.records.problem import ProblemError
from jobtide.pipeline.records.scaled_job import ScaledJobRecord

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
            return self._catalog.job_manifest(command.scaled_job).named(command.name, command.pods)
        except orjson.JSONEncodeError as error:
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
