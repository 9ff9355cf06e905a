"""Connections to the brokers of one cluster: framing, logging in, and doing so again in time."""

import asyncio
import io
import math
import re
import time
from collections import deque
from dataclasses import replace
from itertools import count
from typing import Any

from aiokafka import errors
from aiokafka.conn import ScramAuthenticator
from aiokafka.protocol.admin import ApiVersionRequest, SaslAuthenticateRequest, SaslHandShakeRequest

from jobtide.connectors.aws.keys import Access
from jobtide.connectors.hosts import Address, AllowedHosts, is_plain_host
from jobtide.connectors.http import Tokens
from jobtide.connectors.kafka import problems
from jobtide.connectors.kafka.endpoint import Endpoint, Login
from jobtide.pipeline.records.problem import Problem, ProblemError

CONNECT_TIMEOUT_S = 5.0
TIMEOUT_S = 5.0
REPLY_BYTES_MAX = 4 * 2**20  # the leaders of some 100,000 partitions; a request may state its own
# A broker answers one request at a time on a connection. The rest wait here, where no clock runs for them.
IN_FLIGHT_MAX = 4
REDIAL_AFTER_S = 0.5  # However many callers there are, a broker gets one attempt in this time.
LOGIN_USABLE_SHARE = 0.8  # of its life, after which the broker hangs up on the next request
_SCRAM_ROUNDS = re.compile(
    rb",i=\d{1,5}(,|\Z)"
)  # Kafka allows 16,384; billions would hold a thread for hours


class _Socket:
    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self.versions: dict[int, tuple[int, int]] = {}
        self.usable_until = math.inf
        self._reader, self._writer = reader, writer
        self._ids = count()
        self._awaited: deque[tuple[int, Any, int, asyncio.Future[Any]]] = deque()
        self._is_retired = False
        self._task = asyncio.create_task(self._read_replies())

    def send(self, request: Any) -> asyncio.Future[Any]:
        if self._writer.is_closing():
            raise ConnectionResetError
        struct, number = request.prepare(self.versions), next(self._ids) % 2**31
        data = (
            struct.build_request_header(correlation_id=number, client_id="jobtide").encode() + struct.encode()
        )
        self._writer.write(len(data).to_bytes(4) + data)
        reply = asyncio.get_running_loop().create_future()
        self._awaited.append((number, struct, getattr(request, "reply_bytes_max", REPLY_BYTES_MAX), reply))
        return reply

    def retire(self) -> None:
        """It closes once it has answered what it was asked."""
        self._is_retired = True
        if not self._awaited:
            self.close()

    def close(self, error: Exception | None = None) -> None:
        self.usable_until = -math.inf
        self._writer.transport.abort()
        self._task.cancel()
        while self._awaited:
            if not (reply := self._awaited.popleft()[-1]).done():
                reply.set_exception(error or ConnectionResetError())

    async def _read_replies(self) -> None:
        try:
            while self._awaited or not self._is_retired:
                size = int.from_bytes(await self._reader.readexactly(4))
                number, struct, bytes_max, reply = self._awaited[0]
                if int.from_bytes(head := await self._reader.readexactly(4)) != number:
                    raise ValueError("not Kafka")
                if size > bytes_max:
                    raise problems.ReplyTooLargeError(bytes_max)
                data = io.BytesIO(head + await self._reader.readexactly(size - 4))
                struct.parse_response_header(data)
                if not reply.done():
                    reply.set_result(struct.RESPONSE_TYPE.decode(data))
                self._awaited.popleft()
                del data, reply  # or an idle connection would keep its last reply
            self.close()
        except Exception as error:  # What isn't Kafka can make the decoder raise anything.
            self.close(error)


class _MskTokens:
    def __init__(self, access: Access) -> None:
        from jobtide.connectors.aws.signer import Signer

        self._signer = Signer(access)

    async def bearer(self) -> str:
        return f"Bearer {await self._signer.msk_token()}"

    def forget(self) -> None:
        """Each is signed anew."""


