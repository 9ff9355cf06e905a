"""The management API: what it says of queues and their bindings, and what each mode makes of that."""

import asyncio
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from http import HTTPStatus
from typing import Annotated, TypeVar
from urllib.parse import quote, urlencode

import aiohttp
from pydantic import BaseModel, Field, TypeAdapter, ValidationError
from yarl import URL

from jobtide.connectors.http import HttpError, basic, fetch, oauth_tokens
from jobtide.connectors.queues import Cause, Context, Measurement, Queue, unexpected
from jobtide.connectors.rabbitmq.problems import TAP_PREFIX
from jobtide.connectors.rabbitmq.settings import AmqpName, Endpoint, RabbitSettings
from jobtide.connectors.rabbitmq.tap import Route
from jobtide.connectors.rates import Budget, Pace
from jobtide.pipeline.events.queues import Level, Partitions
from jobtide.pipeline.records.problem import Problem, ProblemError

T = TypeVar("T")

CONNECTIONS_MAX = 4
REQUEST_COST = 8  # in AMQP requests, which makes 50 a second: each has the broker check a password
REPLY_BYTES_MAX = 4 * 2**20
_TOKEN_LIFETIME_S = 3600.0  # of one that states none; a refusal ends it sooner


class ManagementApi:
    def __init__(self, endpoint: Endpoint, budget: Budget) -> None:
        assert endpoint.api
        self.endpoint = endpoint
        self.budget = budget
        self._root = f"{'https' if endpoint.tls else 'http'}://{endpoint.address}{endpoint.api.base}/api"
        tls = endpoint.tls.context() if endpoint.tls else None
        oauth = endpoint.api.oauth
        self._tokens = oauth_tokens(oauth, tls, _TOKEN_LIFETIME_S) if oauth else None
        # Waiting for a connection must not count towards a request's timeout.
        self._turns = asyncio.Semaphore(CONNECTIONS_MAX)
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(ssl=tls or True), timeout=aiohttp.ClientTimeout()
        )

    async def get(
        self,
        shape: TypeAdapter[T],
        kind: str,
        *path: str,
        query: Mapping[str, str | int],
        timeout_s: float,
        refusals: Mapping[int, tuple[str, str]],
    ) -> T:
        """`/api/KIND/VHOST/PATH`. `refusals` has a reason and a cause for the statuses that are expected."""
        segments = "/".join(quote(each, safe="") for each in (kind, self.endpoint.vhost, *path))
        url = URL(f"{self._root}/{segments}?{urlencode(query, quote_via=quote)}", encoded=True)
        try:
            async with self._turns:
                headers = await self._credentials()
                body = await fetch(
                    self._session, "GET", url, timeout_s=timeout_s, bytes_max=REPLY_BYTES_MAX, headers=headers
                )
            return shape.validate_json(body)
        except ValidationError:
            raise self.failure("BrokerUnreachable", "what answers is not the management API") from None
        except HttpError as error:
            if error.status != HTTPStatus.UNAUTHORIZED:
                raise self.failure(*refusals.get(error.status or 0, (error.reason, str(error)))) from None
            if self._tokens:
                self._tokens.forget()
            cause = "the login was refused, or the user lacks the management tag or access to the vhost"
            raise self.failure("AuthenticationFailed", cause) from None

    def failure(self, reason: str, cause: str) -> ProblemError:
        return ProblemError(reason, f"RabbitMQ's management API at {self.endpoint}: {cause}")

    async def aclose(self) -> None:
        await self._session.close()

    async def _credentials(self) -> dict[str, str]:
        if self._tokens:
            return {"Authorization": f"Bearer {await self._tokens.get()}"}
        login = self.endpoint.login
        return {"Authorization": basic(login.username, login.password)} if login else {}


STALE_S = 6.0  # a quorum queue's tick, and a second for being late
PAGE_SIZE_MAX = 500  # the broker's
PAGES_MAX = 1000
QUEUES_MAX = 50_000
# This way a classic queue is asked itself. Any other kind leaves its counts for the API every 5 s.
_WITHOUT_STATISTICS = {"disable_stats": "true", "enable_queue_totals": "true"}
_COLUMNS = (
    "name,type,arguments,messages,messages_ready,"
    "message_stats.publish_details.rate,message_stats.deliver_get_details.rate"
)

_Count = Annotated[int, Field(ge=0, le=2**48)]


class _Rate(BaseModel):
    rate: float = Field(0.0, ge=-(2**48), le=2**48)


class _Rates(BaseModel):
    publish_details: _Rate = _Rate()
    deliver_get_details: _Rate = _Rate()


