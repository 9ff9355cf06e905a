"""The brokers that ScaledJobs may name."""

from dataclasses import dataclass
from fnmatch import fnmatchcase
from urllib.parse import urlsplit

from pipeline.records.problem import ProblemError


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
