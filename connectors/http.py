"""HTTP to a host that a tenant has named, with no redirect and within bounds; and OAuth 2 tokens."""

import asyncio
import base64
import math
import re
import ssl
import time
from collections.abc import Hashable
from typing import Any
from urllib.parse import quote_plus

import aiohttp
import orjson
from yarl import URL

from jobtide.connectors.hosts import causes, network_failure
from jobtide.connectors.keys import Grant
from jobtide.pipeline.records.problem import ProblemError


class HttpError(Exception):
    """The words are ours: the server's and aiohttp's can hold credentials."""

    def __init__(
        self, cause: str, *, reason: str = "BrokerUnreachable", status: int | None = None, body: bytes = b""
    ) -> None:
        super().__init__(cause)
        self.reason, self.status, self.body = reason, status, body


class Sessions:
    """The connections to one server, for `context.share`. A limit of 0 is none."""

    def __init__(
        self, server: Hashable, limit: int, reply: type[aiohttp.ClientResponse] = aiohttp.ClientResponse
    ) -> None:
        self.session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=limit),
            cookie_jar=aiohttp.DummyCookieJar(),  # since tenants share it
            auto_decompress=False,
            skip_auto_headers=("Accept-Encoding",),
            response_class=reply,
        )

    async def aclose(self) -> None:
        await self.session.close()


def basic(username: str, password: str) -> str:
    return f"Basic {base64.b64encode(f'{username}:{password}'.encode()).decode()}"


async def read_body(reply: aiohttp.ClientResponse, bytes_max: int) -> bytes:
    try:
        await reply.content.readexactly(bytes_max)
    except asyncio.IncompleteReadError as whole:
        return whole.partial
    raise HttpError("its answer is too long")


async def fetch(
    session: aiohttp.ClientSession,
    method: str,
    url: URL | str,
    *,
    timeout_s: float,
    bytes_max: int,
    keeps_errors: bool = False,
    **options: Any,
) -> bytes:
    """The body of a 200. With `keeps_errors`, that of another status is in the `HttpError`."""
    try:
        async with (
            asyncio.timeout(timeout_s),
            session.request(method, url, allow_redirects=False, **options) as reply,
        ):
            if reply.status != 200:
                note = ", and redirects aren't followed" if 300 <= reply.status < 400 else ""
                body = await read_body(reply, REPLY_BYTES_MAX) if keeps_errors else b""
                raise HttpError(f"it answered {reply.status}{note}", status=reply.status, body=body)
            return await read_body(reply, bytes_max)
    except (aiohttp.ClientError, OSError, ValueError) as error:
        # aiohttp's wrappers pose as the errors that they wrap, without their fields.
        root = error if type(error) is TimeoutError else list(causes(error))[-1]
        reason, cause = network_failure(root) or ("BrokerUnreachable", "the request failed")
        raise HttpError(cause, reason=reason) from None


TIMEOUT_S = 4.0
REPLY_BYTES_MAX = 2**16
USABLE_SHARE = 0.5  # of a token's life: a broker may end a connection when its token expires
_TOKEN = re.compile(r"[!-~]+")


class Tokens:
    def __init__(self, grant: Grant, tls: ssl.SSLContext | None, *, default_lifetime_s: float = 0.0) -> None:
        self._grant, self._tls = grant, tls
        self._authorization = basic(*map(quote_plus, grant.client))  # RFC 6749 2.3.1
        self._default_lifetime_s = default_lifetime_s
        self._token = ""
        self._usable_until = -math.inf
        self._lock = asyncio.Lock()

    async def bearer(self) -> str:
        async with self._lock:
            if time.monotonic() >= self._usable_until:
                self._token, lifetime_s = self._read(await self._request())
                self._usable_until = time.monotonic() + lifetime_s * USABLE_SHARE
        return f"Bearer {self._token}"

    def forget(self) -> None:
        self._usable_until = -math.inf

    async def _request(self) -> bytes:
        try:
            async with aiohttp.ClientSession(headers={"Authorization": self._authorization}) as session:
                return await fetch(
                    session,
                    "POST",
                    self._grant.url,
                    timeout_s=TIMEOUT_S,
                    bytes_max=REPLY_BYTES_MAX,
                    data=[("grant_type", "client_credentials"), *self._grant.form],
                    ssl=self._tls or True,
                )
        except HttpError as error:
            raise self._failure(str(error)) from None

    def _read(self, body: bytes) -> tuple[str, float]:
        try:
            reply = orjson.loads(body)
            if _TOKEN.fullmatch(reply["access_token"]):
                return reply["access_token"], float(reply.get("expires_in") or self._default_lifetime_s)
        except (ValueError, TypeError, KeyError):
            pass
        raise self._failure("its answer holds no access_token")

    def _failure(self, cause: str) -> ProblemError:
        return ProblemError("TokenRequestFailed", f"The OAuth endpoint at {self._grant.address}: {cause}")
