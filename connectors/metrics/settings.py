"""`prometheus` and `metrics-api`, and their request with KEDA's ways to log in. No error repeats a value."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Annotated, ClassVar, Self
from urllib.parse import unquote, urlsplit

from pydantic import AfterValidator, Field, model_validator

from jobtide.connectors.hosts import Address, checked_url
from jobtide.connectors.keys import Grant, Timeout, Tls, invalid, or_invalid, trimmed
from jobtide.connectors.metrics.locations import Format, check_location
from jobtide.connectors.numbers import NumberType, Target, name_of
from jobtide.connectors.queues import Context, Queue, from_field
from jobtide.pipeline.specs.base import Duration
from jobtide.pipeline.specs.trigger import Source

Pairs = tuple[tuple[str, str], ...]

_PLAIN = Source.METADATA | Source.REFERENCE
_SECRETS = ("bearerToken", "token", "username", "password", "ca", "cert", "key", "keyPassword")
_OAUTH = ("oauthTokenURI", "clientID", "clientSecret", "scopes", "endpointParams")


@dataclass(frozen=True, slots=True)
class Request:
    address: Address
    url: str = field(repr=False)  # with no login in it
    tls: Tls
    headers: Pairs = field(repr=False)
    query: Pairs = field(repr=False)  # besides the URL's own
    login: tuple[str, str] | None = field(repr=False)
    grant: Grant | None


def _pairs_of(given: Mapping[str, str], key: str) -> list[tuple[str, str]]:
    items = [each.partition("=") for each in given.get(key, "").split(",") if each.strip()]
    if not all(name.strip() and equals for name, equals, _ in items):
        raise invalid(f"{key} must be NAME=VALUE, with commas between")
    return [(name.strip(), value.strip()) for name, _, value in items]


def _header(key: str, name: str, value: str) -> tuple[str, str]:
    is_framing = name.lower() in ("content-length", "transfer-encoding")
    if is_framing or not (re.fullmatch(r"[\w!#$%&'*+.^`|~-]+", name, re.ASCII) and value.isprintable()):
        raise invalid(f"{key} must make an HTTP header: a plain name, and a value of one line")
    return name, value


def _refused(why: str) -> AfterValidator:
    def refuse(value: object) -> object:
        if value:
            raise ValueError(f"isn't supported: {why}")
        return value

    return AfterValidator(refuse)


class HttpSettings(NumberType):
    URL: ClassVar[str]
    MODES_KEY: ClassVar[str]
    MODES: ClassVar[tuple[str, ...]]
    SAMPLES: ClassVar[dict[str, tuple[str, ...]]] = {
        **dict.fromkeys(("serverAddress", "url", "oauthTokenURI"), ("http://unknown.invalid",)),
        **dict.fromkeys(("bearerToken", "token", "username", "cert", "key", "apiKey"), ("unknown",)),
        **dict.fromkeys(("customAuthHeader", "customAuthValue", "clientID"), ("unknown",)),
    }

    unsafe_ssl: bool = False
    timeout: Timeout

    def locate(self, parameters: Mapping[str, str]) -> Request:
        given, url_key, modes_key, modes = trimmed(parameters), self.URL, self.MODES_KEY, self.MODES
        with or_invalid(f"{url_key} must be an http(s):// URL"):
            url = urlsplit(given.get(url_key, ""))
            address, checked = checked_url(url._replace(netloc=url.netloc.rpartition("@")[2], fragment=""))
        chosen = {each.strip() for each in given.get(modes_key, "").split(",")} - {""}
        if not chosen <= set(modes):
            raise invalid(f"{modes_key} must be among {', '.join(modes)}, with commas between")
        if len(chosen & {"bearer", "basic", "oauth"}) > 1:
            raise invalid(f"{modes_key} must have only one of bearer, basic and oauth")

        def need(mode: str, *keys: str) -> str:
            if value := next(filter(None, map(given.get, keys)), None):
                return value
            raise invalid(f"{modes_key} has {mode}, which needs the parameter {keys[0]}")

        headers = [_header("customHeaders", *each) for each in _pairs_of(given, "customHeaders")]
        query = _pairs_of(given, "queryParameters")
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
        if "oauth" in chosen:
            need("oauth", "clientID")
        grant = Grant.of(given) if "oauth" in chosen else None
        tls = Tls.from_parameters(given, verify=not self.unsafe_ssl)
        return Request(address, checked, tls, tuple(headers), tuple(query), login, grant)


class PrometheusSettings(HttpSettings):
    """The result of a PromQL query."""

    URL, MODES_KEY, MODES = "serverAddress", "authModes", ("bearer", "basic", "tls", "custom", "oauth")
    PARAMETERS: ClassVar[dict[str, Source]] = {
        **dict.fromkeys(("serverAddress", "authModes", "customHeaders", "queryParameters"), _PLAIN),
        **dict.fromkeys((*_SECRETS, *_OAUTH, "customAuthHeader", "customAuthValue"), Source.REFERENCE),
    }
    REQUIRED = ("serverAddress",)
    IGNORED_KEYS = ("metricName",)

    query: str = Field(max_length=10_000)
    threshold: Target
    activation_threshold: float = Field(0.0, ge=0)
    namespace: str = ""
    ignore_null_values: bool = True
    max_age: Duration = 30.0  # a usual scrape interval
    aws_region: Annotated[str, _refused("put a SigV4 proxy in front of the server")] = ""

    queue: ClassVar = from_field("query", name_of)
    target: ClassVar = from_field("threshold", float)
    activation: ClassVar = from_field("activation_threshold", float)

    def open(self, context: Context) -> Queue:
        from jobtide.connectors.metrics.queues import PrometheusQueue

        return PrometheusQueue(self, context)


class MetricsApiSettings(HttpSettings):
    """A number in the reply of an HTTP API."""

    URL, MODES_KEY, MODES = "url", "authMode", ("bearer", "basic", "tls", "apiKey")
    PARAMETERS: ClassVar[dict[str, Source]] = {
        **dict.fromkeys(("url", "authMode", "method", "keyParamName"), _PLAIN),
        **dict.fromkeys((*_SECRETS, "apiKey"), Source.REFERENCE),
    }
    REQUIRED = ("url",)
    IGNORED_KEYS = ("aggregationType",)

    value_location: str = Field(max_length=1000)
    format: Format = "json"
    target_value: Target
    activation_target_value: float = Field(0.0, ge=0)
    aggregate_from_kube_service_endpoints: Annotated[bool, _refused("ask one URL for the total")] = False

    queue: ClassVar = from_field("value_location", name_of)
    target: ClassVar = from_field("target_value", float)
    activation: ClassVar = from_field("activation_target_value", float)

    @model_validator(mode="after")
    def _check_location(self) -> Self:
        check_location(self.value_location, self.format)
        return self

    def open(self, context: Context) -> Queue:
        from jobtide.connectors.metrics.queues import ApiQueue

        return ApiQueue(self, context)


TYPES = {"prometheus": PrometheusSettings, "metrics-api": MetricsApiSettings}
