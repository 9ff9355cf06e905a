"""What `jobtide run` is told, and topics from their URLs."""

from dataclasses import dataclass, field
from pathlib import Path

from jobtide.connectors.hosts import HostPattern
from jobtide.connectors.identity import IdentityRules
from jobtide.connectors.topics import Topic
from jobtide.pipeline.records.nodes.selectors import Selector
from jobtide.pipeline.records.scaled_job import KedaRole


@dataclass(frozen=True, slots=True)
class EventSource:
    topic: Topic
    namespaces: tuple[str, ...] = ()  # none means all


@dataclass(frozen=True, slots=True)
class RunOptions:
    """By the names of their flags. `relay` has a few of them."""

    namespaces: tuple[str, ...] = ()  # none means all
    selector: Selector = ()
    lease: str | None = None  # its name, under leader election
    scale_down: bool = True
    http: tuple[str, int] | None = None
    dashboard: tuple[str, int] | None = None
    dashboard_host: tuple[str, ...] = ()
    dry_run: bool = False
    keda: KedaRole | None = None
    allow_host: tuple[HostPattern, ...] = ()
    cluster_secrets: str | None = None  # the namespace that ClusterTriggerAuthentications read, if they may
    identity_rules: IdentityRules = field(default_factory=IdentityRules)
    pod_watch: bool = True
    events: tuple[EventSource, ...] = ()
    decisions: tuple[Topic, ...] = ()
    record: Path | Topic | None = None
    record_max_size: int = 0  # in each part
    record_keep: int = 0  # that are kept, besides the newest


def open_topic(url: str) -> Topic:
    """Connects to nothing yet, and imports one broker's library. A `ValueError` has no credential in it."""
    if url.startswith("kafka://"):
        from jobtide.connectors.kafka.topic import KafkaTopic

        return KafkaTopic.from_url(url)
    if url.startswith(("amqp://", "amqps://")):
        from jobtide.connectors.rabbitmq.topic import RabbitTopic

        return RabbitTopic.from_url(url)
    raise ValueError("must be amqp[s]://HOST/VHOST?exchange=NAME or kafka://HOST:PORT/TOPIC")
