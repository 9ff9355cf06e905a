"""The `rabbitmq` trigger's connector: a monitor for each queue, on as few connections as possible."""

import asyncio
from collections.abc import Mapping
from weakref import WeakValueDictionary

from connectors.hosts import AllowedHosts
from connectors.queues import Monitor, Reporter
from connectors.rabbitmq.broker import Broker
from connectors.rabbitmq.budget import Budget
from connectors.rabbitmq.endpoint import Endpoint, parse_endpoint
from connectors.rabbitmq.monitor import QueueMonitor
from pipeline.specs.rabbitmq import RabbitSettings
from pipeline.specs.trigger import TriggerSettings


class RabbitConnector:
    def __init__(self, allowed: AllowedHosts) -> None:
        self._allowed = allowed
        self._brokers: dict[Endpoint, Broker] = {}
        self._budgets: WeakValueDictionary[str, Budget] = WeakValueDictionary()  # by address
        self._closing: set[asyncio.Task[None]] = set()

    @property
    def connections_count(self) -> int:
        """Those that are open now."""
        return sum(broker.is_connected for broker in self._brokers.values())

    def monitor(
        self, settings: TriggerSettings, parameters: Mapping[str, str], reporter: Reporter
    ) -> Monitor:
        assert isinstance(settings, RabbitSettings)
        endpoint = parse_endpoint(parameters, unsafe_ssl=settings.unsafe_ssl)
        self._allowed.check(endpoint.host, endpoint.port)
        if endpoint not in self._brokers:
            self._brokers[endpoint] = Broker(endpoint, self._budgets.setdefault(endpoint.address, Budget()))
        monitor = QueueMonitor(endpoint, settings, reporter, lambda closed: self._release(endpoint, closed))
        self._brokers[endpoint].add(monitor)
        return monitor

    async def aclose(self) -> None:
        for broker in list(self._brokers.values()):
            for monitor in list(broker.monitors):
                monitor.close()
        if self._closing:
            await asyncio.wait(self._closing)

    def _release(self, endpoint: Endpoint, monitor: QueueMonitor) -> None:
        broker = self._brokers[endpoint]
        broker.remove(monitor)
        if not broker.monitors:
            del self._brokers[endpoint]
            broker.task.cancel()
            self._closing.add(broker.task)
            broker.task.add_done_callback(self._closing.discard)