class _Queue(BaseModel):
    name: AmqpName
    type: AmqpName = ""
    arguments: dict[str, object] = {}
    messages: _Count | None = None
    messages_ready: _Count = 0
    message_stats: _Rates | None = None

    @property
    def has_single_consumer(self) -> bool:
        return self.arguments.get("x-single-active-consumer") is True


class _Page(BaseModel):
    items: list[_Queue]
    page_count: int


_QUEUE, _PAGE = TypeAdapter(_Queue), TypeAdapter(_Page)


@dataclass(frozen=True, slots=True)
class Totals:
    ready: int
    unacked: int
    published_per_s: float
    delivered_per_s: float
    is_live: bool
    has_single_consumer: bool = False


async def read_totals(api: ManagementApi, settings: RabbitSettings) -> Totals:
    query = {"columns": _COLUMNS} | ({} if settings.gives_level else _WITHOUT_STATISTICS)
    queues = await (_matching if settings.use_regex else _named)(api, settings, query)
    rates = [queue.message_stats or _Rates() for queue in queues]
    operation = settings.operation
    ready = int(_combine([queue.messages_ready for queue in queues], operation))
    messages = int(_combine([queue.messages or 0 for queue in queues], operation))
    return Totals(
        ready=ready,
        unacked=max(messages - ready, 0),
        published_per_s=_combine([each.publish_details.rate for each in rates], operation),
        delivered_per_s=_combine([each.deliver_get_details.rate for each in rates], operation),
        is_live=all(queue.type == "classic" for queue in queues),
        has_single_consumer=not settings.use_regex and queues[0].has_single_consumer,
    )


def level_of(totals: Totals, settings: RabbitSettings) -> Level:
    """KEDA's metric and activity flag, for each mode but `QueueLength`."""
    published, delivered, threshold = totals.published_per_s, totals.delivered_per_s, settings.activation
    messages = totals.ready + (totals.unacked if settings.counts_unacked else 0)
    match settings.mode:
        case "MessageRate":
            metric, is_urgent = published, messages > threshold
        case "DeliverGetRate":
            metric, is_urgent = delivered, False
        case "PublishedToDeliveredRatio":
            is_urgent = published > 0 and not delivered
            metric = published / delivered if delivered else threshold if is_urgent else 0.0
        case _:
            is_urgent = not delivered
            metric = (published - delivered + messages) / delivered if delivered else threshold
    return Level(round(min(max(metric, 0.0), 2.0**48), 3), is_urgent or metric > threshold)


async def _named(api: ManagementApi, settings: RabbitSettings, query: dict[str, str]) -> list[_Queue]:
    name = settings.queue_name
    refusals = {404: ("QueueNotFound", f"queue {name!r} or the vhost doesn't exist")}
    queue = await api.get(_QUEUE, "queues", name, query=query, timeout_s=settings.timeout, refusals=refusals)
    if queue.messages is None:
        cause = "it is new, its node is down, or the broker keeps no statistics"
        raise api.failure("QueueUnavailable", f"queue {name!r} has no counts: {cause}")
    return [queue]


async def _matching(api: ManagementApi, settings: RabbitSettings, query: dict[str, str]) -> list[_Queue]:
    search: dict[str, str | int] = {
        "name": settings.queue_name,
        "use_regex": "true",
        "page_size": min(settings.page_size, PAGE_SIZE_MAX),
    }
    refusals = {
        400: ("InvalidParameter", "it refused queueName as a regular expression"),
        404: ("VhostNotAllowed", "the vhost doesn't exist"),
    }
    queues: dict[str, _Queue] = {}  # one that is declared meanwhile pushes another onto a second page
    for number in range(1, PAGES_MAX + 1):
        asked = {**query, **search, "page": number}
        await api.budget.spend(REQUEST_COST * (number > 1))  # the poller has paid for the first
        page = await api.get(_PAGE, "queues", query=asked, timeout_s=settings.timeout, refusals=refusals)
        queues |= {each.name: each for each in page.items}
        if len(queues) > QUEUES_MAX:
            raise api.failure("QueueUnavailable", f"over {QUEUES_MAX} queues match: narrow the pattern")
        if page.page_count > PAGES_MAX:
            raise api.failure("QueueUnavailable", f"over {PAGES_MAX} pages of queues match: raise pageSize")
        if number >= page.page_count:
            break
    return [queue for name, queue in queues.items() if not name.startswith(TAP_PREFIX)]


def _combine(numbers: Sequence[float], operation: str) -> float:
    if operation == "max":
        return max(numbers, default=0)
    return sum(numbers) / len(numbers) if operation == "avg" and numbers else sum(numbers)


async def has_single_consumer(api: ManagementApi, settings: RabbitSettings) -> bool:
    query = {"columns": "name,arguments", "disable_stats": "true"}
    queue = await api.get(
        _QUEUE, "queues", settings.queue_name, query=query, timeout_s=settings.timeout, refusals={}
    )
    return queue.has_single_consumer


