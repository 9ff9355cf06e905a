"""Where a cluster is, how to log in and what to read, from a trigger's parameters.

No error repeats a value, since any of them may be a misplaced password.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple
from urllib.parse import urlsplit

from connectors.hosts import is_plain_host, split_address
from connectors.tls import Tls
from pipeline.records.problem import ProblemError
from pipeline.specs.kafka import KafkaSettings, check_topic

SERVERS_MAX = 32
GROUP_BYTES_MAX = 1024
_DEFAULT_PORT = 9092
_HTTP_PORTS = {"http": 80, "https": 443}
_MECHANISMS = {
    "plaintext": "PLAIN",
    "scram_sha256": "SCRAM-SHA-256",
    "scram_sha512": "SCRAM-SHA-512",
    "oauthbearer": "OAUTHBEARER",
}
_EXTENSION = re.compile(r"([A-Za-z]+)=([ -~]+)")  # RFC 7628


class Address(NamedTuple):
    host: str
    port: int

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


@dataclass(frozen=True, slots=True)
class OAuth:
    address: Address
    url: str = field(repr=False)
    scopes: tuple[str, ...]
    extensions: tuple[tuple[str, str], ...] = field(repr=False)


@dataclass(frozen=True, slots=True)
class Login:
    mechanism: str  # as SASL names it
    username: str = field(repr=False)
    password: str = field(repr=False)
    oauth: OAuth | None = None


@dataclass(frozen=True, slots=True)
class Endpoint:
    """Triggers with equal endpoints can share connections."""

    servers: tuple[Address, ...]
    tls: Tls | None
    login: Login | None

    def __str__(self) -> str:
        return ",".join(map(str, self.servers))


def parse_endpoint(parameters: Mapping[str, str], *, unsafe_ssl: bool = False) -> Endpoint:
    given = {key: value.strip() for key, value in parameters.items() if value.strip()}
    return Endpoint(_servers(given.get("bootstrapServers", "")), _tls(given, unsafe_ssl), _login(given))


def group_of(parameters: Mapping[str, str]) -> str:
    group = parameters.get("consumerGroup", "").strip()
    if not 0 < len(group.encode()) <= GROUP_BYTES_MAX:
        raise ProblemError(
            "InvalidParameter", f"consumerGroup must be a name of up to {GROUP_BYTES_MAX} bytes"
        )
    return group


def topic_of(settings: KafkaSettings, parameters: Mapping[str, str]) -> str | None:
    try:
        return check_topic(parameters.get("topic", "").strip()) if settings.names_topic else None
    except ValueError as error:
        raise ProblemError("InvalidParameter", f"topic {error}") from None


def _invalid(message: str) -> ProblemError:
    return ProblemError("InvalidParameter", message)


def _items(text: str) -> list[str]:
    return [item.strip() for item in text.split(",") if item.strip()]


def _address(netloc: str, default_port: int) -> Address:
    host, port = split_address(netloc)
    if not is_plain_host(host):
        raise ValueError
    return Address(host, port or default_port)


def _servers(text: str) -> tuple[Address, ...]:
    try:
        servers = sorted({_address(item, _DEFAULT_PORT) for item in _items(text)})
    except ValueError:
        servers = []
    if not 0 < len(servers) <= SERVERS_MAX:
        raise _invalid(f"bootstrapServers must be HOST:PORT, or up to {SERVERS_MAX} with commas between")
    return tuple(servers)


def _tls(given: Mapping[str, str], unsafe_ssl: bool) -> Tls | None:
    switch = given.get("tls", "disable")
    if switch not in ("enable", "disable"):
        raise _invalid("tls must be enable or disable")
    return Tls.from_parameters(given, verify=not unsafe_ssl) if switch == "enable" else None


def _login(given: Mapping[str, str]) -> Login | None:
    sasl = given.get("sasl", "none")
    served = f"one of none, {', '.join(_MECHANISMS)}"
    if sasl == "none":
        return None
    if sasl == "gssapi":
        raise ProblemError("SaslNotSupported", f"sasl gssapi (Kerberos) is not supported: give {served}")
    if sasl not in _MECHANISMS:
        raise _invalid(f"sasl must be {served}")
    oauth = _oauth(given) if sasl == "oauthbearer" else None
    if "username" not in given or "password" not in given:
        raise _invalid(f"sasl {sasl} needs username and password")
    return Login(_MECHANISMS[sasl], given["username"], given["password"], oauth)


def _oauth(given: Mapping[str, str]) -> OAuth:
    provider = given.get("saslTokenProvider", "bearer")
    if provider == "aws_msk_iam":
        raise ProblemError(
            "SaslNotSupported", "saslTokenProvider aws_msk_iam is not supported: only bearer is"
        )
    if provider != "bearer":
        raise _invalid("saslTokenProvider must be bearer")
    try:
        url = urlsplit(given.get("oauthTokenEndpointUri", ""))
        address = _address(url.netloc, _HTTP_PORTS[url.scheme])
    except (ValueError, KeyError):
        raise _invalid(
            "sasl oauthbearer needs oauthTokenEndpointUri: an http(s):// URL with no user or password in it"
        ) from None
    extensions = [_EXTENSION.fullmatch(item) for item in _items(given.get("oauthExtensions", ""))]
    if not all(extensions):
        raise _invalid("oauthExtensions must be NAME=VALUE pairs with commas between, and names of letters")
    return OAuth(
        address,
        url._replace(netloc=str(address)).geturl(),  # so that the host called is the host checked
        tuple(_items(given.get("scopes", ""))),
        tuple((each[1], each[2]) for each in extensions if each),
    )
