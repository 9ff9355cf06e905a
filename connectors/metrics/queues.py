"""Asking Prometheus, or any HTTP API, for one number."""

import math
from dataclasses import replace
from functools import partial

import orjson
from yarl import URL

from jobtide.connectors.hosts import understood
from jobtide.connectors.http import HttpError, Sessions, basic, fetch, oauth_tokens
from jobtide.connectors.keys import Tls
from jobtide.connectors.metrics.locations import find
from jobtide.connectors.metrics.settings import HttpSettings, MetricsApiSettings, PrometheusSettings
from jobtide.connectors.queues import Cause, Context, Measurement, Queue
from jobtide.connectors.rates import Budget
from jobtide.pipeline.records.problem import Problem, ProblemError

_CONNECTIONS_MAX = 16
_REPLY_BYTES_MAX = 2**20
_SLOW_REPLY_BYTES_MAX = 2**15  # of YAML and XML, whose parsing holds up every other ScaledJob
_REASONS = {401: "AuthenticationFailed", 403: "AccessRefused", 404: "QueueNotFound"}


class _HttpQueue(Queue):
    timeout_s = None

    def __init__(self, title: str, settings: HttpSettings, context: Context) -> None:
        request = settings.locate(context.parameters)
        context.allowed.check(*request.address)
        if request.grant:
            context.allowed.check(*request.grant.address)
        self._title = f"{title} at {request.address}"
        self._url = URL(request.url).extend_query(request.query)
        self._headers = dict(request.headers)
        if request.login:
            self._headers["Authorization"] = basic(*request.login)
        tls = context.share(Tls.context, request.tls) if self._url.scheme == "https" else None
        self._tokens = request.grant and context.share(oauth_tokens, request.grant, tls)
        # By namespace, so that one tenant's slow queries can't hold all the connections.
        sessions = context.share(Sessions, (context.namespace, request.address), _CONNECTIONS_MAX)
        self._fetch = partial(fetch, sessions.session, "GET", timeout_s=settings.timeout, ssl=tls or True)
        self.budget = context.share(Budget, request.address)

    async def _get(self, bytes_max: int, reasons: dict[int, str] = _REASONS) -> bytes:
        headers = {"Authorization": f"Bearer {await self._tokens.get()}"} if self._tokens else {}
        try:
            return await self._fetch(self._url, bytes_max=bytes_max, headers=self._headers | headers)
        except HttpError as error:
            if self._tokens and error.status == 401:
                self._tokens.forget()
            reason = reasons.get(error.status or 0, error.reason)
            raise ProblemError(reason, f"{self._title}: {error}") from None


class PrometheusQueue(_HttpQueue):
    def __init__(self, settings: PrometheusSettings, context: Context) -> None:
        super().__init__("Prometheus", settings, context)
        self._settings = settings
        query = {"query": settings.query} | ({"namespace": settings.namespace} if settings.namespace else {})
        path = f"{self._url.raw_path.rstrip('/')}/api/v1/query"
        self._url = self._url.with_path(path, encoded=True, keep_query=True).update_query(query)

    async def read(self, cause: Cause) -> Measurement:
        body = await self._get(_REPLY_BYTES_MAX, _REASONS | dict.fromkeys((400, 422), "QueryFailed"))
        with understood(f"{self._title}: its answer isn't a query's result"):
            data = orjson.loads(body)["data"]
            series = [{"value": data["result"]}] if data["resultType"] == "scalar" else data["result"]
            if data["resultType"] not in ("scalar", "vector") or len(series) > 1:
                raise ProblemError(
                    "NotANumber", f"{self._title}: the query must give one value; wrap it in sum()"
                )
            number = float(series[0]["value"][1]) if series else math.nan
        if math.isfinite(number):
            return self._settings.measurement(number, self._title)
        message = f"{self._title}: the query gives nothing, NaN or infinity"
        if not self._settings.ignore_null_values:
            raise ProblemError("NotANumber", message)
        warning = Problem("NoData", f"{message}, which ignoreNullValues makes 0")
        return replace(self._settings.measurement(0, self._title), warning=warning)


class ApiQueue(_HttpQueue):
    def __init__(self, settings: MetricsApiSettings, context: Context) -> None:
        super().__init__("The API", settings, context)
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
