"""The brokers that ScaledJobs may name."""

import re
from dataclasses import dataclass
from fnmatch import fnmatchcase
from ipaddress import IPv6Address
from urllib.parse import urlsplit

from pipeline.records.problem import ProblemError

_HOST_NAME = re.compile(r"([a-z0-9_-]{1,63}\.)*[a-z0-9_-]{1,63}\.?")


def is_plain_host(host: str) -> bool:
    """Lower-case ASCII, so that the resolver can't read it as another name than `--allow-host` did."""
    try:
        return bool(_HOST_NAME.fullmatch(host)) or not IPv6Address(host).scope_id
    except ValueError:
        return False


@dataclass(frozen=True, slots=True)
class HostPattern:
    host: str  # may hold `*`
    port: int | None

    @classmethod
    def parse(cls, text: str) -> "HostPattern":
        parts = urlsplit(f"//{text}")
        if not parts.hostname or parts.netloc != text or "@" in text:
            raise ValueError("must be HOST or HOST:PORT, such as *.brokers.svc or rabbit:5672")
        return cls(parts.hostname.rstrip("."), parts.port)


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
