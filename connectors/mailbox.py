"""What a broker offers for dispatch. Any failure is a `ProblemError`."""

import base64
import hashlib
from collections.abc import Awaitable, Callable, Collection, Mapping
from dataclasses import dataclass, field

TAKE_BYTES_MAX = 2**23  # a take ends with the message that passes this
REASON_HEADER = "x-jobtide-reason"
JOB_HEADER = "x-jobtide-job"
_KEY_LENGTH = 14  # with its letter, what the longest prefix leaves of a Job's name


@dataclass(frozen=True, slots=True)
class Message:
    body: bytes = field(repr=False)
    envelope: bytes = field(repr=False)  # its id, key or headers, in a form of the connector's own


@dataclass(frozen=True, slots=True)
class Delivery:
    """If neither `ack` nor `requeue` succeeds, the message comes again."""

    key: str
    message: Message
    again: bool
    ack: Callable[[], Awaitable[None]]
    requeue: Callable[[], Awaitable[None]]


def message_key(identity: bytes, body: bytes) -> str:
    """It starts with a letter, so that it is never taken for a Job's number."""
    digest = hashlib.sha256(b"%d:%b" % (len(identity), identity))
    digest.update(body)
    return "m" + base64.b32encode(digest.digest()).decode()[:_KEY_LENGTH].lower()


class Mailbox:
    """One queue. Nothing is fetched ahead that the broker would count as delivered."""

    async def take(self, count: int, expected: Collection[str]) -> list[Delivery]:
        """Up to `count` of the messages that wait now. Where there is a choice, `expected` keys go first."""
        raise NotImplementedError

    async def dead_letter(self, name: str, message: Message, headers: Mapping[str, str]) -> None:
        """Returns once the broker has confirmed it. A missing queue is created, to keep it for ever."""
        raise NotImplementedError

    async def aclose(self) -> None:
        """Whatever isn't acked comes again."""
