"""What a broker offers for carrying jobtide's own events, decisions and logs, and the keys of its URL."""

import re
from collections.abc import AsyncIterator, Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol
from urllib.parse import unquote_to_bytes

from jobtide.pipeline.records.problem import ProblemError

TLS_KEYS = ("unsafeSsl", "ca", "cert", "key", "keyPassword")
FILE_KEYS = ("caFile", "certFile", "keyFile", "keyPasswordFile", "usernameFile", "passwordFile")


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

    name: str  # the URL without its credentials or query

    async def publish(self, letters: Sequence[Letter]) -> None:
        """Returns once the broker has confirmed them all. After a failure, any of them may have arrived."""

    def subscription(self) -> AbstractAsyncContextManager[AsyncIterator[bytes]]:
        """Every body that is published once this has been entered."""

    async def aclose(self) -> None: ...


def read_keys(login: str, query: str, known: Sequence[str]) -> dict[str, str]:
    """A broker's URL on the command line is the administrator's, so its query may name files.

    `login` is the URL's `user:password`. A `ValueError` says what is wrong, and repeats no value.
    """
    # Not `parse_qsl`, which would turn the + of PEM text or a password into a space.
    pairs = [item.partition("=")[::2] for item in query.split("&") if item]
    pairs += zip(("username", "password"), login.split(":", 1) if login else (), strict=False)
    given: dict[str, str] = {}
    for key, value in pairs:
        if key not in known:
            # What follows an unescaped & in a password passes for a key.
            is_nameable = re.fullmatch(r"[A-Za-z_.-]{1,40}", key) and value
            raise ValueError(f"unknown query key{f' {key!r}' if is_nameable else ''}: use {', '.join(known)}")
        name = key.removesuffix("File")
        if name in given:
            raise ValueError(f"{name} is given twice")
        given[name] = _read_file(key, unescape(value)) if key in FILE_KEYS else unescape(value)
    if given.get("unsafeSsl", "false") not in ("true", "false"):
        raise ValueError("unsafeSsl must be true or false")
    return given


def take_keys(url: str, keys: Sequence[str]) -> tuple[str, dict[str, list[str]]]:
    """The URL without these query keys, and the values that each had."""
    base, _, query = url.partition("?")
    taken: dict[str, list[str]] = {}
    rest = []
    for item in query.split("&"):
        key, _, value = item.partition("=")
        if key in keys:
            taken.setdefault(key, []).append(unescape(value))
        elif item:
            rest.append(item)
    return f"{base}?{'&'.join(rest)}" if rest else base, taken


def unescape(text: str) -> str:
    """A command line can hold any bytes, and so can an escape, but brokers take only UTF-8."""
    try:
        return unquote_to_bytes(text).decode()
    except UnicodeError:
        raise ValueError("must be UTF-8 text, with any % in a value written as %25") from None


def _read_file(key: str, path: str) -> str:
    try:
        return Path(path).read_text(encoding="utf-8-sig")
    except OSError as error:
        raise ValueError(f"{key} can't be read: {error.strerror}") from None
    except ValueError:
        raise ValueError(f"{key} must name a file of UTF-8 text") from None
