"""Dispatch on RabbitMQ: messages are got one by one, and dead letters published with a confirm."""

import asyncio
import secrets
from collections.abc import Collection, Mapping
from contextlib import ExitStack, suppress
from functools import partial

import aiormq
from aiormq.abc import AbstractChannel, DeliveredMessage
from pamqp.commands import Basic

from jobtide.connectors.hosts import AllowedHosts
from jobtide.connectors.parcels import TAKE_BYTES_MAX, Delivery, Intake, Parcel, message_key
from jobtide.connectors.pool import Pool
from jobtide.connectors.rabbitmq.alarm import BlockedError, until_answered
from jobtide.connectors.rabbitmq.endpoint import Endpoint, parse_endpoint
from jobtide.connectors.rabbitmq.envelope import open_envelope, seal_envelope
from jobtide.connectors.rabbitmq.session import Session, close_channel
from jobtide.pipeline.records.problem import ProblemError
from jobtide.pipeline.specs.rabbitmq import RabbitSettings
from jobtide.pipeline.specs.trigger import TriggerSettings

TIMEOUT_S = 10.0


class RabbitCourier:
    def __init__(self, allowed: AllowedHosts) -> None:
        self._allowed = allowed
        # Apart, since in a memory or disk alarm the broker stops reading from a connection that publishes.
        self._taking: Pool[Endpoint, Session] = Pool(Session, Session.aclose)
        self._publishing: Pool[Endpoint, Session] = Pool(Session, Session.aclose)

    def intake(self, settings: TriggerSettings, parameters: Mapping[str, str], since: float) -> Intake:
        lease = ExitStack()
        session = lease.enter_context(self._taking.lease(self._endpoint(settings, parameters)))
        return _Intake(session, settings.queue, lease)

    async def dead_letter(
        self,
        settings: TriggerSettings,
        parameters: Mapping[str, str],
        name: str,
        parcel: Parcel,
        headers: Mapping[str, str],
    ) -> None:
        with self._publishing.lease(self._endpoint(settings, parameters)) as session:
            async with session.explained(name, "configure permission on it, and write on amq.default"):
                # A channel each, because returns are matched by message id, and ids may repeat.
                channel = await session.channel(confirms=True)
                properties = open_envelope(parcel.envelope, headers)
                sending = asyncio.create_task(_publish(channel, name, parcel.body, properties))
                try:
                    while not sending.done():
                        with suppress(BlockedError):
                            await until_answered(channel.connection, [sending], TIMEOUT_S)
                    sending.result()
                finally:
                    sending.cancel()
                    await close_channel(channel)

    async def aclose(self) -> None:
        await self._taking.aclose()
        await self._publishing.aclose()

    def _endpoint(self, settings: TriggerSettings, parameters: Mapping[str, str]) -> Endpoint:
        assert isinstance(settings, RabbitSettings)
        endpoint = parse_endpoint(parameters, unsafe_ssl=settings.unsafe_ssl)
        if endpoint.api:
            raise ProblemError("InvalidParameter", "dispatch takes messages over AMQP: give an amqp:// host")
        self._allowed.check(*endpoint.address)
        return endpoint


async def _publish(channel: AbstractChannel, queue: str, body: bytes, properties: Basic.Properties) -> None:
    """Declared only when it turns out to be missing, so that one that exists may have any arguments."""
    publish = partial(channel.basic_publish, body, routing_key=queue, properties=properties, mandatory=True)
    try:
        await publish()
    except aiormq.PublishError:
        await channel.queue_declare(queue, durable=True)
        await publish()


class _Intake:
    """No consumer, so no prefetch: a message leaves the queue only when there is room for its Job."""

    def __init__(self, session: Session, queue: str, lease: ExitStack) -> None:
        self._session, self._queue, self._lease = session, queue, lease
        self._channel: AbstractChannel | None = None

    async def take(self, count: int, expected: Collection[str]) -> list[Delivery]:
        deliveries: list[Delivery] = []
        size_bytes = 0
        async with self._session.explained(self._queue, "read permission on it"):
            if self._channel is None or self._channel.is_closed:
                self._channel = await self._session.channel()
            channel = self._channel
            try:
                while len(deliveries) < count and size_bytes < TAKE_BYTES_MAX:
                    async with asyncio.timeout(TIMEOUT_S):
                        message = await channel.basic_get(self._queue)
                    if not isinstance(message.delivery, Basic.GetOk):
                        break
                    deliveries.append(self._delivery(message))
                    size_bytes += len(message.body)
            except BaseException:
                await close_channel(channel)  # which gives back what was got so far
                raise
        return deliveries

    def _delivery(self, message: DeliveredMessage) -> Delivery:
        channel, tag = message.channel, message.delivery_tag
        assert tag is not None

        async def settle(*, requeue: bool) -> None:
            async with (
                self._session.explained(self._queue, "read permission on it"),
                asyncio.timeout(TIMEOUT_S),
            ):
                await (channel.basic_nack(tag, requeue=True) if requeue else channel.basic_ack(tag))

        # Without an id, equal bodies may be different messages.
        message_id = message.header.properties.message_id
        identity = (
            f"{self._queue}\0{message_id}".encode(errors="replace") if message_id else secrets.token_bytes()
        )
        return Delivery(
            message_key(identity, message.body),
            Parcel(message.body, seal_envelope(message.header)),
            again=bool(message.redelivered),
            ack=partial(settle, requeue=False),
            requeue=partial(settle, requeue=True),
        )

    async def aclose(self) -> None:
        with self._lease:
            if self._channel:
                await close_channel(self._channel)
