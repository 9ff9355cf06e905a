"""What a broker offers for dispatch. Any failure is a `ProblemError`."""

import base64
import hashlib
from collections.abc import Awaitable, Callable, Collection, Mapping
from dataclasses import dataclass, field

import orjson

TAKE_BYTES_MAX = 2**23  # a take ends with the message that passes this
OUR_HEADERS = "x-jobtide-"  # begins the names of those that say why a letter is dead
REASON_HEADER = f"{OUR_HEADERS}reason"
REASON_HEADERS = (REASON_HEADER, f"{OUR_HEADERS}job-reason", f"{OUR_HEADERS}container-reason")  # ever finer
_KEY_LENGTH = 14  # with its letter, what the longest prefix leaves of a Job's name


@dataclass(frozen=True, slots=True)
class Message:
    body: bytes = field(repr=False)
    envelope: bytes = field(repr=False)  # its id, key or headers, in a form of the connector's own


@dataclass(frozen=True, slots=True)
class Details:
    """What a worker is told of its message, besides the body."""

    id: str | None = None
    key: str | None = None  # what `orderBy: key` goes by
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)
    content_type: str | None = None
    time: float | None = None  # of its publishing


def as_text(value: object) -> str:
    """A header's value. Bytes that aren't UTF-8 are escaped."""
    if isinstance(value, bytes | bytearray):
        return value.decode(errors="backslashreplace")
    if isinstance(value, dict | list):
        return orjson.dumps(value, as_text, orjson.OPT_NON_STR_KEYS).decode()
    return str(value).lower() if isinstance(value, bool) else "" if value is None else str(value)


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

    def describe(self, message: Message) -> Details:
        """Also of a dead letter. Its envelope may come from a Secret, and so be anything."""
        raise NotImplementedError

    async def open_dead_letters(self, name: str) -> tuple["Mailbox", int]:
        """A mailbox on that queue, which the caller closes, and how many wait there: 0 if it is missing."""
        raise NotImplementedError

    async def send_back(self, message: Message) -> None:
        """Publish a dead letter to this queue, without `OUR_HEADERS`. Returns once that is confirmed."""
        raise NotImplementedError

    async def aclose(self) -> None:
        """Whatever isn't acked comes again."""