def with_single_consumer(seen: Measurement, name: str) -> Measurement:
    """To the core it is one partition. Its standbys take nothing, however many there are."""
    cause = f"queue {name!r} has a single active consumer, so one Job runs at a time"
    warning = seen.warning or Problem("SingleActiveConsumer", cause)
    return replace(seen, partitions=Partitions(min(seen.ready, 1), 1), warning=warning)


class HttpQueue(Queue):
    follows_polling_interval = False
    timeout_s = None

    def __init__(self, settings: RabbitSettings, context: Context, endpoint: Endpoint) -> None:
        self.budget = context.share(Budget, endpoint.address)
        self._api, self._settings = context.share(ManagementApi, endpoint, self.budget), settings
        # Rates change only every 5 s, and a pattern makes the broker list every queue.
        interval_s = 1.0 if settings.needs_http else 0.25
        self.pace = Pace(0.05, interval_s, interval_s, least_s=0.05, cost=REQUEST_COST)

    async def read(self, cause: Cause) -> Measurement:
        totals = await read_totals(self._api, self._settings)
        if self._settings.gives_level:
            return Measurement(level=level_of(totals, self._settings))
        seen = Measurement(totals.ready, unacked=totals.unacked, age_s=0.0 if totals.is_live else STALE_S)
        return with_single_consumer(seen, self._settings.queue_name) if totals.has_single_consumer else seen


RECHECK_S = 4.0
ROUTES_MAX = 32  # each is bound again every few seconds
_COPYING_TYPES = ("direct", "topic", "fanout")


class _Binding(BaseModel):
    source: AmqpName
    routing_key: AmqpName


class _Exchange(BaseModel):
    type: AmqpName


_BINDINGS, _EXCHANGE = TypeAdapter(list[_Binding]), TypeAdapter(_Exchange)


async def follow_bindings(
    api: ManagementApi,
    settings: RabbitSettings,
    tell: Callable[[tuple[Route, ...], Problem | None, bool], None],
) -> None:
    """Where a queue's messages come from, if a tap can do no harm there.

    `tell` also learns whether the queue has a single active consumer.
    """
    problem, is_single = None, None
    while True:
        routes: tuple[Route, ...] = ()
        try:
            routes, problem = await _find_routes(api, settings), None
            if is_single is None:  # It can't change while the queue exists.
                is_single = await has_single_consumer(api, settings)
        except ProblemError as error:
            problem, is_single = error.problem, None
        except Exception as error:
            problem = unexpected(error, problem, f"find the bindings of queue {settings.queue_name!r}")
        warning = problem and Problem(problem.reason, f"{problem.message}; probing instead of listening")
        tell(routes, warning, bool(is_single))
        await asyncio.sleep(RECHECK_S)


async def _find_routes(api: ManagementApi, settings: RabbitSettings) -> tuple[Route, ...]:
    queue, named, key = settings.queue_name, settings.exchange, settings.routing_key
    missing = {404: ("BindingNotFound", f"it doesn't know queue {queue!r}")}
    await api.budget.spend(REQUEST_COST)
    bindings = await api.get(
        _BINDINGS, "queues", queue, "bindings", query={}, timeout_s=settings.timeout, refusals=missing
    )
    # Every queue is bound to the default exchange, which has no name and can't be tapped.
    routes = sorted({Route(each.source, each.routing_key) for each in bindings if each.source})
    routes = [route for route in routes if named in ("", route.exchange)]
    exchanges = [named] if named else sorted({route.exchange for route in routes})
    if len(routes) > ROUTES_MAX and key is None:
        raise api.failure("TapFailed", f"queue {queue!r} has more than {ROUTES_MAX} bindings")
    types = [await _checked_type(api, exchange, settings.timeout) for exchange in exchanges]
    if key is not None:
        routes = [route for route in routes if route.key == key or types == ["fanout"]][:1]
    if named and not routes:
        how = "" if key is None else f" with routingKey {key!r}"
        raise api.failure("BindingNotFound", f"queue {queue!r} is not bound to exchange {named!r}{how}")
    return tuple(routes)


async def _checked_type(api: ManagementApi, name: str, timeout_s: float) -> str:
    missing = {404: ("ExchangeNotFound", f"exchange {name!r} doesn't exist")}
    await api.budget.spend(REQUEST_COST)
    exchange = await api.get(
        _EXCHANGE, "exchanges", name, query={"disable_stats": "true"}, timeout_s=timeout_s, refusals=missing
    )
    if exchange.type not in _COPYING_TYPES:
        cause = f"exchange {name!r} is of type {exchange.type!r}, not direct, topic or fanout"
        raise api.failure("ExchangeNotTappable", cause)
    return exchange.type
