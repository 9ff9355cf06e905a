"""Opens connections to the brokers of one cluster, and logs in."""

import asyncio
import logging
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from aiokafka import errors
from aiokafka.conn import AIOKafkaConnection

from jobtide.connectors.hosts import Address, AllowedHosts, is_plain_host
from jobtide.connectors.kafka import problems
from jobtide.connectors.kafka.endpoint import Endpoint
from jobtide.connectors.oauth import Tokens
from jobtide.pipeline.records.problem import ProblemError

CONNECT_TIMEOUT_S = 5.0
_LIBRARY_TIMEOUT_MS = 3_600_000  # never reached: callers set their own

# It logs a traceback for each garbled reply, and passwords at debug level. Its errors reach us anyway.
logging.getLogger("aiokafka.conn").disabled = True

Connection = Any  # aiokafka's, which has no types


class Dialer:
    def __init__(self, endpoint: Endpoint, allowed: AllowedHosts) -> None:
        """Raises `ProblemError` for a host that isn't allowed, or certificates that can't be loaded."""
        self.endpoint, self._allowed = endpoint, allowed
        tls, login = endpoint.tls, endpoint.login
        for server in endpoint.servers:
            allowed.check(*server)
        self._options: dict[str, object] = {
            "client_id": "jobtide",
            "request_timeout_ms": _LIBRARY_TIMEOUT_MS,
            "security_protocol": ("SASL_" if login else "") + ("SSL" if tls else "PLAINTEXT"),
            "ssl_context": tls and tls.context(),
        }
        self._tokens = None
        if login:
            self._options |= {"sasl_plain_username": login.username, "sasl_plain_password": login.password}
        if login and login.oauth:
            allowed.check(*login.oauth.address)
            # `ca` is trusted there too, but the client certificate and `unsafeSsl` are for brokers only.
            trust = replace(tls, verify=True, cert="").context() if tls and tls.ca else None
            self._tokens = Tokens(login.oauth, trust)

    async def connect(self, address: Address) -> Connection:
        """Any address may be one that a broker advertised, so each is checked."""
        if not is_plain_host(address.host):
            raise ProblemError("HostNotAllowed", f"Kafka at {self.endpoint} advertises a malformed host name")
        self._allowed.check(*address)
        connection = AIOKafkaConnection(*address, **self._options)
        if login := self.endpoint.login:
            # Set afterwards, since the constructor insists on a token provider of its own kind.
            connection._sasl_mechanism = login.mechanism
            if tokens := self._tokens:
                bearer = _BearerLogin(await tokens.bearer(), login.extensions, tokens.forget)
                connection.authenticator_oauth = lambda: bearer
        try:
            async with asyncio.timeout(CONNECT_TIMEOUT_S):
                await connection.connect()
        except Exception as error:  # What isn't Kafka can make the library raise anything.
            raise problems.of_connection(address, error) from None
        return connection


class _BearerLogin:
    """aiokafka's own takes the broker's refusal, which comes as a challenge, for success."""

    def __init__(self, bearer: str, extensions: Sequence[str], on_refusal: Callable[[], None]) -> None:
        self._greeting = "\x01".join(("n,,", f"auth={bearer}", *extensions, "", "")).encode()  # RFC 7628
        self._on_refusal = on_refusal

    async def step(self, challenge: bytes | None) -> tuple[bytes, bool] | None:
        if challenge:
            self._on_refusal()
            raise errors.SaslAuthenticationFailed
        return (self._greeting, True) if challenge is None else None
