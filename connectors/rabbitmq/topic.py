"""A topic exchange that carries jobtide's own events or decisions."""

import asyncio
from collections.abc import AsyncIterator, Sequence
from contextlib import AbstractContextManager, AsyncExitStack, asynccontextmanager, suppress
from functools import partial
from typing import Self

import aio_pika
import aiormq
from aio_pika.abc import AbstractChannel, AbstractExchange, AbstractQueue
from aiormq.abc import AbstractConnection, DeliveredMessage

from jobtide.connectors.rabbitmq import problems
from jobtide.connectors.rabbitmq.connection import connect, raise_if_blocked, until_answered
from jobtide.connectors.rabbitmq.settings import Endpoint, parse_endpoint, parse_url
from jobtide.connectors.topics import Letter, LettersRefusedError
from jobtide.pipeline.records.problem import ProblemError

TIMEOUT_S = 5.0
PREFETCH = 100
BACKLOG_MAX = 100_000  # that the broker keeps for a slow subscriber; the oldest go
REBIND_S = 4.0


class RabbitTopic:
    """Has connections of its own: in a memory alarm the broker stops reading from those that publish."""

    def __init__(self, endpoint: Endpoint, exchange: str) -> None:
        vhost = "" if endpoint.vhost == "/" else endpoint.vhost
        self.name = f"{'amqps' if endpoint.tls else 'amqp'}://{endpoint.address}/{vhost}?exchange={exchange}"
        self._endpoint, self._exchange = endpoint, exchange
        self._tls = endpoint.tls.context() if endpoint.tls else None
        self._publishing = AsyncExitStack()
        self._outlet: tuple[AbstractConnection, AbstractExchange] | None = None
        self._sends: dict[Letter, asyncio.Task[Exception | None]] = {}  # kept through an alarm

    @classmethod
    def from_url(cls, url: str) -> Self:
        """Connects to nothing yet. A `ValueError` is one line with no credential in it."""
        given = parse_url(url, ("exchange",))
        if not 0 < len(given.get("exchange", "").encode()) <= 127:
            raise ValueError("must name an exchange of at most 127 bytes, as in ?exchange=jobtide")
        try:
            return cls(parse_endpoint(given, unsafe_ssl=given.get("unsafeSsl") == "true"), given["exchange"])
        except ProblemError as error:
            raise ValueError(str(error)) from None

    async def publish(self, letters: Sequence[Letter]) -> None:
        try:
            with self._explained():
                refused = await self._publish(letters)
        except ProblemError as error:
            if error.problem.reason != "BrokerBlocked":
                await self.aclose()
            raise
        if refused:
            place = f"RabbitMQ at {self._endpoint}: exchange {self._exchange!r}"
            raise LettersRefusedError(f"{place}: a subscriber's queue refused a message", refused)

    async def _publish(self, letters: Sequence[Letter]) -> int:
        """Returns how many a subscriber's queue refused."""
        if self._outlet is None:
            channel, exchange = await self._open(self._publishing)
            self._outlet = (await channel.get_underlay_channel()).connection, exchange
        connection, exchange = self._outlet
        await raise_if_blocked(connection)
        self._sends = {
            each: self._sends.get(each) or asyncio.create_task(_send(exchange, each)) for each in letters
        }
        await until_answered(connection, self._sends.values(), TIMEOUT_S)
        sends, self._sends = self._sends, {}
        errors = [error for each in sends.values() if (error := each.result())]
        for error in errors:
            if not isinstance(error, aiormq.DeliveryError):
                raise error
        return len(errors)

    @asynccontextmanager
    async def subscription(self) -> AsyncIterator[AsyncIterator[bytes]]:
        deliveries: asyncio.Queue[DeliveredMessage | None] = asyncio.Queue()  # bounded by the prefetch
        async with AsyncExitStack() as stack:
            with self._explained():
                channel, exchange = await self._open(stack)
                channel.close_callbacks.add(lambda *_: deliveries.put_nowait(None))
                async with asyncio.timeout(TIMEOUT_S):
                    await channel.set_qos(PREFETCH)
                    queue = await channel.declare_queue(
                        exclusive=True, arguments={"x-max-length": BACKLOG_MAX}
                    )
                    await queue.bind(exchange, "#")
                    # aio-pika would drop a message with an odd delivery mode, unacked and without a word.
                    underlay = await channel.get_underlay_channel()
                    await underlay.basic_consume(queue.name, deliveries.put)
                    underlay.on_consumer_cancel_callbacks.add(lambda *_: deliveries.put_nowait(None))
            binding = asyncio.create_task(_stay_bound(queue, exchange))
            binding.add_done_callback(lambda _: deliveries.put_nowait(None))
            stack.callback(binding.cancel)
            yield self._bodies(deliveries)

    async def aclose(self) -> None:
        for send in self._sends.values():
            send.cancel()
        self._outlet, self._sends = None, {}
        await self._publishing.aclose()

    async def _bodies(self, deliveries: asyncio.Queue[DeliveredMessage | None]) -> AsyncIterator[bytes]:
        while message := await deliveries.get():
            assert message.delivery_tag is not None
            with self._explained():
                await message.channel.basic_ack(message.delivery_tag)
            yield message.body
        raise ProblemError("BrokerUnreachable", f"RabbitMQ at {self._endpoint}: the subscription was cut")

    async def _open(self, stack: AsyncExitStack) -> tuple[AbstractChannel, AbstractExchange]:
        connection = await stack.enter_async_context(
            connect(self._endpoint, self._tls, asyncio.StreamReader())
        )
        async with asyncio.timeout(TIMEOUT_S):
            channel = await connection.channel()
            try:  # Asking first lets a user without the configure permission use one that exists.
                return channel, await channel.get_exchange(self._exchange)
            except aiormq.ChannelNotFoundEntity:
                channel = await connection.channel()
                return channel, await channel.declare_exchange(self._exchange, "topic", durable=True)

    def _explained(self) -> AbstractContextManager[None]:
        return problems.explained(partial(problems.of_topic, self._endpoint, self._exchange))


async def _stay_bound(queue: AbstractQueue, exchange: AbstractExchange) -> None:
    """A binding vanishes silently with its exchange. Returns when binding again fails."""
    with suppress(Exception):  # The next subscription mends the cause, or names it.
        while True:
            await asyncio.sleep(REBIND_S)
            await queue.bind(exchange, "#")


async def _send(exchange: AbstractExchange, letter: Letter) -> Exception | None:
    message = aio_pika.Message(
        letter.body,
        message_id=letter.id,
        content_type="application/cloudevents+json",
        delivery_mode=aio_pika.DeliveryMode.PERSISTENT,
    )
    try:
        # A decision may have no subscriber, so none is mandatory.
        await exchange.publish(message, letter.routing_key, mandatory=False)
    except Exception as error:
        return error
    return None
