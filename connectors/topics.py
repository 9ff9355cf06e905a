"""What a broker offers for carrying jobtide's own events, decisions and logs."""

from collections.abc import AsyncIterator, Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from typing import Protocol

from jobtide.pipeline.records.problem import ProblemError


@dataclass(frozen=True, slots=True)
class Letter:
    body: bytes
    id: str
    key: str  # Kafka's: letters with one key stay in order
    routing_key: str  # RabbitMQ's


class LettersRefusedError(ProblemError):
    """Every letter has gone out, and a subscriber would not take `count` of them. That is final."""

    def __init__(self, message: str, count: int) -> None:
        super().__init__("PublishRefused", message)
        self.count = count


class Topic(Protocol):
    """Connects when it is first used. Any failure is a `ProblemError`, and the caller tries again."""

    @property
    def name(self) -> str:
        """The URL without its credentials or query."""

    async def publish(self, letters: Sequence[Letter]) -> None:
        """Returns once the broker has confirmed them all. After a failure, any of them may have arrived."""

    def subscription(self) -> AbstractAsyncContextManager[AsyncIterator[bytes]]:
        """Every body that is published once this has been entered."""

    async def aclose(self) -> None: ...
