"""Asking Prometheus, or any HTTP API, for one number."""

import math
from dataclasses import replace
from typing import TYPE_CHECKING

import orjson
from yarl import URL

from jobtide.connectors.http import HttpError, Sessions, Tokens, basic, fetch
from jobtide.connectors.keys import Tls
from jobtide.connectors.metrics.locations import find
from jobtide.connectors.metrics.request import Request
from jobtide.connectors.queues import Cause, Context, Measurement, Queue
from jobtide.connectors.rates import Budget
from jobtide.pipeline.records.problem import Problem, ProblemError

if TYPE_CHECKING:
    from jobtide.connectors.metrics.settings import MetricsApiSettings, PrometheusSettings

_CONNECTIONS_MAX = 16
_REPLY_BYTES_MAX = 2**20
_SLOW_REPLY_BYTES_MAX = 2**15  # of YAML and XML, whose parsing holds up every other ScaledJob
_REASONS = {401: "AuthenticationFailed", 403: "AccessRefused", 404: "QueueNotFound"}


class _HttpQueue(Queue):
    timeout_s = None

    def __init__(self, title: str, request: Request, timeout_s: float, context: Context) -> None:
        context.allowed.check(*request.address)
        if request.grant:
            context.allowed.check(*request.grant.address)
        self._title, self._timeout_s = f"{title} at {request.address}", timeout_s
        self._url = URL(request.url).extend_query(request.query)
        self._headers = dict(request.headers) | (
            {"Authorization": basic(*request.login)} if request.login else {}
        )
        self._tls = context.share(Tls.context, request.tls) if self._url.scheme == "https" else None
        self._tokens = request.grant and context.share(Tokens, request.grant, self._tls)
        # By namespace, so that one tenant's slow queries can't hold all the connections.
        self._session = context.share(
            Sessions, (context.namespace, request.address), _CONNECTIONS_MAX
        ).session
        self.budget = context.share(Budget, request.address)

    async def _get(self, bytes_max: int, reasons: dict[int, str] = _REASONS) -> bytes:
        headers = self._headers | ({"Authorization": await self._tokens.bearer()} if self._tokens else {})
        try:
            return await fetch(
                self._session,
                "GET",
                self._url,
                timeout_s=self._timeout_s,
                bytes_max=bytes_max,
                headers=headers,
                ssl=self._tls or True,
            )
        except HttpError as error:
            if self._tokens and error.status == 401:
                self._tokens.forget()
            raise ProblemError(
                reasons.get(error.status or 0, error.reason), f"{self._title}: {error}"
            ) from None


class PrometheusQueue(_HttpQueue):
    def __init__(self, settings: "PrometheusSettings", request: Request, context: Context) -> None:
        super().__init__("Prometheus", request, settings.timeout, context)
        self._settings = settings
        query = {"query": settings.query} | ({"namespace": settings.namespace} if settings.namespace else {})
        path = f"{self._url.raw_path.rstrip('/')}/api/v1/query"
        self._url = self._url.with_path(path, encoded=True, keep_query=True).update_query(query)

    async def read(self, cause: Cause) -> Measurement:
        body = await self._get(_REPLY_BYTES_MAX, _REASONS | dict.fromkeys((400, 422), "QueryFailed"))
        try:
            data = orjson.loads(body)["data"]
            series = [{"value": data["result"]}] if data["resultType"] == "scalar" else data["result"]
            if data["resultType"] not in ("scalar", "vector") or len(series) > 1:
                raise ProblemError(
                    "NotANumber", f"{self._title}: the query must give one value; wrap it in sum()"
                )
            number = float(series[0]["value"][1]) if series else math.nan
        except (ValueError, TypeError, LookupError):
            raise ProblemError(
                "BrokerUnreachable", f"{self._title}: its answer isn't a query's result"
            ) from None
        if math.isfinite(number):
            return self._settings.measurement(number, self._title)
        message = f"{self._title}: the query gives nothing, NaN or infinity"
        if not self._settings.ignore_null_values:
            raise ProblemError("NotANumber", message)
        warning = Problem("NoData", f"{message}, which ignoreNullValues makes 0")
        return replace(self._settings.measurement(0, self._title), warning=warning)


class ApiQueue(_HttpQueue):
    def __init__(self, settings: "MetricsApiSettings", request: Request, context: Context) -> None:
        super().__init__("The API", request, settings.timeout, context)
        self._settings = settings

    async def read(self, cause: Cause) -> Measurement:
        location, format = self._settings.value_location, self._settings.format
        body = await self._get(_SLOW_REPLY_BYTES_MAX if format in ("yaml", "xml") else _REPLY_BYTES_MAX)
        try:
            value = find(body, location, format)
        except LookupError:
            raise ProblemError("QueueNotFound", f"{self._title}: its answer has no {location}") from None
        except ValueError:
            raise ProblemError("BrokerUnreachable", f"{self._title}: its answer isn't {format}") from None
        return self._settings.measurement(value, f"{self._title}: {location}")
