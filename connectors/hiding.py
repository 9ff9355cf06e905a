"""A mailbox on a queue that hides a message for a time when it is received, as SQS and Azure's do.

No connection ties a message to its reader. So what is held is hidden again before its time is up, and shown
again at a close. After a crash it comes back by itself, within `HIDE_S`.
"""

import asyncio
import time
from collections.abc import Awaitable, Callable, Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Self

from pydantic import BaseModel, ValidationError

from jobtide.connectors.mailbox import Delivery, Mailbox, Message, message_key
from jobtide.pipeline.records.problem import ProblemError

HIDE_S = 30
RENEW_S = 8.0  # between rounds, each of which renews what was held at the one before; one may fail
_CLOSING_S = 3.0


class Envelope(BaseModel):
    """As JSON, it is also how a dead letter carries our headers."""

    id: str | None = None
    time: float | None = None
    ours: dict[str, str] = {}

    @classmethod
    def read(cls, text: str | bytes) -> Self:
        try:
            return cls.model_validate_json(text)
        except ValidationError:  # It comes from a Secret or a message, which a tenant can write.
            return cls()

    def write(self) -> str:
        """In ASCII, since neither queue takes every character that a Job's last words may have."""
        return self.model_dump_json(exclude_defaults=True, ensure_ascii=True)


@dataclass(slots=True, eq=False)
class Received:
    id: str
    receipt: str = field(repr=False)
    message: Message
    again: bool
    hidden_at: float = field(default_factory=time.monotonic)
    lock: asyncio.Lock = field(default_factory=asyncio.Lock)  # since hiding may change the receipt


@contextmanager
def tolerating(reason: str) -> Iterator[None]:
    """Like `suppress`, for the problems with one reason."""
    try:
        yield
    except ProblemError as error:
        if error.problem.reason != reason:
            raise


class HidingMailbox(Mailbox):
    def __init__(self) -> None:
        self._held: set[Received] = set()
        self._receiving: asyncio.Task[list[Received]] | None = None
        self._is_awaited = False
        self._renewing: asyncio.Task[None] | None = None
        self._showing: set[asyncio.Task[None]] = set()
        self._requests = asyncio.Semaphore(16)

    async def receive(self, count: int) -> list[Received]:
        """Up to `count`, hidden for `HIDE_S`."""
        raise NotImplementedError

    async def hide(self, received: Received, seconds: int) -> None:
        raise NotImplementedError

    async def delete(self, received: Received) -> None:
        raise NotImplementedError

    async def take(self, count: int, expected: Collection[str]) -> list[Delivery]:
        """Cancelled, it leaves its request to the next: the server would answer one that was dropped too."""
        receiving = self._receiving = self._receiving or asyncio.create_task(self.receive(count))
        self._is_awaited = True
        try:
            await asyncio.wait([receiving])
        except asyncio.CancelledError:
            receiving.add_done_callback(self._abandon)
            raise
        finally:
            self._is_awaited = False
        self._receiving = None
        received = [] if receiving.cancelled() else receiving.result()
        self._show(received[count:])
        self._held.update(taken := received[:count])
        if taken and not self._renewing:
            self._renewing = asyncio.create_task(self._renew())
        return [
            Delivery(
                message_key(each.id.encode(), each.message.body),
                each.message,
                each.again,
                ack=partial(self._settle, each, self.delete),
                requeue=partial(self._settle, each, partial(self.hide, seconds=0)),
            )
            for each in taken
        ]

    async def aclose(self) -> None:
        if tasks := [each for each in (self._receiving, self._renewing) if each]:
            for task in tasks:
                task.cancel()
            await asyncio.wait(tasks)
        self._show(list(self._held))
        with suppress(TimeoutError):
            await asyncio.wait_for(asyncio.gather(*self._showing), _CLOSING_S)

    def _abandon(self, receiving: asyncio.Task[list[Received]]) -> None:
        if receiving is self._receiving and not self._is_awaited:
            self._receiving = None
            if not (receiving.cancelled() or receiving.exception()):
                self._show(receiving.result())

    async def _settle(self, received: Received, how: Callable[[Received], Awaitable[None]]) -> None:
        self._held.discard(received)
        async with received.lock:
            await how(received)

    def _show(self, unwanted: Iterable[Received]) -> None:
        async def show(received: Received) -> None:
            with suppress(ProblemError):  # Then it comes again when its time is up.
                async with self._requests:
                    await self._settle(received, partial(self.hide, seconds=0))

        for each in unwanted:
            self._showing.add(task := asyncio.create_task(show(each)))
            task.add_done_callback(self._showing.discard)

    async def _renew(self) -> None:
        async def renew(received: Received) -> None:
            with suppress(ProblemError):  # At worst it comes again, under the same key.
                async with self._requests, received.lock:
                    if received in self._held:
                        await self.hide(received, HIDE_S)

        while self._held:
            began_at = time.monotonic()
            await asyncio.sleep(RENEW_S)
            await asyncio.gather(*(renew(each) for each in self._held if each.hidden_at < began_at))
        self._renewing = None
