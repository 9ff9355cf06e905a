"""One database: a few connections for all the queries on it, and one for all who listen."""

import asyncio
import socket
import ssl
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any, cast

import asyncpg

from jobtide.connectors.hosts import network_failure
from jobtide.connectors.pool import Kept
from jobtide.connectors.postgresql.settings import Endpoint, PostgresqlSettings
from jobtide.connectors.queues import Cause, Context, Measurement, Queue
from jobtide.connectors.rates import Budget, Pace
from jobtide.pipeline.records.problem import ProblemError

REPLY_BYTES_MAX = 2**20
_KEEPALIVE_S = 10  # a listener sends nothing, so it would never learn that its server has gone
CONNECTIONS_MAX = 4
CONNECT_TIMEOUT_S = 4.0
_GRACE_S = 1.0  # for the server to say that a query has timed out
_REASONS = {  # by SQLSTATE, or its class
    "28": "AuthenticationFailed",
    "42501": "AccessRefused",
    **dict.fromkeys(("3D000", "42P01"), "QueueNotFound"),
    **dict.fromkeys(("08", "53", "57P01", "57P02", "57P03"), "BrokerUnreachable"),
}


class MeteredLoop:
    """The running loop, with sockets that keep count, since asyncpg puts no bound on what a server sends.

    It is for one connection. Call `reset` whenever a whole reply has come.
    """

    def __init__(self) -> None:
        self._loop, self._bytes_left = asyncio.get_running_loop(), REPLY_BYTES_MAX

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loop, name)

    @property
    def has_overflowed(self) -> bool:
        return self._bytes_left < 0

    def reset(self) -> None:
        self._bytes_left = REPLY_BYTES_MAX

    def count(self, size_bytes: int) -> None:
        self._bytes_left -= size_bytes
        if self.has_overflowed:
            raise ConnectionAbortedError

    async def create_connection(self, protocol: Callable[[], asyncio.Protocol], host: str, port: int) -> Any:
        failure = OSError()
        for family, kind, _, _, address in await self._loop.getaddrinfo(host, port, type=socket.SOCK_STREAM):
            sock = _Socket(family, kind, socket.IPPROTO_TCP)
            try:
                sock.meter = self
                sock.setblocking(False)
                sock.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, True)
                for name in ("TCP_KEEPIDLE", "TCP_KEEPINTVL"):
                    if option := getattr(socket, name, 0):
                        sock.setsockopt(socket.IPPROTO_TCP, option, _KEEPALIVE_S)
                await self._loop.sock_connect(sock, address)
                return await self._loop.create_connection(protocol, sock=sock)
            except BaseException as error:
                sock.close()
                if not isinstance(error, OSError):
                    raise
                failure = error
        raise failure


class _Socket(socket.socket):
    meter: MeteredLoop

    def recv(self, *arguments: Any) -> bytes:
        data = super().recv(*arguments)
        self.meter.count(len(data))
        return data

    def recv_into(self, *arguments: Any) -> int:
        self.meter.count(size_bytes := super().recv_into(*arguments))
        return size_bytes


@dataclass(frozen=True, slots=True)
class _Link:
    connection: "asyncpg.Connection[Any]"
    meter: MeteredLoop


