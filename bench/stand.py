"""What the parts of one run share."""

from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.servers.kafka import Kafka
from tests.servers.kubernetes import Cluster
from tests.servers.rabbitmq import RabbitMQ
from tests.servers.server import Servers


@dataclass
class Stand:
    """A server starts when it is first wanted, and lasts until `cleanup` is closed."""

    quick: bool = False
    samples: int = 300
    soak_minutes: float = 20
    kinds: tuple[str, ...] = ()  # of tests/feeds; none stands for all
    cleanup: ExitStack = field(default_factory=ExitStack)

    def size(self, full, *, quick):
        return quick if self.quick else full

    @cached_property
    def scratch(self) -> Path:
        return Path(self.cleanup.enter_context(TemporaryDirectory(prefix="jobtide-bench-")))

    @cached_property
    def cluster(self) -> Cluster:
        return self.cleanup.enter_context(Cluster(frugal=False))

    @cached_property
    def rabbitmq(self) -> RabbitMQ:
        return self.cleanup.enter_context(RabbitMQ())

    @cached_property
    def kafka(self) -> Kafka:
        return self.cleanup.enter_context(Kafka())

    @cached_property
    def servers(self) -> Servers:
        return self.cleanup.enter_context(Servers())
