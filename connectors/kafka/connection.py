"""Connections to the brokers of one cluster: framing, logging in again in time, and why they fail."""

import asyncio
import io
import math
import re
import time
from collections import deque
from collections.abc import Awaitable, Callable
from dataclasses import replace
from itertools import count
from typing import Any

from aiokafka import errors
from aiokafka.conn import ScramAuthenticator
from aiokafka.protocol.admin import ApiVersionRequest, SaslAuthenticateRequest, SaslHandShakeRequest

from jobtide.connectors.hosts import Address, AllowedHosts, causes, is_plain_host, network_failure
from jobtide.connectors.http import oauth_tokens
from jobtide.connectors.kafka.settings import Endpoint, Login
from jobtide.connectors.pool import Kept
from jobtide.pipeline.records.problem import ProblemError

CONNECT_TIMEOUT_S = 5.0
TIMEOUT_S = 5.0
REPLY_BYTES_MAX = 4 * 2**20  # the leaders of some 100,000 partitions; a request may state its own
# A broker answers one request at a time on a connection. The rest wait here, where no clock runs for them.
IN_FLIGHT_MAX = 4
REDIAL_AFTER_S = 0.5  # However many callers there are, a broker gets one attempt in this time.
LOGIN_USABLE_SHARE = 0.8  # of its life, after which the broker hangs up on the next request
# Kafka allows 16,384; billions would hold a thread for hours.
_SCRAM_ROUNDS = re.compile(rb",i=\d{1,5}(,|\Z)")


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
                    raise _ReplyTooLargeError(bytes_max)
                data = io.BytesIO(head + await self._reader.readexactly(size - 4))
                struct.parse_response_header(data)
                if not reply.done():
                    reply.set_result(struct.RESPONSE_TYPE.decode(data))
                self._awaited.popleft()
                del data, reply  # or an idle connection would keep its last reply
            self.close()
        except Exception as error:  # What isn't Kafka can make the decoder raise anything.
            self.close(error)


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
        self._oauth = oauth_tokens(oauth, trust) if oauth else None
        self._token: Callable[[], Awaitable[str]] | None = self._oauth.get if self._oauth else None
        if endpoint.login and endpoint.login.msk:
            from jobtide.connectors.aws.signer import Signer

            self._token = Signer(endpoint.login.msk).msk_token

    async def connect(self, address: Address) -> _Socket:
        """Any address may be one that a broker advertised, so each is checked."""
        if not is_plain_host(address.host):
            raise ProblemError(
                "HostNotAllowed", f"Kafka at {self._endpoint} advertises a malformed host name"
            )
        self._allowed.check(*address)
        bearer, socket = f"Bearer {await self._token()}" if self._token else "", None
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
            raise _explain(address, error) if isinstance(error, Exception) else error from None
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
        if bearer:  # RFC 7628, by which a refusal comes as a challenge
            if await exchange("\x01".join(("n,,", f"auth={bearer}", *login.extensions, "", "")).encode()):
                if self._oauth:
                    self._oauth.forget()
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


class Connection(Kept[_Socket]):
    """To one broker: opened when it is needed, and again when it is lost or its login is about to expire."""

    def __init__(self, dialer: Dialer, address: Address) -> None:
        super().__init__(self._dial, lambda _: self.is_open, REDIAL_AFTER_S)
        self._dialer, self._address = dialer, address
        self._slots = asyncio.Semaphore(IN_FLIGHT_MAX)
        self._is_closed = False

    @property
    def is_open(self) -> bool:
        return self.last is not None and time.monotonic() < self.last.usable_until

    async def ask(self, request: object, *, wait_s: float = 0.0) -> Any:
        """`wait_s` is how long the request lets the broker take. Any failure is a `ProblemError`."""
        async with self._slots:
            socket = await self.get()
            try:
                async with asyncio.timeout(wait_s + TIMEOUT_S):
                    return await socket.send(request)
            except Exception as error:
                socket.close(error)  # The requests behind this one fail with the same cause.
                raise _explain(self._address, error) from None

    def close(self) -> None:
        """For good: nobody would close a connection that a straggling task opened afterwards."""
        self._is_closed = True
        if self._attempt:
            self._attempt.cancel()
        if self.last:
            self.last.close()

    def _closed(self) -> ProblemError:
        return ProblemError("BrokerUnreachable", f"Kafka at {self._address}: the client was closed")

    async def _dial(self) -> _Socket:
        if self._is_closed:
            raise self._closed()
        if self.last:
            self.last.retire()
        return await self._dialer.connect(self._address)


class RefusedError(ProblemError):
    """The broker answered with an error code."""

    def __init__(self, endpoint: Endpoint, code: int, subject: str, right: str) -> None:
        """`subject` is such as `topic 'jobs'`, and `right` is the ACL operation that the request needs."""
        error = errors.for_code(code)
        self.is_out_of_range = error is errors.OffsetOutOfRangeError
        self.is_missing = error is errors.UnknownTopicOrPartitionError
        self.is_denied = error in (
            errors.TopicAuthorizationFailedError,
            errors.GroupAuthorizationFailedError,
            errors.ClusterAuthorizationFailedError,
        )
        if self.is_missing:
            reason, cause = "QueueNotFound", "doesn't exist"
        elif self.is_denied:
            reason, cause = "AccessRefused", f"is refused: the user needs the {right} right on it"
        elif error in (errors.MessageSizeTooLargeError, errors.RecordListTooLargeError):
            reason, cause = "MessageTooLarge", "takes no record this large: raise its max.message.bytes"
        else:
            name = f"error {code}" if error is errors.UnknownError else error.message
            reason, cause = "QueueUnavailable", f"is unavailable: {name}"
        super().__init__(reason, f"Kafka at {endpoint}: {subject} {cause}")


class _ReplyTooLargeError(Exception):
    """With the limit in bytes."""


def _explain(address: Address, error: Exception) -> ProblemError:
    """The words are ours: the broker's and the library's can hold credentials."""
    reason, cause = _cause(error)
    return ProblemError(reason, f"Kafka at {address}: {cause}")


def _cause(error: Exception) -> tuple[str, str]:
    for cause in causes(error):
        match cause:
            case _ReplyTooLargeError(args=[int(limit)]):
                return "MessageTooLarge", f"its reply is over {limit // 2**20} MiB, which is all that is read"
            case errors.SaslAuthenticationFailed():
                return "AuthenticationFailed", "the credentials were refused"
            case errors.UnsupportedSaslMechanismError():
                return "AuthenticationFailed", "it doesn't offer the mechanism that sasl names"
            case errors.IllegalSaslStateError():
                return "AuthenticationFailed", "this port takes no SASL"
            case errors.IncompatibleBrokerVersion() | NotImplementedError():
                return "BrokerNotSupported", "it lacks the requests of Kafka 1.0 to 4"
            case ConnectionResetError() | BrokenPipeError():
                break  # The same as a plain close, and which of them we see is chance.
        if failure := network_failure(cause):
            return failure
    # A listener that expects another protocol hangs up without a word.
    return "BrokerUnreachable", "the connection was closed: if this lasts, check the port, tls and sasl"
