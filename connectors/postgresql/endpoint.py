"""A connection string, read here since asyncpg's reading would use the controller's files and environment.

No error repeats a value.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from urllib.parse import unquote, urlsplit

from jobtide.connectors.hosts import Address, split_address
from jobtide.connectors.keys import Tls, invalid, trimmed

_MODES = ("disable", "allow", "prefer", "require", "verify-ca", "verify-full")
_KEYS = {"host": "host", "port": "port", "userName": "user", "dbName": "dbname", "sslmode": "sslmode"}
_SETTINGS = ("options", "search_path", "application_name")
_FILES = ("sslrootcert", "sslcert", "sslkey", "sslcrl", "passfile", "service", "servicefile")
_PAIR = r"\s*(\w+)\s*=\s*(?:'((?:\\.|[^'\\])*)'|((?:\\.|[^\s'\\])+|$))"


@dataclass(frozen=True, slots=True)
class Endpoint:
    address: Address
    user: str = field(repr=False)
    password: str = field(repr=False)
    database: str = field(repr=False)
    sslmode: str
    tls: Tls
    settings: tuple[tuple[str, str], ...] = field(repr=False)


def parse_endpoint(parameters: Mapping[str, str]) -> Endpoint:
    given = trimmed(parameters)
    if "connection" in given:
        options = _parse_connection(given["connection"])
    else:
        options = {theirs: given[ours] for ours, theirs in _KEYS.items() if ours in given}

    def wrong(key: str, shape: str) -> Exception:
        return invalid(f"connection must have {shape}" if "connection" in given else f"{key} must be {shape}")

    if "host" not in options and "connection" not in given:
        raise invalid("connection is required, or host and userName")
    try:
        host = options["host"]
        address = Address.parse(f"{f'[{host}]' if ':' in host else host}:{options.get('port', '')}", 5432)
    except (KeyError, ValueError):
        raise wrong("host", "one host's name, with a number for its port") from None
    if not options.get("user"):
        raise wrong("userName", "a user's name")
    if (mode := options.get("sslmode", "prefer")) not in _MODES:
        raise wrong("sslmode", f"an sslmode among {', '.join(_MODES)}")
    if files := [key for key in _FILES if options.get(key, "system") != "system"]:
        raise invalid(
            f"connection must name no file, as {files[0]} does: use the parameters ca, cert and key"
        )
    if any("\0" in value for value in options.values()):
        raise wrong("userName", "text with no NUL in it")
    return Endpoint(
        address,
        options["user"],
        options.get("password") or given.get("password", ""),
        options.get("dbname") or options["user"],
        mode,
        Tls.from_parameters(given, verify=mode.startswith("verify") or (mode == "require" and "ca" in given)),
        tuple((key, options[key]) for key in _SETTINGS if key in options),
    )


def _parse_connection(text: str) -> dict[str, str]:
    try:
        return _parse_url(text) if re.match("postgres(ql)?://", text) else _parse_pairs(text)
    except ValueError:
        raise invalid("connection must be a postgresql:// URL with one host, or KEY=VALUE pairs") from None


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
