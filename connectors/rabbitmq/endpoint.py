"""Where a broker is and how to log in, from a trigger's parameters.

A tenant writes these. Only the parts named here are kept: aio-pika would take file names from a URL's query.
No error repeats a value, since any of them may be a misplaced password.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from urllib.parse import SplitResult, unquote, urlsplit

from connectors.hosts import is_plain_host
from connectors.tls import Tls
from pipeline.records.problem import ProblemError

_DEFAULT_PORTS = {"amqp": 5672, "amqps": 5671}
_VHOST_BYTES_MAX = 255
_GUEST = "guest"


@dataclass(frozen=True, slots=True)
class Login:
    username: str = field(repr=False)
    password: str = field(repr=False)


@dataclass(frozen=True, slots=True)
class Endpoint:
    """Triggers with equal endpoints can share a connection."""

    host: str
    port: int
    vhost: str
    login: Login | None  # None: SASL EXTERNAL, by the client certificate
    tls: Tls | None

    @property
    def address(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"

    def __str__(self) -> str:
        return f"{self.address}, vhost {self.vhost!r}"


def parse_endpoint(parameters: Mapping[str, str], *, unsafe_ssl: bool = False) -> Endpoint:
    given = {key: value.strip() for key, value in parameters.items() if value.strip()}
    try:
        url = _split(given.get("host", ""))
        _check_protocol(given.get("protocol", "auto"), url.scheme)
        tls = _tls(given, url.scheme, unsafe_ssl)
        return Endpoint(
            host=_host(url),
            port=_port(url),
            vhost=_vhost(given, url),
            login=_login(given, url, has_certificate=bool(tls and tls.cert)),
            tls=tls,
        )
    except ValueError:
        raise _invalid(
            "host must be a URL such as amqp://USER:PASSWORD@HOST:5672/VHOST, "
            "with any / ? # @ % in the user, password or vhost percent-escaped"
        ) from None


def _invalid(message: str) -> ProblemError:
    return ProblemError("InvalidParameter", message)


def _split(text: str) -> SplitResult:
    url = urlsplit(text)
    # After an unescaped / ? or # in a password, its two halves would pass for a port and a vhost.
    if "@" in url.path + url.query + url.fragment:
        raise ValueError
    return url


def _check_protocol(protocol: str, scheme: str) -> None:
    if protocol == "http" or scheme in ("http", "https"):
        raise ProblemError(
            "ProtocolNotSupported",
            "protocol http (the management API) is not supported: give an amqp:// or amqps:// host",
        )
    if protocol not in ("auto", "amqp"):
        raise _invalid("protocol must be auto or amqp")
    if scheme not in _DEFAULT_PORTS:
        raise _invalid("host must start with amqp:// or amqps://")


def _host(url: SplitResult) -> str:
    host = url.hostname or ""
    if not is_plain_host(host):
        raise ValueError
    return host


def _port(url: SplitResult) -> int:
    if url.port == 0:
        raise ValueError
    return url.port or _DEFAULT_PORTS[url.scheme]


def _vhost(given: Mapping[str, str], url: SplitResult) -> str:
    vhost = given.get("vhostName") or unquote(url.path[1:], errors="strict") or "/"
    if len(vhost.encode()) > _VHOST_BYTES_MAX:
        raise _invalid(f"the vhost must be at most {_VHOST_BYTES_MAX} bytes")
    return vhost


def _login(given: Mapping[str, str], url: SplitResult, *, has_certificate: bool) -> Login | None:
    if ("username" in given) != ("password" in given):
        raise _invalid("username and password go together: give both or neither")
    if "username" in given:
        return Login(given["username"], given["password"])
    if has_certificate and not url.password:
        return None
    return Login(
        unquote(url.username or _GUEST, errors="strict"), unquote(url.password or _GUEST, errors="strict")
    )


def _tls(given: Mapping[str, str], scheme: str, unsafe_ssl: bool) -> Tls | None:
    switch = given.get("tls", "disable")
    if switch not in ("enable", "disable"):
        raise _invalid("tls must be enable or disable")
    if switch == "disable":
        return Tls(verify=not unsafe_ssl) if scheme == "amqps" else None
    if scheme != "amqps":
        raise _invalid("tls is enable, so host must start with amqps://")
    return Tls.from_parameters(given, verify=not unsafe_ssl)
