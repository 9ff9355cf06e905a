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

from jobtide.connectors.mailbox import (
    OUR_HEADERS,
    TAKE_BYTES_MAX,
    Delivery,
    Details,
    Mailbox,
    Message,
    as_text,
    message_key,
)
from jobtide.connectors.queues import Context
from jobtide.connectors.rabbitmq import problems
from jobtide.connectors.rabbitmq.connection import Session, close_channel, until_answered
from jobtide.connectors.rabbitmq.settings import Endpoint

TIMEOUT_S = 10.0
_ROUTING_KEY = "x-original-routing-key"  # a header, so that it outlasts the way to the dead letters and back


class RabbitMailbox(Mailbox):
    """No consumer, so no prefetch: a message leaves the queue only when there is room for its Job."""

    def __init__(self, queue: str, context: Context, endpoint: Endpoint) -> None:
        self._queue, self._context, self._endpoint = queue, context, endpoint
        self._session = context.share(Session, endpoint, "taking")
        self._channel: AbstractChannel | None = None
        self._outlets: list[AbstractChannel] = []  # that have published, and are free again

    def describe(self, message: Message) -> Details:
        properties = open_envelope(message.envelope, {})
        headers = {as_text(name): as_text(value) for name, value in (properties.headers or {}).items()}
        time = properties.timestamp.timestamp() if properties.timestamp else None
        key = headers.pop(_ROUTING_KEY, self._queue)
        return Details(properties.message_id or None, key, headers, properties.content_type or None, time)

    async def open_dead_letters(self, name: str) -> tuple[Mailbox, int]:
        letters, count = RabbitMailbox(name, self._context, self._endpoint), 0
        with self._explained(name), suppress(aiormq.ChannelNotFoundEntity):
            async with asyncio.timeout(TIMEOUT_S):
                letters._channel = await self._session.channel()
                count = (await letters._channel.queue_declare(name, passive=True)).message_count or 0
        return letters, count

    async def dead_letter(self, name: str, message: Message, headers: Mapping[str, str]) -> None:
        await self._send(name, message.body, open_envelope(message.envelope, headers))

    async def send_back(self, message: Message) -> None:
        properties = open_envelope(message.envelope, {})
        headers = (properties.headers or {}).items()
        properties.headers = {name: value for name, value in headers if not name.startswith(OUR_HEADERS)}
        await self._send(self._queue, message.body, properties)

    async def _send(self, name: str, body: bytes, properties: Basic.Properties) -> None:
        # Apart, since in a memory or disk alarm the broker stops reading from a connection that publishes.
        session = self._context.share(Session, self._endpoint, "publishing")
        with self._explained(name, "configure permission on it, and write on amq.default"):
            # One at a time on a channel, because returns are matched by message id, and ids may repeat.
            if not self._outlets or (channel := self._outlets.pop()).is_closed:
                channel = await session.channel(confirms=True)
            sending = asyncio.create_task(_publish(channel, name, body, properties, name != self._queue))
            try:
                while not sending.done():
                    with suppress(problems.BlockedError):
                        await until_answered(channel.connection, [sending], TIMEOUT_S)
                sending.result()
            except BaseException:
                sending.cancel()
                await close_channel(channel)
                raise
            self._outlets.append(channel)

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
        if message.routing_key != self._queue:
            properties = message.header.properties
            properties.headers = {_ROUTING_KEY: message.routing_key, **(properties.headers or {})}
        return Delivery(
            message_key(identity, message.body),
            Message(message.body, seal_envelope(message.header)),
            again=bool(message.redelivered),
            ack=partial(settle, requeue=False),
            requeue=partial(settle, requeue=True),
        )

    async def aclose(self) -> None:
        for channel in filter(None, (self._channel, *self._outlets)):
            await close_channel(channel)


async def _publish(
    channel: AbstractChannel, queue: str, body: bytes, properties: Basic.Properties, declares: bool
) -> None:
    """Declared only when it turns out to be missing, so that one that exists may have any arguments."""
    publish = partial(channel.basic_publish, body, routing_key=queue, properties=properties, mandatory=True)
    try:
        await publish()
    except aiormq.PublishError:
        if not declares:
            raise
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
