"""Tokens for SASL OAUTHBEARER, by the client credentials grant."""

import asyncio
import base64
import math
import re
import ssl
import time
from urllib.parse import quote_plus

import aiohttp
import orjson

from connectors.kafka.endpoint import Login, OAuth
from connectors.network import causes, network_failure
from pipeline.records.problem import ProblemError

TIMEOUT_S = 4.0
REPLY_BYTES_MAX = 2**16
USABLE_SHARE = 0.5  # of a token's life: a broker may end a connection when its token expires
_TOKEN = re.compile(r"[!-~]+")


class Tokens:
    def __init__(self, login: Login, oauth: OAuth, tls: ssl.SSLContext | None) -> None:
        self._login, self._oauth, self._tls = login, oauth, tls
        self._token = ""
        self._usable_until = -math.inf
        self._lock = asyncio.Lock()

    async def greeting(self) -> bytes:
        """The client's first message, as RFC 7628 has it."""
        async with self._lock:
            if time.monotonic() >= self._usable_until:
                self._token, lifetime_s = self._read(await self._request())
                self._usable_until = time.monotonic() + lifetime_s * USABLE_SHARE
        pairs = (("auth", f"Bearer {self._token}"), *self._oauth.extensions)
        return ("n,,\x01" + "".join(f"{name}={value}\x01" for name, value in pairs) + "\x01").encode()

    def forget(self) -> None:
        self._usable_until = -math.inf

    async def _request(self) -> bytes:
        form = {"grant_type": "client_credentials"}
        if self._oauth.scopes:
            form["scope"] = " ".join(self._oauth.scopes)
        client = f"{quote_plus(self._login.username)}:{quote_plus(self._login.password)}"  # RFC 6749 2.3.1
        headers = {"Authorization": f"Basic {base64.b64encode(client.encode()).decode()}"}
        try:
            async with (
                asyncio.timeout(TIMEOUT_S),
                aiohttp.ClientSession() as session,
                session.post(
                    self._oauth.url, data=form, headers=headers, allow_redirects=False, ssl=self._tls or True
                ) as reply,
            ):
                if reply.status != 200:
                    note = ", and redirects aren't followed" if 300 <= reply.status < 400 else ""
                    raise self._failure(f"it answered {reply.status}{note}")
                try:
                    await reply.content.readexactly(REPLY_BYTES_MAX)
                except asyncio.IncompleteReadError as whole:
                    return whole.partial
                raise self._failure("its answer is too long")
        except (aiohttp.ClientError, OSError, ValueError) as error:
            # aiohttp's wrappers pose as the errors that they wrap, without their fields.
            failure = network_failure(list(causes(error))[-1]) or (None, "the request failed")
            raise self._failure("it doesn't answer" if type(error) is TimeoutError else failure[1]) from None

    def _read(self, body: bytes) -> tuple[str, float]:
        try:
            reply = orjson.loads(body)
            if _TOKEN.fullmatch(reply["access_token"]):
                return reply["access_token"], float(reply.get("expires_in") or 0)
        except (ValueError, TypeError, KeyError):
            pass
        raise self._failure("its answer holds no access_token")

    def _failure(self, cause: str) -> ProblemError:
        return ProblemError("TokenRequestFailed", f"The OAuth endpoint at {self._oauth.address}: {cause}")
