"""Whether this process may act. Without leader election it always may."""

from collections.abc import Callable, Iterator

from prometheus_client.core import GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from jobtide.connectors.kubernetes.lease import Lease
from jobtide.pipeline.events import Event
from jobtide.pipeline.stage import Output


class Leadership(Collector):
    """For one term."""

    def __init__(self, lease: Lease | None) -> None:
        self._lease = lease
        self.leading = lease is None

    @property
    def problem(self) -> str | None:
        """Why a standby couldn't take over."""
        return self._lease.problem if self._lease else None

    async def win(self, is_fit: Callable[[], bool]) -> None:
        if self._lease:
            await self._lease.acquire(is_fit)
        self.leading = True

    async def run(self) -> None:
        if self._lease:
            await self._lease.keep()

    def __call__(self, event: Event, output: Output) -> None:
        """Stops the engine, so that a leader that wakes up too late announces nothing either."""
        if self._lease and self.leading:
            self._lease.check()

    def collect(self) -> Iterator[Metric]:
        yield GaugeMetricFamily("jobtide_leader", "0 on a standby.", value=self.leading)
