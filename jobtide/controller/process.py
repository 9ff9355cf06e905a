"""What the long-running commands share."""

import asyncio
import signal

from jobtide.connectors.cron import CronConnector
from jobtide.connectors.hosts import AllowedHosts
from jobtide.connectors.kafka.connector import KafkaConnector
from jobtide.connectors.kafka.courier import KafkaCourier
from jobtide.connectors.parcels import Courier
from jobtide.connectors.queues import QueueConnector
from jobtide.connectors.rabbitmq.connector import RabbitConnector
from jobtide.connectors.rabbitmq.courier import RabbitCourier


def stop_on_signals() -> asyncio.Event:
    stop = asyncio.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, stop.set)
    return stop


def queue_connectors(allowed: AllowedHosts) -> dict[str, QueueConnector]:
    """By trigger type."""
    return {"rabbitmq": RabbitConnector(allowed), "kafka": KafkaConnector(allowed), "cron": CronConnector()}


def couriers(allowed: AllowedHosts) -> dict[str, Courier]:
    """By trigger type."""
    return {"rabbitmq": RabbitCourier(allowed), "kafka": KafkaCourier(allowed)}
