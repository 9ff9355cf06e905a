"""An empty queue of any trigger type, in one shape for the conformance test, the e2e tests and bench/."""

import asyncio
import secrets
import time
from collections.abc import Awaitable, Callable
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass, field
from typing import Any

import orjson

from jobtide import check_trigger
from jobtide.connectors.trigger_types import TRIGGER_TYPES
from tests.servers.server import Servers
from tests.servers.waiting import eventually

Ack = Callable[[], Awaitable[object]]


def new_name() -> str:
    return f"q{secrets.token_hex(5)}"


async def no_ack() -> None:
    """For a queue whose messages are gone once they are taken."""


@dataclass(frozen=True)
class Feed:
    name: str  # also of its ScaledJob
    type: str
    metadata: dict[str, str]  # for one Job a message
    send: Callable[[bytes], Awaitable[object]]
    take: Callable[[], Awaitable[tuple[bytes, Ack] | None]]  # as a worker would, without waiting
    counting: str = "Estimated"  # what its status says once it is listened to
    secrets: dict[str, str] = field(default_factory=dict)  # the parameters that come from a Secret

    @property
    def keys(self) -> dict[str, str]:
        return self.metadata | self.secrets

    async def publish(self, count: int = 1) -> None:
        bodies = ({"id": secrets.token_hex(8), "published_at": time.time()} for _ in range(count))
        await asyncio.gather(*(self.send(orjson.dumps(each)) for each in bodies))

    async def check(self, *broken: dict[str, str], **options: Any) -> None:
        async def take() -> Ack:
            return (await eventually(self.take))[1]

        declared = TRIGGER_TYPES[self.type]
        await check_trigger(declared, self.keys, publish=self.send, take=take, broken=broken, **options)


@dataclass(frozen=True)
class Kind:
    """`async with kind.open(servers) as new_feed`, and then `await new_feed()` for each queue."""

    open: Callable[[Servers], AbstractAsyncContextManager[Callable[[], Awaitable[Feed]]]]
    latency_ratio_max: float | None = None  # bench's target for publish to Job, over a bare create
    is_benched: bool = True
