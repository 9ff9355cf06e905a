"""A TLS context from PEM text."""

import os
import ssl
import sys
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field

from jobtide.pipeline.records.problem import ProblemError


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
            raise ProblemError("InvalidParameter", "cert and key go together: give both or neither")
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
                raise ProblemError("InvalidParameter", "ca must be certificates as PEM text") from None
        if self.cert:
            try:
                with _as_file(f"{self.cert}\n{self.key}\n") as path:
                    # Given None for a password, OpenSSL would ask for one on the terminal.
                    context.load_cert_chain(path, password=self.key_password)
            except (OSError, ValueError):
                raise ProblemError(
                    "InvalidParameter",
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
