"""Dispatch on RabbitMQ: messages are got one by one, and dead letters published with a confirm."""

import asyncio
import secrets
from collections.abc import Collection, Mapping
from contextlib import AbstractContextManager, suppress
from functools import partial

import aiormq
from aiormq.abc import AbstractChannel, DeliveredMessage
from pamqp.commands import Basic
from pamqp.header import ContentHeader

from jobtide.connectors.mailbox import TAKE_BYTES_MAX, Delivery, Mailbox, Message, message_key
from jobtide.connectors.queues import Context
from jobtide.connectors.rabbitmq import problems
from jobtide.connectors.rabbitmq.connection import Session, close_channel, until_answered
from jobtide.connectors.rabbitmq.endpoint import Endpoint

TIMEOUT_S = 10.0


class RabbitMailbox(Mailbox):
    """No consumer, so no prefetch: a message leaves the queue only when there is room for its Job."""

    def __init__(self, queue: str, context: Context, endpoint: Endpoint) -> None:
        self._queue, self._context, self._endpoint = queue, context, endpoint
        self._session = context.share(Session, endpoint, "taking")
        self._channel: AbstractChannel | None = None

    async def dead_letter(self, name: str, message: Message, headers: Mapping[str, str]) -> None:
        # Apart, since in a memory or disk alarm the broker stops reading from a connection that publishes.
        session = self._context.share(Session, self._endpoint, "publishing")
        with self._explained(name, "configure permission on it, and write on amq.default"):
            # A channel each, because returns are matched by message id, and ids may repeat.
            channel = await session.channel(confirms=True)
            properties = open_envelope(message.envelope, headers)
            sending = asyncio.create_task(_publish(channel, name, message.body, properties))
            try:
                while not sending.done():
                    with suppress(problems.BlockedError):
                        await until_answered(channel.connection, [sending], TIMEOUT_S)
                sending.result()
            finally:
                sending.cancel()
                await close_channel(channel)

    def _explained(self, queue: str, needs: str = "read permission on it") -> AbstractContextManager[None]:
        return problems.explained(partial(problems.of_dispatch, self._endpoint, queue, needs))

    async def take(self, count: int, expected: Collection[str]) -> list[Delivery]:
        deliveries: list[Delivery] = []
        size_bytes = 0
        with self._explained(self._queue):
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
            with self._explained(self._queue):
                async with asyncio.timeout(TIMEOUT_S):
                    await (channel.basic_nack(tag, requeue=True) if requeue else channel.basic_ack(tag))

        # Without an id, equal bodies may be different messages.
        message_id = message.header.properties.message_id
        identity = (
            f"{self._queue}\0{message_id}".encode(errors="replace") if message_id else secrets.token_bytes()
        )
        return Delivery(
            message_key(identity, message.body),
            Message(message.body, seal_envelope(message.header)),
            again=bool(message.redelivered),
            ack=partial(settle, requeue=False),
            requeue=partial(settle, requeue=True),
        )

    async def aclose(self) -> None:
        if self._channel:
            await close_channel(self._channel)


async def _publish(channel: AbstractChannel, queue: str, body: bytes, properties: Basic.Properties) -> None:
    """Declared only when it turns out to be missing, so that one that exists may have any arguments."""
    publish = partial(channel.basic_publish, body, routing_key=queue, properties=properties, mandatory=True)
    try:
        await publish()
    except aiormq.PublishError:
        await channel.queue_declare(queue, durable=True)
        await publish()


_PERSISTENT = 2
# The broker would send copies to the queues that the first two name. The rest are its own notes.
_UNCOPIED_HEADERS = ("CC", "BCC", "x-delivery-count", "x-acquired-count")


def seal_envelope(header: ContentHeader) -> bytes:
    """The properties, for the dead letter. pamqp also reads what it can't write. The body is what counts."""
    with suppress(Exception):
        return header.marshal()
    header.properties.headers = None
    with suppress(Exception):
        return header.marshal()
    return b""


def open_envelope(envelope: bytes, headers: Mapping[str, str]) -> Basic.Properties:
    """The properties of a dead letter, with these headers added."""
    header = ContentHeader()
    with suppress(Exception):  # It comes from a Secret, which a tenant can write.
        header.unmarshal(envelope)
    properties = header.properties
    kept = {key: value for key, value in (properties.headers or {}).items() if key not in _UNCOPIED_HEADERS}
    properties.headers = {**kept, **headers}
    # A dead letter mustn't expire, and the broker takes no other user's id from us.
    properties.delivery_mode, properties.expiration, properties.user_id = _PERSISTENT, None, None
    return properties
