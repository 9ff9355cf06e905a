"""How a request to the API server fails, and what its command then came to."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from http import HTTPStatus
from typing import NamedTuple, Self

import orjson

from jobtide.pipeline.events.process import Result

MESSAGE_LENGTH_MAX = 500
RETRY_AFTER_MAX_S = 30.0
NO_REPLY = 0
_REFUSALS: dict[int, str] = {
    HTTPStatus.UNAUTHORIZED: "Unauthorized",
    HTTPStatus.FORBIDDEN: "Forbidden",
    HTTPStatus.NOT_FOUND: "Gone",
    HTTPStatus.CONFLICT: "Changed",
}


class ApiError(Exception):
    """`status` is HTTP's, or `NO_REPLY`. `reason` is a CamelCase code, and may be empty."""

    def __init__(self, status: int, reason: str, message: str, retry_after_s: float = 0.0) -> None:
        self.status = status
        self.reason = reason
        self.message = shorten(message)
        self.retry_after_s = min(retry_after_s, RETRY_AFTER_MAX_S)
        super().__init__(self.message)

    @classmethod
    def from_reply(cls, status: int, body: bytes, retry_after: str = "") -> Self:
        """The body is a Status object, or plain text from flow control or a load balancer."""
        reason, message = "", body.decode(errors="replace").strip()
        with suppress(orjson.JSONDecodeError):
            if isinstance(parsed := orjson.loads(body), dict):
                reason, message = str(parsed.get("reason", "")), str(parsed.get("message", ""))
        retry_after_s = float(retry_after) if retry_after.isdecimal() else 0.0
        return cls(status, reason, message or f"the API server answered {status}", retry_after_s)

    @property
    def is_refusal(self) -> bool:
        """Whether the server considered the request and said no. After anything else, ask again."""
        return 400 <= self.status < 500 and self.status not in (
            HTTPStatus.REQUEST_TIMEOUT,
            HTTPStatus.TOO_MANY_REQUESTS,
        )

    @property
    def is_from_budget(self) -> bool:
        """Flow control answers 429 too, but in plain text."""
        return self.status == HTTPStatus.TOO_MANY_REQUESTS and "disruption budget" in self.message


@contextmanager
def ignoring(*statuses: int) -> Iterator[None]:
    try:
        yield
    except ApiError as error:
        if error.status not in statuses:
            raise


def shorten(message: str) -> str:
    """One line that fits a condition or an Event."""
    line = " ".join(message.split())
    return line if len(line) <= MESSAGE_LENGTH_MAX else f"{line[: MESSAGE_LENGTH_MAX - 1]}…"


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
