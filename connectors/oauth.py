"""OAuth 2 tokens, by the client credentials grant."""

import asyncio
import math
import re
import ssl
import time
from urllib.parse import quote_plus

import aiohttp
import orjson

from jobtide.connectors.http import HttpError, basic, fetch
from jobtide.connectors.keys import Grant
from jobtide.pipeline.records.problem import ProblemError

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
