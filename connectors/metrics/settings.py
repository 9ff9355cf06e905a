"""The declarations of `prometheus` and `metrics-api`."""

from collections.abc import Mapping
from typing import Annotated, ClassVar, Self

from pydantic import AfterValidator, Field, model_validator

from jobtide.connectors.keys import DEFAULT_TIMEOUT_S, Timeout
from jobtide.connectors.metrics.locations import Format, check_location
from jobtide.connectors.metrics.request import Request, parse_request
from jobtide.connectors.numbers import NumberType, Target, name_of
from jobtide.connectors.queues import Context, Queue
from jobtide.pipeline.specs.base import Duration
from jobtide.pipeline.specs.trigger import Source

_PLAIN = Source.METADATA | Source.REFERENCE
_SECRETS = ("bearerToken", "token", "username", "password", "ca", "cert", "key", "keyPassword")
_OAUTH = ("oauthTokenURI", "clientID", "clientSecret", "scopes", "endpointParams")


def _refused(why: str) -> AfterValidator:
    def refuse(value: object) -> object:
        if value:
            raise ValueError(f"isn't supported: {why}")
        return value

    return AfterValidator(refuse)


class _Http(NumberType):
    URL: ClassVar[str]
    MODES_KEY: ClassVar[str]
    MODES: ClassVar[tuple[str, ...]]
    SAMPLES: ClassVar[dict[str, tuple[str, ...]]] = {
        **dict.fromkeys(("serverAddress", "url", "oauthTokenURI"), ("http://unknown.invalid",)),
        **dict.fromkeys(("bearerToken", "token", "username", "cert", "key", "apiKey"), ("unknown",)),
        **dict.fromkeys(("customAuthHeader", "customAuthValue", "clientID"), ("unknown",)),
    }

    unsafe_ssl: bool = False
    timeout: Timeout = DEFAULT_TIMEOUT_S

    def check(self, parameters: Mapping[str, str]) -> None:
        self._request(parameters)

    def _request(self, parameters: Mapping[str, str]) -> Request:
        return parse_request(parameters, self.URL, self.MODES_KEY, self.MODES, verify=not self.unsafe_ssl)


class PrometheusSettings(_Http):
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

    @property
    def queue(self) -> str:
        return name_of(self.query)

    @property
    def target(self) -> float:
        return self.threshold

    @property
    def activation(self) -> float:
        return self.activation_threshold

    def open(self, context: Context) -> Queue:
        from jobtide.connectors.metrics.queues import PrometheusQueue

        return PrometheusQueue(self, self._request(context.parameters), context)


class MetricsApiSettings(_Http):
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

    @model_validator(mode="after")
    def _check_location(self) -> Self:
        check_location(self.value_location, self.format)
        return self

    @property
    def queue(self) -> str:
        return name_of(self.value_location)

    @property
    def target(self) -> float:
        return self.target_value

    @property
    def activation(self) -> float:
        return self.activation_target_value

    def open(self, context: Context) -> Queue:
        from jobtide.connectors.metrics.queues import ApiQueue

        return ApiQueue(self, self._request(context.parameters), context)


TYPES = {"prometheus": PrometheusSettings, "metrics-api": MetricsApiSettings}
