"""Dispatch on Kafka."""

from collections.abc import Mapping
from contextlib import ExitStack

from aiokafka.protocol.admin import CreateTopicsRequest
from aiokafka.protocol.metadata import MetadataRequest

from jobtide.connectors.hosts import AllowedHosts
from jobtide.connectors.kafka.client import Client
from jobtide.connectors.kafka.dialer import Dialer
from jobtide.connectors.kafka.endpoint import Endpoint, group_of, parse_endpoint, topic_of
from jobtide.connectors.kafka.envelope import open_envelope
from jobtide.connectors.kafka.intake import KafkaIntake
from jobtide.connectors.kafka.producer import Outgoing, Producer
from jobtide.connectors.parcels import Intake, Parcel
from jobtide.connectors.pool import Pool
from jobtide.pipeline.specs.kafka import KafkaSettings
from jobtide.pipeline.specs.trigger import TriggerSettings

_CREATE_TIMEOUT_MS = 4000
# It has to take what was too large for a Job, and to keep it until somebody looks.
_DEAD_LETTER_CONFIG = [("max.message.bytes", str(2**26)), ("retention.ms", "-1")]


class KafkaCourier:
    def __init__(self, allowed: AllowedHosts) -> None:
        self._clients: Pool[Endpoint, Client] = Pool(lambda each: Client(Dialer(each, allowed)), _close)

    def intake(self, settings: TriggerSettings, parameters: Mapping[str, str], since: float) -> Intake:
        assert isinstance(settings, KafkaSettings)
        group, topic = group_of(parameters), topic_of(settings, parameters)
        assert topic
        lease = ExitStack()
        client = lease.enter_context(self._clients.lease(_endpoint(settings, parameters)))
        return KafkaIntake(client, settings, group, topic, since, lease)

    async def dead_letter(
        self,
        settings: TriggerSettings,
        parameters: Mapping[str, str],
        name: str,
        parcel: Parcel,
        headers: Mapping[str, str],
    ) -> None:
        assert isinstance(settings, KafkaSettings)
        key, kept = open_envelope(parcel.envelope)
        kept = [each for each in kept if each[0] not in headers]
        record = Outgoing(
            key, parcel.body, [*kept, *((each, text.encode()) for each, text in headers.items())]
        )
        with self._clients.lease(_endpoint(settings, parameters)) as client:
            if not await client.leaders([name]):
                await _create_like(client, name, topic_of(settings, parameters))
            await Producer(client, name).send([record])

    async def aclose(self) -> None:
        await self._clients.aclose()


def _endpoint(settings: KafkaSettings, parameters: Mapping[str, str]) -> Endpoint:
    return parse_endpoint(parameters, unsafe_ssl=settings.unsafe_ssl)


async def _close(client: Client) -> None:
    client.close()


async def _create_like(client: Client, name: str, source: str | None) -> None:
    """With as many replicas as the source. If that is refused, publishing says what is wrong."""
    reply = await client.ask_any(MetadataRequest([source], allow_auto_topic_creation=False))
    replicas = max((len(partition[3]) for topic in reply.topics for partition in topic[3]), default=0)
    if replicas:
        topics: list[tuple[object, ...]] = [(name, 1, replicas, [], _DEAD_LETTER_CONFIG)]
        await client.ask_any(CreateTopicsRequest(topics, _CREATE_TIMEOUT_MS, validate_only=False))
