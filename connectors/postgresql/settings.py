"""The `postgresql` trigger's declaration. No error repeats a value.

A connection string is read here, since asyncpg's reading would use the controller's files and environment.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import ClassVar
from urllib.parse import unquote, urlsplit

from pydantic import Field

from jobtide.connectors.hosts import Address, split_address
from jobtide.connectors.keys import Login, Timeout, Tls, invalid, or_invalid, trimmed
from jobtide.connectors.numbers import NumberType, Target, name_of
from jobtide.connectors.queues import Context, Queue, from_field
from jobtide.pipeline.specs.trigger import Source

_MODES = ("disable", "allow", "prefer", "require", "verify-ca", "verify-full")
_KEYS = {"host": "host", "port": "port", "userName": "user", "dbName": "dbname", "sslmode": "sslmode"}
_SETTINGS = ("options", "search_path", "application_name")
_FILES = ("sslrootcert", "sslcert", "sslkey", "sslcrl", "passfile", "service", "servicefile")
_PAIR = r"\s*(\w+)\s*=\s*(?:'((?:\\.|[^'\\])*)'|((?:\\.|[^\s'\\])+|$))"


@dataclass(frozen=True, slots=True)
class Endpoint:
    address: Address
    login: Login
    database: str = field(repr=False)
    sslmode: str
    tls: Tls
    settings: tuple[tuple[str, str], ...] = field(repr=False)


class PostgresqlSettings(NumberType):
    """The number that a query gives."""

    LIBRARIES, EXTRA = ("asyncpg",), "jobtide[postgresql]"
    PARAMETERS: ClassVar[dict[str, Source]] = {
        **dict.fromkeys(("connection", "password"), Source.REFERENCE | Source.ENVIRONMENT),
        **dict.fromkeys(
            ("host", "port", "userName", "dbName", "sslmode"), Source.METADATA | Source.REFERENCE
        ),
        **dict.fromkeys(("ca", "cert", "key", "keyPassword"), Source.REFERENCE),
    }
    SAMPLES: ClassVar[dict[str, tuple[str, ...]]] = {
        "connection": ("postgresql://unknown@unknown.invalid",),
        **dict.fromkeys(("host", "userName", "cert", "key"), ("unknown.invalid",)),
    }
    IGNORED_KEYS = ("metricName",)

    query: str = Field(max_length=10_000)
    target_query_value: Target
    activation_target_query_value: float = Field(0.0, ge=0)
    listen_channel: str = Field("", pattern=r"^[ -~]{0,63}$")
    timeout: Timeout

    queue: ClassVar = from_field("query", name_of)
    target: ClassVar = from_field("target_query_value", float)
    activation: ClassVar = from_field("activation_target_query_value", float)

    def open(self, context: Context) -> Queue:
        from jobtide.connectors.postgresql.database import QueryQueue

        return QueryQueue(self, context)

    def locate(self, parameters: Mapping[str, str]) -> Endpoint:
        given = trimmed(parameters)
        if text := given.get("connection"):
            with or_invalid("connection must be a postgresql:// URL with one host, or KEY=VALUE pairs"):
                options = _parse_url(text) if re.match("postgres(ql)?://", text) else _parse_pairs(text)
        else:
            options = {theirs: given[ours] for ours, theirs in _KEYS.items() if ours in given}

        def wrong(key: str, shape: str) -> str:
            return f"connection must have {shape}" if text else f"{key} must be {shape}"

        if "host" not in options and not text:
            raise invalid("connection is required, or host and userName")
        host, port = options.get("host", ""), options.get("port", "")
        with or_invalid(wrong("host", "one host's name, with a number for its port")):
            address = Address.parse(f"{f'[{host}]' if ':' in host else host}:{port}", 5432)
        if not options.get("user"):
            raise invalid(wrong("userName", "a user's name"))
        if (mode := options.get("sslmode", "prefer")) not in _MODES:
            raise invalid(wrong("sslmode", f"an sslmode among {', '.join(_MODES)}"))
        if files := [key for key in _FILES if options.get(key, "system") != "system"]:
            fix = "use the parameters ca, cert and key"
            raise invalid(f"connection must name no file, as {files[0]} does: {fix}")
        if any("\0" in value for value in options.values()):
            raise invalid(wrong("userName", "text with no NUL in it"))
        user, password = options["user"], options.get("password") or given.get("password", "")
        verify = mode.startswith("verify") or (mode == "require" and "ca" in given)
        tls = Tls.from_parameters(given, verify=verify)
        settings = tuple((key, options[key]) for key in _SETTINGS if key in options)
        return Endpoint(address, Login(user, password), options.get("dbname") or user, mode, tls, settings)


def _parse_url(text: str) -> dict[str, str]:
    url = urlsplit(text, allow_fragments=False)
    host, port = split_address(url.netloc.rpartition("@")[2])
    parts = {
        "host": host,
        "port": port,
        "user": url.username,
        "password": url.password,
        "dbname": url.path[1:],
    }
    pairs = [*parts.items(), *(item.partition("=")[::2] for item in url.query.split("&"))]
    return {key: unquote(str(value)) for key, value in pairs if value}


def _parse_pairs(text: str) -> dict[str, str]:
    options, at, pair = {}, 0, re.compile(_PAIR)
    while at < len(text):
        if not (found := pair.match(text, at)):
            raise ValueError
        options[found[1]], at = re.sub(r"\\(.)", r"\1", found[2] or found[3] or ""), found.end()
    return options


TYPES = {"postgresql": PostgresqlSettings}
