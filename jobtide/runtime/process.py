"""What the long-running commands share."""

import asyncio
import signal
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from connectors.cron import CronConnector
from connectors.hosts import AllowedHosts
from connectors.kafka.connector import KafkaConnector
from connectors.kafka.courier import KafkaCourier
from connectors.kubernetes.client import KubernetesClient
from connectors.parcels import Courier
from connectors.queues import QueueConnector
from connectors.rabbitmq.connector import RabbitConnector
from connectors.rabbitmq.courier import RabbitCourier
from jobtide.errors import InputError
from pipeline.records.problem import ProblemError


def stop_on_signals() -> asyncio.Event:
    stop = asyncio.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, stop.set)
    return stop


@asynccontextmanager
async def cluster_client() -> AsyncIterator[KubernetesClient]:
    try:
        client = await KubernetesClient.connect()
    except ProblemError as error:
        raise InputError(error.problem.message) from None
    try:
        yield client
    finally:
        await client.aclose()


def queue_connectors(allowed: AllowedHosts) -> dict[str, QueueConnector]:
    """By trigger type."""
    return {"rabbitmq": RabbitConnector(allowed), "kafka": KafkaConnector(allowed), "cron": CronConnector()}


def couriers(allowed: AllowedHosts) -> dict[str, Courier]:
    """By trigger type."""
    return {"rabbitmq": RabbitCourier(allowed), "kafka": KafkaCourier(allowed)}
