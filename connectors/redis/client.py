"""A Redis in any of its forms: which server has a key, the connections to those, and who waits for a change.

Tracking ends with its connection, and a key may move to another server. In either case every bell rings, and
the reading that follows has the key tracked wherever it now is.
"""

import asyncio
import time
from binascii import crc_hqx
from collections.abc import AsyncIterator, Sequence
from contextlib import suppress
from functools import cached_property, partial
from ssl import SSLContext
from typing import Any

from jobtide.connectors.hosts import Address, AllowedHosts
from jobtide.connectors.pool import Kept
from jobtide.connectors.redis.connection import Connection, RefusedError, Word, count_of, understood
from jobtide.connectors.redis.settings import Endpoint
from jobtide.pipeline.records.problem import Problem, ProblemError

SLOTS = 16384
LOOK_UP_S = 1.0  # between askings for the primaries: one that is replaced may not know it, or be frozen
_ALARM_S = 0.5  # between ringings of all bells, or a server that drops each connection would be hammered
_REDIRECTS_MAX = 8  # connections to nodes that only a redirect has named
_READING_BYTES_MAX = 2**22
_TAKING_BYTES_MAX = 2**26

Primaries = list[tuple[range, Address]]  # with their slots


def slot_of(key: bytes) -> int:
    tag, closed, _ = key.partition(b"{")[2].partition(b"}")
    return crc_hqx(tag if tag and closed else key, 0) % SLOTS


