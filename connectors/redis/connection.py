"""One connection to one Redis server, on which any number of commands may be under way.

The protocol is spoken here since no client bounds a reply: redis-py buffers one of any size, and hiredis
stalls the process for seconds on 13 bytes that announce a long array.
"""

import asyncio
import re
import ssl
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import Any

from jobtide.connectors import hosts
from jobtide.connectors.hosts import Address, network_failure
from jobtide.connectors.keys import Login
from jobtide.pipeline.records.problem import ProblemError

TIMEOUT_S = 4.0
_DEPTH_MAX = 8
_VALUE_BYTES = 32  # what any value counts for at least, as it does in memory
_NOT_REDIS = "what answers isn't Redis, or its TLS doesn't fit the trigger's"
_REASONS = {
    "WRONGPASS": ("AuthenticationFailed", "the user name or password was refused"),
    "NOAUTH": ("AuthenticationFailed", "it needs a password"),
    "NOPERM": ("AccessRefused", "the user may not run {command} on this key"),
    "WRONGTYPE": ("WrongType", "the key holds another type than this trigger reads"),
    "MOVED": (
        "QueueUnavailable",
        "another node has the key: use a redis-cluster type",
    ),
}

Word = bytes | str | int
OnChange = Callable[[Sequence[bytes] | None], None]  # told of tracked keys that change; None stands for any


class Push(list[Any]):
    """What the server says unasked."""


class RefusedError(ProblemError):
    """An error reply. Only its code is shown, since Redis repeats arguments in the rest."""

    def __init__(self, address: Address, command: Word, line: bytes) -> None:
        self.words = line.decode(errors="replace").split() or [""]
        self.code = self.words[0] if re.fullmatch("[A-Z]{1,20}", self.words[0]) else "an error"
        # A script's errors are wrapped in ERR.
        code = "NOPERM" if b"ACL failure" in line or b"can't run this command" in line else self.code
        code = "WRONGPASS" if command == "AUTH" else code
        reason, cause = _REASONS.get(code, ("QueueUnavailable", "it answered {command} with {code}"))
        super().__init__(reason, f"Redis at {address}: {cause.format(command=command, code=self.code)}")


@contextmanager
def tolerating(code: str) -> Iterator[None]:
    """Like `suppress`, for the error replies with one code."""
    try:
        yield
    except RefusedError as error:
        if error.code != code:
            raise


def understood(server: object) -> AbstractContextManager[None]:
    return hosts.understood(f"Redis at {server}: {_NOT_REDIS}")


def count_of(value: object) -> int:
    if not isinstance(value, int) or not 0 <= value < 2**63:
        raise ValueError
    return value


class Connection:
    def __init__(self, address: Address, reply_bytes_max: int, on_change: OnChange) -> None:
        self.address = address
        self._reply_bytes_max, self._on_change = reply_bytes_max, on_change
        self._bytes_left = reply_bytes_max
        self._waiting: deque[tuple[Word, asyncio.Future[Any]]] = deque()
        self._failure: tuple[str, str] | None = None
        self._is_tracking = False

    async def open(self, tls: ssl.SSLContext | None) -> None:
        try:
            async with asyncio.timeout(TIMEOUT_S):
                self._reader, self._writer = await asyncio.open_connection(*self.address, ssl=tls)
        except OSError as error:
            self._failure = _explain(error)
            raise self._problem() from None
        self._receiving = asyncio.create_task(self._receive())

    @property
    def is_open(self) -> bool:
        return self._failure is None

    async def log_in(self, login: Login, database: int) -> None:
        if login.username or login.password:
            await self.call("AUTH", *filter(None, [login.username]), login.password)
        if database:
            await self.call("SELECT", database)

    async def track(self) -> None:
        """From now on, each key that is read is reported at its next change."""
        await self.call("HELLO", 3)
        await self.call("CLIENT", "TRACKING", "ON")
        self._is_tracking = True

    async def call(self, *words: Word) -> Any:
        """A map comes as a list of its keys and values by turns, as it does in RESP2."""
        if self._failure:
            raise self._problem()
        loop = asyncio.get_running_loop()
        self._waiting.append((words[0], reply := loop.create_future()))
        parts = [each if isinstance(each, bytes) else str(each).encode() for each in words]
        self._writer.write(
            b"*%d\r\n%b" % (len(parts), b"".join(b"$%d\r\n%b\r\n" % (len(it), it) for it in parts))
        )
        timer = loop.call_later(TIMEOUT_S, self.close, _explain(TimeoutError()))
        try:
            return await reply
        finally:
            timer.cancel()

    def close(self, failure: tuple[str, str] = ("BrokerUnreachable", "the connection was closed")) -> None:
        if self._failure:
            return
        self._failure = failure
        self._writer.transport.abort()
        self._receiving.cancel()
        for _, reply in self._waiting:
            if not reply.done():
                reply.set_exception(self._problem())
        if self._is_tracking:
            self._on_change(None)

    def _problem(self) -> ProblemError:
        assert self._failure
        return ProblemError(self._failure[0], f"Redis at {self.address}: {self._failure[1]}")

    async def _receive(self) -> None:
        try:
            while True:
                self._hand_over(await self._read(0))
        except Exception as error:
            self.close(_explain(error))

    def _hand_over(self, value: Any) -> None:
        if isinstance(value, Push):
            if value[0] == b"invalidate":
                self._on_change(value[1])
            return
        self._bytes_left = self._reply_bytes_max  # not after a push, or those could come without end
        command, reply = self._waiting.popleft()
        if reply.done():
            return
        if isinstance(value, _ErrorReply):
            reply.set_exception(RefusedError(self.address, command, value))
        else:
            reply.set_result(value)

    async def _read(self, depth: int) -> Any:
        line = await self._reader.readuntil(b"\r\n")
        kind, text = line[:1], line[1:-2]
        self._spend(len(line) + _VALUE_BYTES)
        match kind:
            case b"+" | b"," | b"#" | b"(":
                return text
            case b"-":
                return _ErrorReply(text)
            case b":":
                return int(text)
            case b"_" | b"$" | b"*" if text in (b"", b"-1"):
                return None
            case b"$" | b"=":
                self._spend(size := int(text))
                return (await self._reader.readexactly(size + 2))[:-2]
            case b"*" | b"~" | b"%" | b">" if depth < _DEPTH_MAX:
                self._spend((count := int(text) * (2 if kind == b"%" else 1)) * _VALUE_BYTES)
                items = [await self._read(depth + 1) for _ in range(count)]
                return Push(items) if kind == b">" else items
        raise ValueError

    def _spend(self, size_bytes: int) -> None:
        self._bytes_left -= count_of(size_bytes)
        if self._bytes_left < 0:
            raise OverflowError(f"its answer is over {self._reply_bytes_max >> 20} MiB")


class _ErrorReply(bytes):
    pass


def _explain(error: Exception) -> tuple[str, str]:
    if isinstance(error, OverflowError):
        return "BrokerUnreachable", str(error)
    is_lost = isinstance(error, OSError | EOFError)
    return network_failure(error) or (
        "BrokerUnreachable",
        "the connection was lost" if is_lost else _NOT_REDIS,
    )
