"""HTTP to a host that a tenant has named, with no redirect and within bounds; and OAuth 2 tokens."""

import asyncio
import base64
import re
import ssl
from collections.abc import Hashable
from contextlib import suppress
from typing import Any
from urllib.parse import quote_plus

import aiohttp
import orjson
from yarl import URL

from jobtide.connectors.hosts import causes, network_failure
from jobtide.connectors.identity import Renewed
from jobtide.connectors.keys import Grant
from jobtide.pipeline.records.problem import ProblemError

TIMEOUT_S = 4.0
REPLY_BYTES_MAX = 2**16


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
    bytes_max: int = REPLY_BYTES_MAX,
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
        raise failure_of(error, "the request failed") from None


def failure_of(error: Exception, otherwise: str) -> HttpError:
    """aiohttp's wrappers pose as the errors that they wrap, without their fields."""
    root = error if type(error) is TimeoutError else list(causes(error))[-1]
    reason, cause = network_failure(root) or ("BrokerUnreachable", otherwise)
    return HttpError(cause, reason=reason)


async def post_once(url: str, data: object, timeout_s: float, **options: Any) -> bytes:
    """On a connection of its own, for credentials, which are seldom asked for."""
    async with aiohttp.ClientSession() as session:
        return await fetch(session, "POST", url, timeout_s=timeout_s, data=data, **options)


def read_token(body: bytes, default_lifetime_s: float | None = None) -> tuple[str, float] | None:
    """An OAuth 2 reply's access token and its lifetime, which it must state unless there is a default."""
    with suppress(ValueError, TypeError, KeyError):
        reply = orjson.loads(body)
        if re.fullmatch(r"[!-~]+", reply["access_token"]):
            lifetime_s: Any = reply.get("expires_in") or default_lifetime_s
            return reply["access_token"], float(lifetime_s)
    return None


def oauth_tokens(grant: Grant, tls: ssl.SSLContext | None, default_lifetime_s: float = 0.0) -> Renewed[str]:
    headers = {"Authorization": basic(*map(quote_plus, grant.client))}  # RFC 6749 2.3.1
    form = [("grant_type", "client_credentials"), *grant.form]

    async def request() -> tuple[str, float]:
        try:
            body = await post_once(grant.url, form, TIMEOUT_S, headers=headers, ssl=tls or True)
            if token := read_token(body, default_lifetime_s):
                return token
            cause = "its answer holds no access_token"
        except HttpError as error:
            cause = str(error)
        raise ProblemError("TokenRequestFailed", f"The OAuth endpoint at {grant.address}: {cause}")

    return Renewed(request)
