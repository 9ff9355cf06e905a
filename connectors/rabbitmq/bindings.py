"""Where a work queue's messages come from, as `managementHost` tells it, if a tap can do no harm there."""

import asyncio
from collections.abc import Callable

from pydantic import BaseModel, TypeAdapter

from jobtide.connectors.queues import unexpected
from jobtide.connectors.rabbitmq.management import REQUEST_COST, ManagementApi, has_single_consumer
from jobtide.connectors.rabbitmq.settings import AmqpName, RabbitSettings
from jobtide.connectors.rabbitmq.tap import Route
from jobtide.pipeline.records.problem import Problem, ProblemError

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
    """`tell` also learns whether the queue has a single active consumer."""
    problem, is_single = None, None
    while True:
        routes: tuple[Route, ...] = ()
        try:
            routes, problem = await _find(api, settings), None
            if is_single is None:  # It can't change while the queue exists.
                is_single = await has_single_consumer(api, settings)
        except ProblemError as error:
            problem, is_single = error.problem, None
        except Exception as error:
            problem = unexpected(error, problem, f"find the bindings of queue {settings.queue_name!r}")
        warning = problem and Problem(problem.reason, f"{problem.message}; probing instead of listening")
        tell(routes, warning, bool(is_single))
        await asyncio.sleep(RECHECK_S)


async def _find(api: ManagementApi, settings: RabbitSettings) -> tuple[Route, ...]:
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
