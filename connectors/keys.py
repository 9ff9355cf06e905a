"""The keys of a trigger that both brokers read alike.

No error repeats a value, since any of them may be a misplaced password.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Self
from urllib.parse import SplitResult

from jobtide.connectors.hosts import Address
from jobtide.pipeline.records.problem import ProblemError

HTTP_PORTS = {"http": 80, "https": 443}


@dataclass(frozen=True, slots=True)
class Grant:
    """How to get an OAuth 2 token by client credentials."""

    address: Address
    url: str = field(repr=False)
    client: tuple[str, str] = field(repr=False)  # id and secret
    form: tuple[tuple[str, str], ...] = field(repr=False)

    @classmethod
    def at(cls, url: SplitResult, client: tuple[str, str], form: Iterable[tuple[str, str]]) -> Self:
        """Raises `ValueError` unless the URL is http(s), with no login in it."""
        if url.scheme not in HTTP_PORTS:
            raise ValueError
        address = Address.parse(url.netloc, HTTP_PORTS[url.scheme])
        checked = url._replace(netloc=str(address)).geturl()  # so that the host called is the host checked
        return cls(address, checked, client, tuple(form))


def trimmed(parameters: Mapping[str, str]) -> dict[str, str]:
    return {key: value.strip() for key, value in parameters.items() if value.strip()}


def enables_tls(given: Mapping[str, str]) -> bool:
    switch = given.get("tls", "disable")
    if switch not in ("enable", "disable"):
        raise invalid("tls must be enable or disable")
    return switch == "enable"


def invalid(message: str) -> ProblemError:
    return ProblemError("InvalidParameter", message)