class Dialer:
    def __init__(self, endpoint: Endpoint, allowed: AllowedHosts) -> None:
        """Raises `ProblemError` for a host that isn't allowed, or certificates that can't be loaded."""
        self._endpoint, self._allowed = endpoint, allowed
        tls, oauth = endpoint.tls, endpoint.login.oauth if endpoint.login else None
        for address in (*endpoint.servers, *([oauth.address] if oauth else ())):
            allowed.check(*address)
        self._tls = tls.context() if tls else None
        # `ca` is trusted for tokens too, but the client certificate and `unsafeSsl` are for brokers only.
        trust = replace(tls, verify=True, cert="").context() if oauth and tls and tls.ca else None
        aws = endpoint.login.aws if endpoint.login else None
        self._tokens = Tokens(oauth, trust) if oauth else _MskTokens(aws) if aws else None

    async def connect(self, address: Address) -> _Socket:
        """Any address may be one that a broker advertised, so each is checked."""
        if not is_plain_host(address.host):
            raise ProblemError(
                "HostNotAllowed", f"Kafka at {self._endpoint} advertises a malformed host name"
            )
        self._allowed.check(*address)
        bearer, socket = await self._tokens.bearer() if self._tokens else "", None
        try:
            async with asyncio.timeout(CONNECT_TIMEOUT_S):
                socket = _Socket(*await asyncio.open_connection(*address, ssl=self._tls, limit=2**18))
                offered = (await socket.send(ApiVersionRequest())).api_versions
                socket.versions = {key: (oldest, newest) for key, oldest, newest in offered}
                if login := self._endpoint.login:
                    await self._log_in(socket, login, bearer)
        except BaseException as error:
            if socket:
                socket.close()
            raise problems.of_connection(address, error) if isinstance(error, Exception) else error from None
        return socket

    async def _log_in(self, socket: _Socket, login: Login, bearer: str) -> None:
        async def exchange(data: bytes) -> bytes:
            sent_at, reply = time.monotonic(), await socket.send(SaslAuthenticateRequest(data))
            if reply.error_code:
                raise errors.for_code(reply.error_code)
            if lifetime_ms := getattr(reply, "session_lifetime_ms", 0):
                socket.usable_until = sent_at + lifetime_ms / 1000 * LOGIN_USABLE_SHARE
            return bytes(reply.sasl_auth_bytes or b"")

        if code := (await socket.send(SaslHandShakeRequest(login.mechanism))).error_code:
            raise errors.for_code(code)
        if self._tokens:  # RFC 7628, by which a refusal comes as a challenge
            if await exchange("\x01".join(("n,,", f"auth={bearer}", *login.extensions, "", "")).encode()):
                self._tokens.forget()
                raise errors.SaslAuthenticationFailed
        elif login.mechanism == "PLAIN":
            await exchange(f"{login.username}\0{login.username}\0{login.password}".encode())
        else:
            scram = ScramAuthenticator(
                loop=None,
                sasl_plain_username=login.username,
                sasl_plain_password=login.password,
                sasl_mechanism=login.mechanism,
            )
            if not _SCRAM_ROUNDS.search(challenge := await exchange(scram.first_message().encode())):
                raise ValueError("not Kafka")
            await asyncio.to_thread(scram.process_server_first_message, challenge.decode())
            scram.process_server_final_message((await exchange(scram.final_message().encode())).decode())


class Connection:
    """To one broker: opened when it is needed, and again when it is lost or its login is about to expire."""

    def __init__(self, dialer: Dialer, address: Address) -> None:
        self._dialer, self._address = dialer, address
        self._socket: _Socket | None = None
        self._dialing: asyncio.Task[Problem | None] | None = None
        self._dialed_at = -math.inf
        self._slots = asyncio.Semaphore(IN_FLIGHT_MAX)
        self._is_closed = False

    @property
    def is_open(self) -> bool:
        return self._socket is not None and time.monotonic() < self._socket.usable_until

    async def open(self) -> None:
        if self.is_open:
            return
        if self._is_closed:
            raise self._closed()
        dialing = self._dialing
        if dialing is None or (dialing.done() and time.monotonic() >= self._dialed_at + REDIAL_AFTER_S):
            dialing = self._dialing = asyncio.create_task(self._dial())
        # Unlike awaiting it, this leaves the attempt to the other callers if this one is cancelled.
        await asyncio.wait([dialing])
        if dialing.cancelled():
            raise self._closed()
        if problem := dialing.result():
            raise ProblemError(problem.reason, problem.message)

    async def ask(self, request: object, *, wait_s: float = 0.0) -> Any:
        """`wait_s` is how long the request lets the broker take. Any failure is a `ProblemError`."""
        async with self._slots:
            await self.open()
            socket = self._socket
            assert socket
            try:
                async with asyncio.timeout(wait_s + TIMEOUT_S):
                    return await socket.send(request)
            except Exception as error:
                socket.close(error)  # The requests behind this one fail with the same cause.
                raise problems.of_connection(self._address, error) from None

    def close(self) -> None:
        """For good: nobody would close a connection that a straggling task opened afterwards."""
        self._is_closed = True
        if self._dialing:
            self._dialing.cancel()
        if self._socket:
            self._socket.close()

    def _closed(self) -> ProblemError:
        return ProblemError("BrokerUnreachable", f"Kafka at {self._address}: the client was closed")

    async def _dial(self) -> Problem | None:
        if self._socket:
            self._socket.retire()
        try:
            self._socket = await self._dialer.connect(self._address)
        except ProblemError as error:
            return error.problem
        finally:
            self._dialed_at = time.monotonic()
        return None
