"""A trigger for a queue in etcd: each key under a prefix is a message, and a worker takes one by deleting it.

triggers:
  - type: etcd-keys
    metadata: {endpoint: "etcd.queues.svc:2379", prefix: /videos/}
"""

from base64 import b64encode
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from typing import ClassVar

import aiohttp
import orjson
from pydantic import Field

from jobtide import Address, Budget, Cause, Context, Measurement, ProblemError, Queue, Source, TriggerType


class EtcdKeys(TriggerType):
    """The keys under a prefix in etcd."""

    PARAMETERS: ClassVar = {"endpoint": Source.METADATA | Source.REFERENCE | Source.ENVIRONMENT}
    REQUIRED = ("endpoint",)

    prefix: str = Field(max_length=1000)
    value: float = Field(1.0, gt=0, le=1e9)

    @property
    def queue(self) -> str:
        return self.prefix

    @property
    def target(self) -> float:
        return self.value

    def check(self, parameters: Mapping[str, str]) -> None:
        _address(parameters)

    def open(self, context: Context) -> Queue:
        return _Keys(self.prefix.encode(), _address(context.parameters), context)


def _address(parameters: Mapping[str, str]) -> Address:
    try:
        return Address.parse(parameters["endpoint"].strip(), 2379)
    except ValueError:
        raise ProblemError("InvalidParameter", "endpoint must be HOST:PORT") from None


class _Server:
    """One for all the triggers that name an address."""

    def __init__(self, address: Address) -> None:
        self._address = address
        # Each bell holds a connection for as long as it listens.
        connector = aiohttp.TCPConnector(limit=0)
        self._session = aiohttp.ClientSession(connector=connector, timeout=aiohttp.ClientTimeout())

    @asynccontextmanager
    async def post(self, path: str, body: object) -> AsyncIterator[aiohttp.StreamReader]:
        url = f"http://{self._address}/v3/{path}"
        try:
            async with self._session.post(url, json=body, allow_redirects=False) as reply:
                reply.raise_for_status()
                yield reply.content
        except (aiohttp.ClientError, ValueError, KeyError, TypeError) as error:
            cause = f"etcd at {self._address} gives no count ({type(error).__name__})"
            raise ProblemError("BrokerUnreachable", cause) from None

    async def aclose(self) -> None:
        await self._session.close()


class _Keys(Queue):
    def __init__(self, prefix: bytes, address: Address, context: Context) -> None:
        context.allowed.check(*address)
        self.budget = context.share(Budget, address)
        self._server = context.share(_Server, address)
        after = prefix[:-1] + bytes([prefix[-1] + 1])
        self._range = {"key": b64encode(prefix).decode(), "range_end": b64encode(after).decode()}

    async def read(self, cause: Cause) -> Measurement:
        async with self._server.post("kv/range", {**self._range, "count_only": True}) as content:
            reply = orjson.loads(await content.readline())  # aiohttp bounds a line
            if "header" not in reply:
                raise ValueError
            return Measurement(ready=int(reply.get("count", 0)))  # etcd leaves out a zero

    async def listen(self) -> AsyncIterator[None]:
        async with self._server.post("watch", {"create_request": self._range}) as content:
            async for _ in content.iter_any():  # first that the watch is there, and then each change
                yield
