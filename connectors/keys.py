"""The keys that many trigger types read alike: TLS, OAuth and a time-out.

No error repeats a value, since any of them may be a misplaced password.
"""

import os
import re
import ssl
import sys
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Annotated, Self
from urllib.parse import SplitResult, parse_qsl

from pydantic import BeforeValidator

from jobtide.connectors.hosts import Address
from jobtide.pipeline.records.problem import ProblemError
from jobtide.pipeline.specs.notation import parse_duration

HTTP_PORTS = {"http": 80, "https": 443}
DEFAULT_TIMEOUT_S = 3.0


def _parse_timeout(text: str) -> float:
    """A bare number is milliseconds, and 0 stands for the default."""
    return parse_duration(f"{text}ms" if text.isdecimal() else text) or DEFAULT_TIMEOUT_S


Timeout = Annotated[float, BeforeValidator(_parse_timeout)]  # in seconds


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

    @classmethod
    def of(cls, url: SplitResult, client_id: str, given: Mapping[str, str]) -> Self:
        """With the parameters `clientSecret`, `scopes` and `endpointParams`."""
        scope = " ".join((given.get("scopes") or given.get("scope", "")).replace(",", " ").split())
        form = parse_qsl(given.get("endpointParams", "")) + ([("scope", scope)] if scope else [])
        return cls.at(url, (client_id, given.get("clientSecret", "")), form)


def parse_base_url(text: str) -> tuple[str, Address]:
    """An http(s) URL with no login or query, as it is to be called, less a last slash. Or `ValueError`."""
    parts = re.fullmatch(r"(https?)://([^/?#]+)((?:/[\w.-]+)*)/?", text, re.ASCII)
    if not parts:
        raise ValueError("must be an http(s):// URL with no login or query in it")
    address = Address.parse(parts[2], HTTP_PORTS[parts[1]])
    authority = str(address).removesuffix(f":{HTTP_PORTS[parts[1]]}")
    return f"{parts[1]}://{authority}{parts[3]}", address


def trimmed(parameters: Mapping[str, str]) -> dict[str, str]:
    return {key: value.strip() for key, value in parameters.items() if value.strip()}


def enables_tls(given: Mapping[str, str]) -> bool:
    switch = given.get("tls", "disable")
    if switch not in ("enable", "disable"):
        raise invalid("tls must be enable or disable")
    return switch == "enable"


def invalid(message: str) -> ProblemError:
    return ProblemError("InvalidParameter", message)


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
        with os.fdopen(os.memfd_create("key"), "w", encoding="utf-8") as memory:
            memory.write(text)
            memory.flush()
            yield f"/proc/self/fd/{memory.fileno()}"
    else:
        with tempfile.NamedTemporaryFile("w", encoding="utf-8") as file:
            file.write(text)
            file.flush()
            yield file.name
