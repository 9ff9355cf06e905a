"""The `rabbitmq` trigger's connector: a monitor for each queue, on as few connections as possible."""

import asyncio
from collections.abc import Mapping
from weakref import WeakValueDictionary

from jobtide.connectors.hosts import Address, AllowedHosts
from jobtide.connectors.queues import Monitor, Reporter
from jobtide.connectors.rabbitmq.broker import Broker
from jobtide.connectors.rabbitmq.budget import Budget
from jobtide.connectors.rabbitmq.endpoint import Endpoint, parse_trigger
from jobtide.connectors.rabbitmq.http_monitor import HttpMonitor
from jobtide.connectors.rabbitmq.management import ManagementApi
from jobtide.connectors.rabbitmq.monitor import QueueMonitor
from jobtide.connectors.rabbitmq.routes import follow_routes
from jobtide.pipeline.specs.rabbitmq import RabbitSettings
from jobtide.pipeline.specs.trigger import TriggerSettings


class RabbitConnector:
    def __init__(self, allowed: AllowedHosts) -> None:
        self._allowed = allowed
        self._brokers: dict[Endpoint, Broker] = {}
        self._apis: dict[Endpoint, ManagementApi] = {}
        self._api_users: set[asyncio.Task[None]] = set()
        self._finders: dict[QueueMonitor, asyncio.Task[None]] = {}  # of routes
        self._budgets: WeakValueDictionary[Address, Budget] = WeakValueDictionary()
        self._closing: set[asyncio.Task[None]] = set()

    @property
    def connections_count(self) -> int:
        """Those that are open now."""
        return sum(broker.is_connected for broker in self._brokers.values())

    def monitor(
        self, settings: TriggerSettings, parameters: Mapping[str, str], reporter: Reporter
    ) -> Monitor:
        assert isinstance(settings, RabbitSettings)
        endpoint, management = parse_trigger(settings, parameters)
        for place in (endpoint, management, endpoint.api.oauth if endpoint.api else None):
            if place:
                self._allowed.check(*place.address)
        if endpoint.api:
            api = self._api(endpoint)
            reader = HttpMonitor(api, settings, reporter)
            self._hold(api, reader.task)
            return reader
        if endpoint not in self._brokers:
            self._brokers[endpoint] = Broker(endpoint, self._budget(endpoint))
        monitor = QueueMonitor(
            endpoint,
            settings,
            reporter,
            lambda closed: self._release(endpoint, closed),
            awaits_routes=bool(management),
        )
        self._brokers[endpoint].add(monitor)
        if management:
            api = self._api(management)
            self._finders[monitor] = asyncio.create_task(follow_routes(api, settings, monitor.reroute))
            self._hold(api, self._finders[monitor])
        return monitor

    async def aclose(self) -> None:
        for broker in list(self._brokers.values()):
            for monitor in list(broker.monitors):
                monitor.close()
        for task in self._api_users:
            task.cancel()
        while self._closing or self._api_users:
            await asyncio.wait(self._closing | self._api_users)

    def _budget(self, endpoint: Endpoint) -> Budget:
        return self._budgets.setdefault(endpoint.address, Budget())

    def _api(self, endpoint: Endpoint) -> ManagementApi:
        if endpoint not in self._apis:
            self._apis[endpoint] = ManagementApi(endpoint, self._budget(endpoint))
        return self._apis[endpoint]

    def _hold(self, api: ManagementApi, user: asyncio.Task[None]) -> None:
        """Its connections are closed when the last task that uses them has ended."""

        def let_go(user: asyncio.Task[None]) -> None:
            self._api_users.remove(user)
            api.users_count -= 1
            if not api.users_count:
                del self._apis[api.endpoint]
                self._await_closing(asyncio.create_task(api.aclose()))

        api.users_count += 1
        self._api_users.add(user)
        user.add_done_callback(let_go)

    def _await_closing(self, task: asyncio.Task[None]) -> None:
        self._closing.add(task)
        task.add_done_callback(self._closing.discard)

    def _release(self, endpoint: Endpoint, monitor: QueueMonitor) -> None:
        if finder := self._finders.pop(monitor, None):
            finder.cancel()
        broker = self._brokers[endpoint]
        broker.remove(monitor)
        if not broker.monitors:
            del self._brokers[endpoint]
            broker.task.cancel()
            self._await_closing(broker.task)
