"""What a command came to."""

from http import HTTPStatus
from typing import NamedTuple

from jobtide.connectors.kubernetes.errors import NO_REPLY, ApiError
from jobtide.pipeline.events.process import Result

_REFUSALS: dict[int, str] = {
    HTTPStatus.UNAUTHORIZED: "Unauthorized",
    HTTPStatus.FORBIDDEN: "Forbidden",
    HTTPStatus.NOT_FOUND: "Gone",
    HTTPStatus.CONFLICT: "Changed",
}


class Outcome(NamedTuple):
    result: Result
    reason: str = ""
    message: str = ""


DONE = Outcome("done")


def outcome_of(error: ApiError) -> Outcome:
    if error.is_refusal:
        return Outcome("refused", _REFUSALS.get(error.status, "Rejected"), error.message)
    if error.status == NO_REPLY:
        return Outcome("unknown", error.reason, error.message)
    throttled = error.status == HTTPStatus.TOO_MANY_REQUESTS
    return Outcome("unknown", "Throttled" if throttled else "ServerError", error.message)


def is_over_quota(message: str) -> bool:
    """The status is a plain 403, so only the words tell."""
    return "exceeded quota" in message
