"""Addresses, those that ScaledJobs may name, and our own words for why one can't be reached."""

import os
import re
import socket
import ssl
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from fnmatch import fnmatchcase
from ipaddress import IPv6Address
from typing import NamedTuple
from urllib.parse import SplitResult, urlsplit

from jobtide.pipeline.records.problem import ProblemError

HTTP_PORTS = {"http": 80, "https": 443}
_HOST_NAME = re.compile(r"([a-z0-9_-]{1,63}\.)*[a-z0-9_-]{1,63}\.?")
_ADDRESS = re.compile(r"(\[[^][@]*:[^][@]*\]|[^][@:]*)(:[0-9]*)?")


def split_address(text: str) -> tuple[str, int | None]:
    """`HOST[:PORT]`. Left alone, `urlsplit` drops a login, and whatever stands around a bracket."""
    parts = urlsplit(f"//{text}")
    if parts.netloc != text or not _ADDRESS.fullmatch(text) or parts.port == 0:
        raise ValueError
    return parts.hostname or "", parts.port


def is_plain_host(host: str) -> bool:
    """Lower-case ASCII, so that the resolver can't read it as another name than `--allow-host` did."""
    try:
        return bool(_HOST_NAME.fullmatch(host)) or not IPv6Address(host).scope_id
    except ValueError:
        return False


class Address(NamedTuple):
    host: str
    port: int

    @classmethod
    def parse(cls, text: str, default_port: int) -> "Address":
        """Raises `ValueError` for anything but a plain host, and perhaps its port."""
        host, port = split_address(text)
        if not is_plain_host(host):
            raise ValueError
        return cls(host, port or default_port)

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


def checked_url(url: SplitResult) -> tuple[Address, str]:
    """So that the host called is the host checked. Raises `ValueError` unless http(s), with no login."""
    if url.scheme not in HTTP_PORTS:
        raise ValueError
    address = Address.parse(url.netloc, HTTP_PORTS[url.scheme])
    return address, url._replace(netloc=str(address)).geturl()


def parse_base_url(text: str) -> tuple[str, Address]:
    """An http(s) URL with no login or query, as it is to be called, less a last slash. Or `ValueError`."""
    parts = re.fullmatch(r"(https?)://([^/?#]+)((?:/[\w.-]+)*)/?", text, re.ASCII)
    if not parts:
        raise ValueError("must be an http(s):// URL with no login or query in it")
    address = Address.parse(parts[2], HTTP_PORTS[parts[1]])
    authority = str(address).removesuffix(f":{HTTP_PORTS[parts[1]]}")
    return f"{parts[1]}://{authority}{parts[3]}", address


@dataclass(frozen=True, slots=True)
class HostPattern:
    host: str  # may hold `*`
    port: int | None

    @classmethod
    def parse(cls, text: str) -> "HostPattern":
        with suppress(ValueError):
            host, port = split_address(text)
            if host:
                return cls(host.rstrip("."), port)
        raise ValueError("must be HOST or HOST:PORT, such as *.brokers.svc or rabbit:5672")


@dataclass(frozen=True, slots=True)
class AllowedHosts:
    """With no pattern, every host is allowed."""

    patterns: tuple[HostPattern, ...] = ()

    def check(self, host: str, port: int) -> None:
        name = host.lower().rstrip(".")
        if self.patterns and not any(
            fnmatchcase(name, pattern.host) and pattern.port in (None, port) for pattern in self.patterns
        ):
            raise ProblemError("HostNotAllowed", f"{host}:{port} is not among the hosts of --allow-host")


@contextmanager
def understood(otherwise: str) -> Iterator[None]:
    """Around the picking apart of a reply, which may have any shape."""
    try:
        yield
    except (TypeError, ValueError, LookupError, AttributeError, OverflowError):
        raise ProblemError("BrokerUnreachable", otherwise) from None


def causes(error: BaseException | None) -> Iterator[BaseException]:
    """The error, and all that it was raised from."""
    seen: list[BaseException] = []
    while error is not None and error not in seen:
        seen.append(error)
        yield error
        error = error.__cause__


def network_failure(error: BaseException) -> tuple[str, str] | None:
    """A reason code and a clause, if the error comes from the socket or from TLS."""
    match error:
        case ssl.SSLCertVerificationError():
            return "TlsFailed", f"its certificate is not trusted: {error.verify_message}"
        case ssl.SSLError():
            return "TlsFailed", f"TLS failed: {error.reason or 'the connection was closed'}"
        case TimeoutError():
            return "BrokerUnreachable", "it doesn't answer"
        case socket.gaierror():
            return "BrokerUnreachable", "the host name can't be resolved"
        case OSError(errno=int(number)):
            return "BrokerUnreachable", os.strerror(number).lower()
    return None
