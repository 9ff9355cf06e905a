"""Where a cluster is, how to log in and what to read, from a trigger's parameters.

No error repeats a value, since any of them may be a misplaced password.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from jobtide.connectors.hosts import Address
from jobtide.connectors.keys import Grant, enables_tls, invalid, trimmed
from jobtide.connectors.tls import Tls
from jobtide.pipeline.records.problem import ProblemError
from jobtide.pipeline.specs.kafka import KafkaSettings, check_topic

SERVERS_MAX = 32
GROUP_BYTES_MAX = 1024
_DEFAULT_PORT = 9092
_MECHANISMS = {
    "plaintext": "PLAIN",
    "scram_sha256": "SCRAM-SHA-256",
    "scram_sha512": "SCRAM-SHA-512",
    "oauthbearer": "OAUTHBEARER",
}
_EXTENSION = re.compile(r"[A-Za-z]+=[ -~]+")  # RFC 7628


@dataclass(frozen=True, slots=True)
class Login:
    mechanism: str  # as SASL names it
    username: str = field(repr=False)
    password: str = field(repr=False)
    oauth: Grant | None = None
    extensions: tuple[str, ...] = field(default=(), repr=False)  # of OAUTHBEARER, as NAME=VALUE


@dataclass(frozen=True, slots=True)
class Endpoint:
    """Triggers with equal endpoints can share connections."""

    servers: tuple[Address, ...]
    tls: Tls | None
    login: Login | None

    def __str__(self) -> str:
        return ",".join(map(str, self.servers))


def parse_endpoint(parameters: Mapping[str, str], *, unsafe_ssl: bool = False) -> Endpoint:
    given = trimmed(parameters)
    servers = _servers(given.get("bootstrapServers", ""))
    tls = Tls.from_parameters(given, verify=not unsafe_ssl) if enables_tls(given) else None
    return Endpoint(servers, tls, _login(given))


def group_of(parameters: Mapping[str, str]) -> str:
    group = parameters.get("consumerGroup", "").strip()
    if not 0 < len(group.encode()) <= GROUP_BYTES_MAX:
        raise invalid(f"consumerGroup must be a name of up to {GROUP_BYTES_MAX} bytes")
    return group


def topic_of(settings: KafkaSettings, parameters: Mapping[str, str]) -> str | None:
    try:
        return check_topic(parameters.get("topic", "").strip()) if settings.names_topic else None
    except ValueError as error:
        raise invalid(f"topic {error}") from None


def _items(text: str) -> list[str]:
    return [item.strip() for item in text.split(",") if item.strip()]


def _servers(text: str) -> tuple[Address, ...]:
    try:
        servers = sorted({Address.parse(item, _DEFAULT_PORT) for item in _items(text)})
    except ValueError:
        servers = []
    if not 0 < len(servers) <= SERVERS_MAX:
        raise invalid(f"bootstrapServers must be HOST:PORT, or up to {SERVERS_MAX} with commas between")
    return tuple(servers)


def _login(given: Mapping[str, str]) -> Login | None:
    sasl = given.get("sasl", "none")
    served = f"one of none, {', '.join(_MECHANISMS)}"
    if sasl == "none":
        return None
    if sasl == "gssapi":
        raise ProblemError("SaslNotSupported", f"sasl gssapi (Kerberos) is not supported: give {served}")
    if sasl not in _MECHANISMS:
        raise invalid(f"sasl must be {served}")
    oauth, extensions = (_oauth(given), _extensions(given)) if sasl == "oauthbearer" else (None, ())
    if "username" not in given or "password" not in given:
        raise invalid(f"sasl {sasl} needs username and password")
    return Login(_MECHANISMS[sasl], given["username"], given["password"], oauth, extensions)


def _oauth(given: Mapping[str, str]) -> Grant:
    provider = given.get("saslTokenProvider", "bearer")
    if provider == "aws_msk_iam":
        raise ProblemError(
            "SaslNotSupported", "saslTokenProvider aws_msk_iam is not supported: only bearer is"
        )
    if provider != "bearer":
        raise invalid("saslTokenProvider must be bearer")
    scope = " ".join(_items(given.get("scopes", "")))
    client = given.get("username", ""), given.get("password", "")
    try:
        url = urlsplit(given.get("oauthTokenEndpointUri", ""))
        return Grant.at(url, client, [("scope", scope)] if scope else [])
    except ValueError:
        raise invalid(
            "sasl oauthbearer needs oauthTokenEndpointUri: an http(s):// URL with no user or password in it"
        ) from None


def _extensions(given: Mapping[str, str]) -> tuple[str, ...]:
    extensions = _items(given.get("oauthExtensions", ""))
    if not all(map(_EXTENSION.fullmatch, extensions)):
        raise invalid("oauthExtensions must be NAME=VALUE pairs with commas between, and names of letters")
    return tuple(extensions)
