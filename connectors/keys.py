"""The keys that many trigger types read alike: TLS, logins, OAuth and a time-out.

No error repeats a value, since any of them may be a misplaced password.
"""

import os
import ssl
import sys
import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Annotated, Self
from urllib.parse import SplitResult, parse_qsl, urlsplit

from pydantic import BeforeValidator, Field

from jobtide.connectors.hosts import Address, checked_url
from jobtide.pipeline.records.problem import ProblemError
from jobtide.pipeline.specs.notation import parse_duration

_TIMEOUT_S = 3.0


def _parse_timeout(text: str) -> float:
    """A bare number is milliseconds, and 0 stands for the default."""
    return parse_duration(f"{text}ms" if text.isdecimal() else text) or _TIMEOUT_S


Timeout = Annotated[float, BeforeValidator(_parse_timeout), Field(default=_TIMEOUT_S)]  # in seconds


@dataclass(frozen=True, slots=True)
class Grant:
    """How to get an OAuth 2 token by client credentials."""

    address: Address
    url: str = field(repr=False)
    client: tuple[str, str] = field(repr=False)  # id and secret
    form: tuple[tuple[str, str], ...] = field(repr=False)

    @classmethod
    def of(cls, given: Mapping[str, str], split: Callable[[str], SplitResult] = urlsplit) -> Self:
        """From `oauthTokenURI`, `clientID`, `clientSecret`, `scopes` and `endpointParams`."""
        scope = " ".join((given.get("scopes") or given.get("scope", "")).replace(",", " ").split())
        with or_invalid("oauthTokenURI must be an http(s):// URL with no user or password in it"):
            form = parse_qsl(given.get("endpointParams", "")) + ([("scope", scope)] if scope else [])
            client = given["clientID"], given.get("clientSecret", "")
            return cls(*checked_url(split(given.get("oauthTokenURI", ""))), client, tuple(form))


def trimmed(parameters: Mapping[str, str]) -> dict[str, str]:
    return {key: value.strip() for key, value in parameters.items() if value.strip()}


def enables_tls(given: Mapping[str, str]) -> bool:
    switch = given.get("tls", "disable")
    if switch not in ("enable", "disable"):
        raise invalid("tls must be enable or disable")
    return switch == "enable"


def invalid(message: str) -> ProblemError:
    return ProblemError("InvalidParameter", message)


@contextmanager
def or_invalid(message: str) -> Iterator[None]:
    """Around the parsing of a value, whose own `ValueError` might repeat it."""
    try:
        yield
    except ValueError:
        raise invalid(message) from None


@dataclass(frozen=True, slots=True)
class Login:
    username: str = field(repr=False)
    password: str = field(repr=False)


@dataclass(frozen=True, slots=True)
class Tls:
    verify: bool = True
    ca: str = field(default="", repr=False)  # trusted besides the system's authorities
    cert: str = field(default="", repr=False)
    key: str = field(default="", repr=False)
    key_password: str = field(default="", repr=False)

    @classmethod
    def from_parameters(cls, given: Mapping[str, str], *, verify: bool) -> "Tls":
        if ("cert" in given) != ("key" in given):
            raise invalid("cert and key go together: give both or neither")
        return cls(verify, *(given.get(key, "") for key in ("ca", "cert", "key", "keyPassword")))

    def context(self) -> ssl.SSLContext:
        """Takes tens of milliseconds, so keep the result."""
        context = ssl.create_default_context()
        if not self.verify:
            context.check_hostname = False
            context.verify_mode = ssl.CERT_NONE
        if self.ca:
            try:
                # Bundles often have comments with accents in them, which `ssl` refuses.
                context.load_verify_locations(cadata=self.ca.encode("ascii", "ignore").decode())
            except (ssl.SSLError, ValueError):
                raise invalid("ca must be certificates as PEM text") from None
        if self.cert:
            try:
                with _as_file(f"{self.cert}\n{self.key}\n") as path:
                    # Given None for a password, OpenSSL would ask for one on the terminal.
                    context.load_cert_chain(path, password=self.key_password)
            except (OSError, ValueError):
                raise invalid(
                    "cert and key must be a matching pair as PEM text, with keyPassword if key is encrypted",
                ) from None
        return context


@contextmanager
def _as_file(text: str) -> Iterator[str]:
    """`ssl` loads keys from files only. On Linux this one is in memory, so it needs no writable disk."""
    if sys.platform == "linux":
        with os.fdopen(os.memfd_create("key"), "wb", buffering=0) as memory:
            memory.write(text.encode())
            yield f"/proc/self/fd/{memory.fileno()}"
    else:
        with tempfile.NamedTemporaryFile(buffering=0) as file:
            file.write(text.encode())
            yield file.name
