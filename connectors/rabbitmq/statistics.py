"""What the management API says of a trigger's queues, and what each mode makes of it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated

from pydantic import BaseModel, Field, TypeAdapter

from jobtide.connectors.rabbitmq.management import ManagementApi
from jobtide.connectors.rabbitmq.problems import TAP_PREFIX
from jobtide.pipeline.events.queues import Level
from jobtide.pipeline.specs.rabbitmq import AmqpName, RabbitSettings

PAGE_SIZE_MAX = 500  # the broker's
PAGES_MAX = 1000
QUEUES_MAX = 50_000
# This way a classic queue is asked itself. Any other kind leaves its counts for the API every 5 s.
_WITHOUT_STATISTICS = {"disable_stats": "true", "enable_queue_totals": "true"}
_COLUMNS = (
    "name,type,messages,messages_ready,"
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
    messages: _Count | None = None
    messages_ready: _Count = 0
    message_stats: _Rates | None = None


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
