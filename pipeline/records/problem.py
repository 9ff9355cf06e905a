"""What is wrong, and the conditions that tell of it."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Problem:
    """Why something doesn't work: a stable CamelCase code, and a sentence that names the cause."""

    reason: str
    message: str


class ProblemError(Exception):
    """Raised where a problem has to end up in a condition. Its message holds no credential."""

    def __init__(self, reason: str, message: str) -> None:
        super().__init__(message)
        self.problem = Problem(reason, message)


@dataclass(frozen=True, slots=True)
class Condition:
    type: str
    status: str
    reason: str
    message: str
    since: str  # RFC 3339
