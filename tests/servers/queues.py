"""Queues and messages that last for one test."""

import asyncio
import secrets
import time
from dataclasses import dataclass
from typing import Literal, Self

import aio_pika
import orjson


@dataclass(frozen=True)
class Queue:
    name: str
    # Empty for the default exchange. Either way, the routing key is the queue's name.
    exchange: str = ""


class Queues:
    """Wherever a queue is asked for, its name will do."""

    def __init__(self, url: str) -> None:
        self._url = url
        self._declared: dict[str, Queue] = {}
        self._connection: aio_pika.abc.AbstractConnection | None = None
        self._channel: aio_pika.abc.AbstractChannel | None = None
        self._opening = asyncio.Lock()

    async def __aenter__(self) -> Self:
        await self._open_channel()
        return self

    async def __aexit__(self, *exc_info: object) -> None:
        try:
            for queue in self._declared.values():
                await self.delete(queue)
                if queue.exchange:
                    await (await self._open_channel()).exchange_delete(queue.exchange)
        finally:
            await self._connection.close()

    async def declare(
        self,
        kind: Literal["classic", "quorum"] = "classic",
        *,
        exchange: bool = False,
        name: str | None = None,
        arguments: dict[str, str | int] | None = None,
    ) -> Queue:
        """Declare a durable queue, with `exchange` bound to a direct exchange of its own."""
        name = name or f"{kind}-{secrets.token_hex(4)}"
        queue = self._declared[name] = Queue(name, f"{name}-exchange" if exchange else "")
        channel = await self._open_channel()
        arguments = {"x-queue-type": kind, **(arguments or {})}
        declared = await channel.declare_queue(name, durable=True, arguments=arguments)
        if exchange:
            await declared.bind(await channel.declare_exchange(queue.exchange, durable=True), name)
        return queue

    async def publish(
        self, queue: Queue | str, count: int = 1, **fields: str
    ) -> list[dict[str, str | float]]:
        """Return the bodies, each with an `id` and `published_at`, once the broker has confirmed them."""
        queue = self._resolve(queue)
        channel = await self._open_channel()
        exchange = await channel.get_exchange(queue.exchange, ensure=False)

        async def publish_one() -> dict[str, str | float]:
            body = {"id": secrets.token_hex(8), "published_at": time.time(), **fields}
            message = aio_pika.Message(orjson.dumps(body), delivery_mode=aio_pika.DeliveryMode.PERSISTENT)
            await exchange.publish(message, queue.name, timeout=30)
            return body

        return await asyncio.gather(*(publish_one() for _ in range(count)))

    async def take(self, queue: Queue | str) -> aio_pika.abc.AbstractIncomingMessage | None:
        source = await (await self._open_channel()).get_queue(self._resolve(queue).name, ensure=False)
        return await source.get(no_ack=True, fail=False, timeout=30)

    async def depth(self, queue: Queue | str) -> int:
        """Ready messages only: the unacked aren't counted."""
        channel = await self._open_channel()
        declared = await channel.declare_queue(self._resolve(queue).name, passive=True)
        return declared.declaration_result.message_count

    async def delete(self, queue: Queue | str) -> None:
        await (await self._open_channel()).queue_delete(self._resolve(queue).name)

    def _resolve(self, queue: Queue | str) -> Queue:
        return self._declared.get(queue, Queue(queue)) if isinstance(queue, str) else queue

    async def _open_channel(self) -> aio_pika.abc.AbstractChannel:
        """An error closes the channel, and a broker restart the connection."""
        async with self._opening:
            if self._connection is None or not self._connection.connected.is_set():
                self._connection = await aio_pika.connect(self._url)
                self._channel = None
            if self._channel is None or self._channel.is_closed:
                self._channel = await self._connection.channel(on_return_raises=True)
            return self._channel
