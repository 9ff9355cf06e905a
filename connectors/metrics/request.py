"""The request that a trigger makes, with KEDA's ways to log in. No error repeats a value."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from urllib.parse import unquote, urlsplit

from jobtide.connectors.hosts import Address
from jobtide.connectors.keys import HTTP_PORTS, Grant, Tls, invalid, trimmed

Pairs = tuple[tuple[str, str], ...]


@dataclass(frozen=True, slots=True)
class Request:
    address: Address
    url: str = field(repr=False)  # with no login in it
    tls: Tls
    headers: Pairs = field(repr=False)
    query: Pairs = field(repr=False)  # besides the URL's own
    login: tuple[str, str] | None = field(repr=False)
    grant: Grant | None


def parse_request(
    parameters: Mapping[str, str], url_key: str, modes_key: str, modes: Collection[str], *, verify: bool
) -> Request:
    given = trimmed(parameters)
    try:
        url = urlsplit(given.get(url_key, ""))
        address = Address.parse(url.netloc.rpartition("@")[2], HTTP_PORTS[url.scheme])
    except (ValueError, KeyError):
        raise invalid(f"{url_key} must be an http(s):// URL") from None
    chosen = {each.strip() for each in given.get(modes_key, "").split(",")} - {""}
    if not chosen <= set(modes):
        raise invalid(f"{modes_key} must be among {', '.join(modes)}, with commas between")
    if len(chosen & {"bearer", "basic", "oauth"}) > 1:
        raise invalid(f"{modes_key} must have only one of bearer, basic and oauth")

    def need(mode: str, *keys: str) -> str:
        if value := next(filter(None, map(given.get, keys)), None):
            return value
        raise invalid(f"{modes_key} has {mode}, which needs the parameter {keys[0]}")

    headers = [_header("customHeaders", *each) for each in pairs_of(given, "customHeaders")]
    query = pairs_of(given, "queryParameters")
    login = (unquote(url.username), unquote(url.password or "")) if url.username else None
    if "bearer" in chosen:
        headers.append(
            _header("bearerToken", "Authorization", f"Bearer {need('bearer', 'bearerToken', 'token')}")
        )
    if "basic" in chosen:
        login = need("basic", "username"), given.get("password", "")
    if "custom" in chosen:
        name, value = need("custom", "customAuthHeader"), need("custom", "customAuthValue")
        headers.append(_header("customAuthHeader", name, value))
    if "apiKey" in chosen:
        key, method = need("apiKey", "apiKey"), given.get("method", "header")
        if method == "query":
            query.append((given.get("keyParamName", "api_key"), key))
        elif method == "header":
            headers.append(_header("apiKey", given.get("keyParamName", "X-API-KEY"), key))
        else:
            raise invalid("method must be header or query")
    if "tls" in chosen:
        need("tls", "cert")
    grant = _grant(given, need("oauth", "clientID")) if "oauth" in chosen else None
    checked = url._replace(netloc=str(address), fragment="").geturl()  # the host called is the host checked
    tls = Tls.from_parameters(given, verify=verify)
    return Request(address, checked, tls, tuple(headers), tuple(query), login, grant)


def pairs_of(given: Mapping[str, str], key: str) -> list[tuple[str, str]]:
    items = [each.partition("=") for each in given.get(key, "").split(",") if each.strip()]
    if not all(name.strip() and equals for name, equals, _ in items):
        raise invalid(f"{key} must be NAME=VALUE, with commas between")
    return [(name.strip(), value.strip()) for name, _, value in items]


def _header(key: str, name: str, value: str) -> tuple[str, str]:
    is_framing = name.lower() in ("content-length", "transfer-encoding")
    if is_framing or not (re.fullmatch(r"[\w!#$%&'*+.^`|~-]+", name, re.ASCII) and value.isprintable()):
        raise invalid(f"{key} must make an HTTP header: a plain name, and a value of one line")
    return name, value


def _grant(given: Mapping[str, str], client_id: str) -> Grant:
    try:
        return Grant.of(urlsplit(given.get("oauthTokenURI", "")), client_id, given)
    except ValueError:
        raise invalid("oauthTokenURI must be an http(s):// URL with no user or password in it") from None
