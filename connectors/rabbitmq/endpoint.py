"""Where a broker is and how to log in, from a trigger's parameters or a URL on the command line.

A tenant writes the parameters. Only the parts named here are kept: aio-pika would take file names
from a URL's query. No error repeats a value, since any of them may be a misplaced password.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from urllib.parse import SplitResult, quote, unquote, urlsplit

from jobtide.connectors.hosts import Address
from jobtide.connectors.keys import HTTP_PORTS, Grant, Tls, enables_tls, invalid, trimmed
from jobtide.connectors.urls import FILE_KEYS, TLS_KEYS, read_keys
from jobtide.pipeline.records.problem import ProblemError

_DEFAULT_PORTS = {"amqp": 5672, "amqps": 5671, **HTTP_PORTS}
_SCHEMES = {"amqp": ("amqp", "amqps"), "http": ("http", "https"), "auto": tuple(_DEFAULT_PORTS)}
_VHOST_BYTES_MAX = 255
_GUEST = "guest"


@dataclass(frozen=True, slots=True)
class Login:
    username: str = field(repr=False)
    password: str = field(repr=False)


@dataclass(frozen=True, slots=True)
class Api:
    """What an endpoint of the management API has besides."""

    base: str = ""  # the path before `/api`, escaped
    oauth: Grant | None = None


@dataclass(frozen=True, slots=True)
class Endpoint:
    """Triggers with equal endpoints can share a connection."""

    address: Address
    vhost: str
    login: Login | None  # None: by the client certificate, or by OAuth
    tls: Tls | None
    api: Api | None = None  # None: AMQP

    def __str__(self) -> str:
        return f"{self.address}, vhost {self.vhost!r}"


def parse_endpoint(parameters: Mapping[str, str], *, unsafe_ssl: bool = False) -> Endpoint:
    given = trimmed(parameters)
    try:
        url = _split(given.get("host", ""))
        _check_protocol(given.get("protocol", "auto"), url.scheme)
        tls = _tls(given, url.scheme, unsafe_ssl)
        if "workloadIdentityResource" in given:
            raise ProblemError(
                "ProviderNotSupported",
                "workloadIdentityResource (Azure) is not supported: give a password, or oauthTokenURI",
            )
        if url.scheme in _SCHEMES["http"]:
            # The last segment is the vhost, and `//` is the default one.
            base, _, vhost = url.path.rpartition("/")
            api = Api(_base(base), _oauth(given))
            login = None if api.oauth else _login(given, url, has_certificate=False)
            return Endpoint(_address(url), _vhost(given, vhost), login, tls, api)
        if "oauthTokenURI" in given:
            raise invalid("oauthTokenURI needs the management API: give its http(s):// URL as host")
        login = _login(given, url, has_certificate=bool(tls and tls.cert))
        return Endpoint(_address(url), _vhost(given, url.path[1:]), login, tls)
    except ValueError:
        raise invalid(
            "host must be a URL such as amqp://USER:PASSWORD@HOST:5672/VHOST, "
            "with any / ? # @ % in the user, password or vhost percent-escaped"
        ) from None


def parse_management(text: str, broker: Endpoint, unsafe_ssl: bool) -> Endpoint:
    """The vhost is the broker's, and so are the login and certificates unless the URL has a login."""
    try:
        url = _split(text)
        if url.scheme not in _SCHEMES["http"]:
            raise ValueError
        login = _login({}, url, has_certificate=False) if url.username else broker.login
        tls = (broker.tls or Tls(verify=not unsafe_ssl)) if url.scheme == "https" else None
        return Endpoint(_address(url), broker.vhost, login, tls, Api(_base(url.path)))
    except ValueError:
        raise invalid("managementHost must be a URL such as http://HOST:15672") from None


def _oauth(given: Mapping[str, str]) -> Grant | None:
    if "oauthTokenURI" not in given:
        return None
    if "username" in given or "password" in given:
        raise invalid("oauthTokenURI and username or password exclude each other: give one way to log in")
    if "clientID" not in given:
        raise invalid("oauthTokenURI needs clientID")
    try:
        return Grant.of(_split(given["oauthTokenURI"]), given["clientID"], given)
    except ValueError:
        raise invalid("oauthTokenURI must be an http(s):// URL with no user or password in it") from None


def _base(path: str) -> str:
    return quote(path.rstrip("/"), safe="/%")


def _split(text: str) -> SplitResult:
    url = urlsplit(text)
    # After an unescaped / ? or # in a password, its two halves would pass for a port and a vhost.
    if "@" in url.path + url.query + url.fragment:
        raise ValueError
    return url


def _check_protocol(protocol: str, scheme: str) -> None:
    if protocol not in _SCHEMES:
        raise invalid("protocol must be auto, amqp or http")
    if scheme not in _SCHEMES[protocol]:
        starts = " or ".join(f"{each}://" for each in _SCHEMES[protocol])
        under = "" if protocol == "auto" else f" under protocol {protocol}"
        raise invalid(f"host must start with {starts}{under}")


def _address(url: SplitResult) -> Address:
    return Address.parse(url.netloc.rpartition("@")[2], _DEFAULT_PORTS[url.scheme])


def _vhost(given: Mapping[str, str], escaped: str) -> str:
    vhost = given.get("vhostName") or unquote(escaped, errors="strict") or "/"
    if len(vhost.encode()) > _VHOST_BYTES_MAX:
        raise invalid(f"the vhost must be at most {_VHOST_BYTES_MAX} bytes")
    return vhost


def _login(given: Mapping[str, str], url: SplitResult, *, has_certificate: bool) -> Login | None:
    if ("username" in given) != ("password" in given):
        raise invalid("username and password go together: give both or neither")
    if "username" in given:
        return Login(given["username"], given["password"])
    if has_certificate and not url.password:
        return None
    return Login(
        unquote(url.username or _GUEST, errors="strict"), unquote(url.password or _GUEST, errors="strict")
    )


def _tls(given: Mapping[str, str], scheme: str, unsafe_ssl: bool) -> Tls | None:
    is_secure = scheme in ("amqps", "https")
    if not enables_tls(given):
        return Tls(verify=not unsafe_ssl) if is_secure else None
    if not is_secure:
        raise invalid(f"tls is enable, so host must start with {scheme}s://")
    return Tls.from_parameters(given, verify=not unsafe_ssl)


_URL = re.compile(r"(?P<scheme>amqps?)://(?:(?P<login>[^/?#]*)@)?(?P<place>[^?#@]+)(?:\?(?P<query>[^#]*))?")
_KEYS = ("username", "password", *TLS_KEYS, *FILE_KEYS)


def parse_url(url: str, own_keys: tuple[str, ...]) -> dict[str, str]:
    """Its query keys, and the rest as a trigger's parameters. A `ValueError` repeats no value."""
    parts = _URL.fullmatch(url)
    if parts is None:
        raise ValueError(
            "must be amqp[s]://[USER:PASSWORD@]HOST[:PORT]/VHOST?KEY=VALUE, "
            "with any / ? # % in the user or password percent-escaped"
        )
    given = read_keys(parts["login"] or "", parts["query"] or "", (*own_keys, *_KEYS))
    if parts["scheme"] == "amqps":
        given["tls"] = "enable"
    elif unused := [key for key in TLS_KEYS if key in given]:
        raise ValueError(f"{unused[0]} has no effect without amqps://")
    return given | {"host": f"{parts['scheme']}://{parts['place']}"}
