"""Where a Redis is, and how to log in. No error repeats a value, since any may be a misplaced password."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from jobtide.connectors.hosts import Address
from jobtide.connectors.keys import Tls, enables_tls, invalid, trimmed

Form = Literal["single", "sentinel", "cluster"]
_SEEDS_MAX = 32


@dataclass(frozen=True, slots=True)
class Login:
    username: str = field(repr=False)
    password: str = field(repr=False)


@dataclass(frozen=True, slots=True)
class Endpoint:
    form: Form
    seeds: tuple[Address, ...]  # the server, the sentinels, or some of the cluster's nodes
    tls: Tls | None
    database: int
    login: Login
    sentinel_login: Login
    master: str


def parse_endpoint(
    form: Form, parameters: Mapping[str, str], *, database: int, enable_tls: bool, unsafe_ssl: bool
) -> Endpoint:
    given = trimmed(parameters)
    if enable_tls and "tls" in given:
        raise invalid("tls and enableTLS say the same: give only one")
    tls = Tls.from_parameters(given, verify=not unsafe_ssl) if enable_tls or enables_tls(given) else None
    logins = (
        Login(given.get(username, ""), given.get(password, ""))
        for username, password in (("username", "password"), ("sentinelUsername", "sentinelPassword"))
    )
    return Endpoint(
        form, _seeds(form, given), tls, database, next(logins), next(logins), given.get("sentinelMaster", "")
    )


def _seeds(form: Form, given: Mapping[str, str]) -> tuple[Address, ...]:
    is_single = form == "single"
    whole, host, port = ("address", "host", "port") if is_single else ("addresses", "hosts", "ports")
    if whole in given:
        key, texts = whole, _split(given[whole])
    elif host in given and port in given:
        hosts, ports = _split(given[host]), _split(given[port])
        if len(hosts) != len(ports) or not all(each.isdecimal() for each in ports):
            raise invalid(f"{port} must be one number for each host")
        hosts = [f"[{each}]" if ":" in each and "[" not in each else each for each in hosts]
        key, texts = host, [":".join(pair) for pair in zip(hosts, ports, strict=True)]
    else:
        raise invalid(f"{whole} is required, or {host} and {port}")
    try:
        if len(texts) > (1 if is_single else _SEEDS_MAX):
            raise ValueError
        return tuple(Address.parse(each, 26379 if form == "sentinel" else 6379) for each in texts)
    except ValueError:
        shape = "HOST:PORT" if key == whole else "a host's name"
        many = "" if is_single else f", or up to {_SEEDS_MAX} with commas between"
        raise invalid(f"{key} must be {shape}{many}, with no scheme or login") from None


def _split(text: str) -> list[str]:
    return [each.strip() for each in text.split(",")]
