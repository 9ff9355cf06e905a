"""The `kafka` trigger's connector: a monitor for each trigger, on as few connections as possible."""

import asyncio
from collections.abc import Mapping
from functools import partial

from jobtide.connectors.hosts import AllowedHosts
from jobtide.connectors.kafka.client import Client
from jobtide.connectors.kafka.cluster import Cluster
from jobtide.connectors.kafka.dialer import Dialer
from jobtide.connectors.kafka.endpoint import Endpoint, group_of, parse_endpoint, topic_of
from jobtide.connectors.kafka.monitor import LagMonitor
from jobtide.connectors.kafka.survey import Survey
from jobtide.connectors.queues import Monitor, Reporter
from jobtide.pipeline.specs.kafka import KafkaSettings
from jobtide.pipeline.specs.trigger import TriggerSettings


class KafkaConnector:
    def __init__(self, allowed: AllowedHosts) -> None:
        self._allowed = allowed
        self._clusters: dict[Endpoint, tuple[Cluster, set[LagMonitor]]] = {}
        self._closing: set[asyncio.Task[None]] = set()

    @property
    def connections_count(self) -> int:
        """Those that are open now."""
        return sum(cluster.client.connections_count for cluster, _ in self._clusters.values())

    def monitor(
        self, settings: TriggerSettings, parameters: Mapping[str, str], reporter: Reporter
    ) -> Monitor:
        assert isinstance(settings, KafkaSettings)
        endpoint = parse_endpoint(parameters, unsafe_ssl=settings.unsafe_ssl)
        group, topic = group_of(parameters), topic_of(settings, parameters)
        if endpoint not in self._clusters:
            self._clusters[endpoint] = (Cluster(Client(Dialer(endpoint, self._allowed))), set())
        cluster, monitors = self._clusters[endpoint]
        survey = Survey(cluster.client, settings, group, topic)
        monitor = LagMonitor(cluster, survey, reporter, partial(self._release, endpoint))
        monitors.add(monitor)
        return monitor

    async def aclose(self) -> None:
        for _, monitors in list(self._clusters.values()):
            for monitor in list(monitors):
                monitor.close()
        if self._closing:
            await asyncio.wait(self._closing)

    def _release(self, endpoint: Endpoint, monitor: LagMonitor) -> None:
        cluster, monitors = self._clusters[endpoint]
        monitors.remove(monitor)
        ending = [monitor.task]
        if not monitors:
            del self._clusters[endpoint]
            ending += cluster.close()
        for task in ending:
            self._closing.add(task)
            task.add_done_callback(self._closing.discard)
