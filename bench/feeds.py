"""Queues and topics in one shape, so that a part treats all sources alike."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from bench.stand import Stand
from tests.e2e.scaled_jobs import kafka_trigger, rabbit_trigger
from tests.feeds.feed import Feed as AnyFeed
from tests.servers.kafka_topics import Topics
from tests.servers.queues import Queue, Queues

TAPPED, PROBED, KAFKA = "RabbitMQ, exchange named", "RabbitMQ, default exchange", "Kafka"


@dataclass(frozen=True)
class Feed:
    source: str
    name: str  # of the queue or topic, and of its ScaledJob
    type: str
    metadata: dict[str, Any]
    publish: Callable[[int], Awaitable[Any]]  # that many messages
    counting: str = "Exact"  # what its status says once it is listened to
    secrets: dict[str, str] = field(default_factory=dict)

    @classmethod
    def of(cls, source: str, feed: AnyFeed) -> "Feed":
        return cls(source, feed.name, feed.type, feed.metadata, feed.publish, feed.counting, feed.secrets)


def feed_of_queue(stand: Stand, queues: Queues, queue: Queue) -> Feed:
    trigger = rabbit_trigger(stand.rabbitmq.url, queue)
    source, counting = (TAPPED, "Exact") if queue.exchange else (PROBED, "Estimated")
    return Feed(source, queue.name, **trigger, publish=partial(queues.publish, queue), counting=counting)


async def rabbit_feed(stand: Stand, queues: Queues, *, tapped: bool, kind: str = "classic") -> Feed:
    return feed_of_queue(stand, queues, await queues.declare(kind, exchange=tapped))


async def kafka_feed(stand: Stand, topics: Topics, *, warm_up_records: int = 0) -> Feed:
    """A broker that has just started is slow until its code is compiled, hence the warming up."""
    topic = await topics.create()
    for _ in range(warm_up_records):
        await topics.produce(topic)
    if warm_up_records:
        await topics.commit(topic, topic, {0: warm_up_records})
    trigger = kafka_trigger(stand.kafka, topic, allowIdleConsumers=True)
    return Feed(KAFKA, topic, **trigger, publish=partial(topics.produce, topic))