class Database:
    def __init__(self, endpoint: Endpoint) -> None:
        self._endpoint = endpoint
        self.title = f"PostgreSQL at {endpoint.address}"
        self._idle: list[_Link] = []
        self._turns = asyncio.Semaphore(CONNECTIONS_MAX)
        self._listener = Kept(self._connect_listener, lambda link: not link.connection.is_closed())
        self._subscribing = asyncio.Lock()
        self._channels: set[str] = set()  # that the listener has
        self._bells: dict[str, set[asyncio.Event]] = {}

    async def value_of(self, query: str, timeout_s: float) -> object:
        """The first column of the first row. All is said in the transaction, which a pooler keeps whole."""
        async with self._turns:
            self._idle = [each for each in self._idle if not each.connection.is_closed()]
            link = self._idle.pop() if self._idle else await self._connect()
            connection, milliseconds = link.connection, max(round(timeout_s * 1000), 1)
            with self._explained(link.meter), _bounded(connection, timeout_s + _GRACE_S):
                await connection.execute(f"BEGIN READ ONLY; SET LOCAL statement_timeout = {milliseconds}")
                try:
                    value, failure = await connection.fetchval(query), None
                except asyncpg.PostgresError as error:
                    if connection.is_closed():
                        raise
                    value, failure = None, error
                await connection.execute("ROLLBACK")
            link.meter.reset()
            self._idle.append(link)
        if failure:
            raise self._problem(failure)
        return value

    async def notifications(self, channel: str) -> AsyncIterator[None]:
        self._bells.setdefault(channel, set()).add(bell := asyncio.Event())
        try:
            link = await self._listener.get()
            await asyncio.shield(self._subscribe(link, channel))
            while not link.connection.is_closed():
                yield
                await bell.wait()
                bell.clear()
            raise ProblemError("BrokerUnreachable", f"{self.title}: the connection was lost")
        finally:
            self._bells[channel].remove(bell)
            if not self._bells[channel]:
                del self._bells[channel]

    async def aclose(self) -> None:
        for link in filter(None, (await self._listener.aclose(), *self._idle)):
            link.connection.terminate()

    def _ring(self, *channels: str) -> None:
        for channel in channels:
            for bell in self._bells.get(channel, ()):
                bell.set()

    async def _subscribe(self, link: _Link, channel: str) -> None:
        def ring(*_: object) -> None:
            link.meter.reset()
            self._ring(channel)

        async with self._subscribing:
            if channel not in self._channels:
                with self._explained(link.meter), _bounded(link.connection, CONNECT_TIMEOUT_S):
                    await link.connection.add_listener(channel, ring)
                self._channels.add(channel)

    async def _connect_listener(self) -> _Link:
        link, self._channels = await self._connect(), set()
        link.connection.add_termination_listener(lambda _: self._ring(*self._bells))
        return link

    @cached_property
    def _tls(self) -> ssl.SSLContext:
        context = self._endpoint.tls.context()
        context.check_hostname = self._endpoint.sslmode == "verify-full"
        return context

    async def _connect(self) -> _Link:
        meter, mode = MeteredLoop(), self._endpoint.sslmode
        with self._explained(meter):
            if mode in ("allow", "prefer"):
                with suppress(ConnectionError):  # It has no TLS.
                    return await self._open(meter, self._tls)
            return await self._open(meter, mode not in ("disable", "allow", "prefer") and self._tls)

    async def _open(self, meter: MeteredLoop, tls: ssl.SSLContext | bool) -> _Link:
        """Every argument is given, or asyncpg would look for it in the environment and the home folder."""
        endpoint = self._endpoint
        connection = await asyncpg.connect(
            host=endpoint.address.host,
            port=endpoint.address.port,
            user=endpoint.login.username,
            password=endpoint.login.password,
            database=endpoint.database,
            ssl=tls,
            direct_tls=False,
            target_session_attrs=cast(Any, "any"),
            server_settings={"application_name": "jobtide", **dict(endpoint.settings)},
            statement_cache_size=0,  # A pooler may give each transaction another session.
            timeout=CONNECT_TIMEOUT_S,
            loop=cast(asyncio.AbstractEventLoop, meter),
        )
        return _Link(connection, meter)

    @contextmanager
    def _explained(self, meter: MeteredLoop) -> Iterator[None]:
        try:
            yield
        except ProblemError:
            raise
        except Exception as error:  # On junk, asyncpg raises nearly anything.
            if meter.has_overflowed:
                raise ProblemError("BrokerUnreachable", f"{self.title}: its answer is too long") from None
            raise self._problem(error) from None

    def _problem(self, error: Exception) -> ProblemError:
        if isinstance(error, asyncpg.PostgresError):
            state = str(getattr(error, "sqlstate", ""))[:5]
            reason = _REASONS.get(state) or _REASONS.get(state[:2], "QueryFailed")
            # These speak of the query alone. Others may quote a row, or the login.
            is_harmless = state.startswith("42") or state in ("25006", "57014")
            cause = (
                str(error).partition("\n")[0][:200] if is_harmless else f"{type(error).__name__} ({state})"
            )
        elif isinstance(error, asyncpg.InterfaceError) and "argument" in str(error):
            reason, cause = "QueryFailed", "the query can have no parameter such as $1"
        else:
            unknown = "what answers isn't PostgreSQL, or lacks TLS that sslmode needs"
            reason, cause = network_failure(error) or ("BrokerUnreachable", unknown)
        return ProblemError(reason, f"{self.title}: {cause}")


@contextmanager
def _bounded(connection: "asyncpg.Connection[Any]", timeout_s: float) -> Iterator[None]:
    """Drops a connection that fails or is late. asyncpg's own time-out would open another, to cancel."""
    loop = asyncio.get_running_loop()
    timer = loop.call_later(timeout_s, connection.terminate)
    try:
        yield
    except BaseException as error:
        connection.terminate()
        if isinstance(error, Exception) and loop.time() >= timer.when():
            raise TimeoutError from None
        raise
    finally:
        timer.cancel()


class QueryQueue(Queue):
    pace = Pace(least_s=0.05)
    pace_with_bell = Pace(idle_s=5.0, idle_per_s=25, least_s=0.05)  # A busy table rings without end.

    def __init__(self, settings: PostgresqlSettings, context: Context) -> None:
        endpoint = settings.locate(context.parameters)
        context.allowed.check(*endpoint.address)
        self._settings, self._database = settings, context.share(Database, endpoint)
        self.budget = context.share(Budget, endpoint.address)
        self.timeout_s = 2 * (settings.timeout + CONNECT_TIMEOUT_S)  # with the wait for a turn

    async def read(self, cause: Cause) -> Measurement:
        value = await self._database.value_of(self._settings.query, self._settings.timeout)
        if value is None:
            raise ProblemError("NotANumber", f"{self._database.title}: the query gives NULL, or no row")
        return self._settings.measurement(value, f"{self._database.title}: the query's result")

    def listen(self) -> AsyncIterator[None] | None:
        channel = self._settings.listen_channel
        return self._database.notifications(channel) if channel else None
