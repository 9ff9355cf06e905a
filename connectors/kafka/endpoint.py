"""Where a cluster is and how to log in, from a trigger's parameters or a URL on the command line.

Only the URL, which is the administrator's, may name files. No error repeats a value, since any of them may be
a misplaced password.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from jobtide.connectors.aws.keys import REGION, Access, parse_access
from jobtide.connectors.hosts import Address
from jobtide.connectors.identity import Identity
from jobtide.connectors.keys import Grant, Tls, enables_tls, invalid, trimmed
from jobtide.connectors.urls import FILE_KEYS, TLS_KEYS, read_keys
from jobtide.pipeline.records.problem import ProblemError

SERVERS_MAX = 32
MSK_IAM = "aws_msk_iam"
_MSK_HOST = re.compile(rf".+\.kafka(-serverless)?\.{REGION}\.amazonaws\.com(\.cn)?")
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
    aws: Access | None = None  # for MSK's IAM, in place of `oauth`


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
    if (given.get("sasl"), given.get("saslTokenProvider")) == ("oauthbearer", MSK_IAM):
        return Endpoint(servers, tls, _msk_login(parse_access(parameters), servers, tls))
    return Endpoint(servers, tls, _login(given))


def _msk_login(access: Access, servers: tuple[Address, ...], tls: Tls | None) -> Login:
    """Whoever gets the token can use it on any cluster that trusts its signer."""
    access.host_of("kafka")
    if tls is None:
        raise invalid(f"tls must be enable with saslTokenProvider {MSK_IAM}")
    is_msk = tls.verify and not tls.ca and all(_MSK_HOST.fullmatch(each.host) for each in servers)
    if isinstance(access.login, Identity) and access.login.is_controllers and not is_msk:
        raise invalid(
            "bootstrapServers must be MSK's own names, with no ca or unsafeSsl, for the controller's identity"
        )
    return Login(_MECHANISMS["oauthbearer"], "", "", aws=access)


def check_topic(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9._-]{1,249}", name) or name in (".", ".."):
        raise ValueError("must be one name of up to 249 letters, digits, dots, dashes and underscores")
    return name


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
    if given.get("saslTokenProvider", "bearer") != "bearer":
        raise invalid(f"saslTokenProvider must be bearer or {MSK_IAM}")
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


_URL = re.compile(
    r"kafka://(?:(?P<login>[^/?#]*)@)?(?P<servers>[^/?#@]+)/(?P<topic>[^/?#@]+)(?:\?(?P<query>[^#]*))?"
)
_SASL_KEYS = (
    "username",
    "password",
    "saslTokenProvider",
    "oauthTokenEndpointUri",
    "scopes",
    "oauthExtensions",
)
_KEYS = ("tls", *TLS_KEYS, "sasl", *_SASL_KEYS, *FILE_KEYS)


def url_parameters(url: str) -> dict[str, str]:
    """The URL as a trigger's parameters. A `ValueError` says what is wrong, and repeats no value."""
    parts = _URL.fullmatch(url)
    if parts is None:
        raise ValueError(
            "must be kafka://[USER:PASSWORD@]HOST:PORT[,HOST:PORT]/TOPIC[?KEY=VALUE&...], "
            "with any / ? # % in the user or password percent-escaped"
        )
    given = read_keys(parts["login"] or "", parts["query"] or "", _KEYS)
    if given.get("saslTokenProvider") == MSK_IAM:
        raise ValueError(f"saslTokenProvider {MSK_IAM} is for triggers, and not supported in a URL")
    # Going on without them would send in the clear what was meant to be protected.
    for keys, switch, off in ((TLS_KEYS, "tls", "disable"), (_SASL_KEYS, "sasl", "none")):
        if given.get(switch, off) == off and (unused := [key for key in keys if key in given]):
            raise ValueError(f"{unused[0]} has no effect without {switch}= in the query")
    try:
        return given | {"bootstrapServers": parts["servers"], "topic": check_topic(parts["topic"])}
    except ValueError as error:
        raise ValueError(f"the topic {error}") from None


def parse_url(url: str) -> tuple[Endpoint, str]:
    """The cluster and the topic."""
    given = url_parameters(url)
    try:
        return parse_endpoint(given, unsafe_ssl=given.get("unsafeSsl") == "true"), given["topic"]
    except ProblemError as error:
        raise ValueError(str(error).replace("bootstrapServers", "the servers")) from None