class Client:
    """One for all the triggers with an endpoint, and another for their mailboxes."""

    def __init__(self, endpoint: Endpoint, allowed: AllowedHosts, takes: bool) -> None:
        self._endpoint, self._allowed, self._takes = endpoint, allowed, takes
        self._connections: dict[Address, Kept[Connection]] = {}
        self._seeds = list(endpoint.seeds)  # the last that answered is first
        self._primaries: Primaries = []
        self._looking_up = Kept(self._look_up, lambda _: False)
        self._following: asyncio.Task[None] | None = None
        self._bells: dict[bytes, set[asyncio.Event]] = {}
        self._bell_refusal: Problem | None = None
        self._alarm: asyncio.TimerHandle | None = None
        self._alarm_at = 0.0

    def __str__(self) -> str:
        return str(self._seeds[0])

    async def call(self, key: bytes, *words: Word) -> Any:
        """On the primary that has the key."""
        connection = await self._connect(await self._primary_of(key))
        try:
            return await connection.call(*words)
        except RefusedError as error:
            if self._endpoint.form != "cluster" or error.code not in ("MOVED", "ASK"):
                raise
            with understood(self):
                host, _, port = error.words[2].rpartition(":")
                connection = await self._connect(_named(host, int(port), connection.address))
        # ASKING holds for one command, so nothing may be sent between the two.
        return (await asyncio.gather(connection.call("ASKING"), connection.call(*words)))[1]

    async def changes(self, key: bytes) -> AsyncIterator[None]:
        """It rings once for each reading of the key."""
        self._bells.setdefault(key, set()).add(bell := asyncio.Event())
        try:
            while not self._bell_refusal:
                yield
                await bell.wait()
                bell.clear()
            raise ProblemError(self._bell_refusal.reason, self._bell_refusal.message)
        finally:
            self._bells[key].remove(bell)
            if not self._bells[key]:
                del self._bells[key]

    async def aclose(self) -> None:
        if self._following:
            self._following.cancel()
            await asyncio.wait([self._following])
        await self._looking_up.aclose()
        for address in list(self._connections):
            await self._disconnect(address)
        if self._alarm:
            self._alarm.cancel()
        await asyncio.sleep(0)  # for the connections' tasks to end

    def _ring(self, keys: Sequence[bytes] | None) -> None:
        if keys is None:
            if not self._alarm:
                delay_s = self._alarm_at + _ALARM_S - time.monotonic()
                self._alarm = asyncio.get_running_loop().call_later(delay_s, self._ring_all)
            return
        for key in keys:
            for bell in self._bells.get(key, ()):
                bell.set()

    def _ring_all(self) -> None:
        self._alarm, self._alarm_at = None, time.monotonic()
        self._ring(list(self._bells))

    async def _primary_of(self, key: bytes) -> Address:
        if self._endpoint.form == "single":
            return self._seeds[0]
        if not self._primaries:
            await self._looking_up.get()
            self._following = self._following or asyncio.create_task(self._follow())
        slot = slot_of(key)
        for slots, address in self._primaries:
            if slot in slots:
                return address
        raise ProblemError("QueueUnavailable", f"Redis at {self}: no node of its cluster has slot {slot}")

    async def _follow(self) -> None:
        while True:
            await asyncio.sleep(LOOK_UP_S)
            with suppress(ProblemError):  # The primaries may well outlive those who name them.
                await self._looking_up.get()

    async def _look_up(self) -> None:
        failures = []
        # Of a cluster, the nodes that were named at first may all have gone.
        known = [address for _, address in self._primaries if self._endpoint.form == "cluster"]
        for seed in dict.fromkeys([*self._seeds, *known]):
            try:
                primaries = await self._ask(await self._connect(seed))
            except ProblemError as error:
                failures.append(error)
                continue
            self._seeds = list(dict.fromkeys([seed, *self._endpoint.seeds]))
            others = self._connections.keys() - {*self._seeds, *(each for _, each in primaries)}
            if primaries != self._primaries or len(others) > _REDIRECTS_MAX:
                self._primaries = primaries
                for address in others:
                    await self._disconnect(address)
                self._ring(None)
            return
        raise min(failures, key=lambda each: each.problem.reason == "BrokerUnreachable")

    async def _ask(self, connection: Connection) -> Primaries:
        asked, master = connection.address, self._endpoint.master
        with understood(asked):
            if self._endpoint.form == "cluster":
                return [
                    (range(count_of(first), count_of(last) + 1), _named((host or b"").decode(), port, asked))
                    for first, last, (host, port, *_), *_ in await connection.call("CLUSTER", "SLOTS")
                ]
            if found := await connection.call("SENTINEL", "GET-MASTER-ADDR-BY-NAME", master):
                return [(range(SLOTS), _named(found[0].decode(), int(found[1]), asked))]
        raise ProblemError("QueueNotFound", f"The sentinel at {asked} knows no such sentinelMaster")

    async def _connect(self, address: Address) -> Connection:
        if address not in self._connections:
            self._allowed.check(*address)
            self._connections[address] = Kept(partial(self._open, address), lambda each: each.is_open)
        return await self._connections[address].get()

    async def _disconnect(self, address: Address) -> None:
        if (kept := self._connections.pop(address, None)) and (connection := await kept.aclose()):
            connection.close()

    @cached_property
    def _tls(self) -> SSLContext | None:
        return self._endpoint.tls.context() if self._endpoint.tls else None

    async def _open(self, address: Address) -> Connection:
        endpoint, bytes_max = self._endpoint, _TAKING_BYTES_MAX if self._takes else _READING_BYTES_MAX
        connection = Connection(address, bytes_max, self._ring)
        await connection.open(self._tls)
        try:
            if endpoint.form == "sentinel" and address in endpoint.seeds:
                await connection.log_in(endpoint.sentinel_login, 0)
            else:
                await connection.log_in(endpoint.login, endpoint.database)
                if not self._takes:
                    await self._track(connection)
        except BaseException:
            connection.close()
            raise
        return connection

    async def _track(self, connection: Connection) -> None:
        try:
            await connection.track()
            self._bell_refusal = None
        except RefusedError as error:
            if error.code == "NOAUTH":
                raise
            message = f"Redis at {connection.address} refuses HELLO 3 or CLIENT TRACKING ({error.code})"
            self._bell_refusal = Problem("AccessRefused", message)
            self._ring(None)


def _named(host: str, port: int, by: Address) -> Address:
    """An address that a server gives. No host stands for its own."""
    return Address.parse(str(Address(host or by.host, count_of(port))), 0)
