"""Requests to the API server, as raw JSON.

kubernetes-asyncio supplies the credentials. Requests go straight to aiohttp, which it would use too,
because its own layer takes no ready-made body, sets no time-out and can't change its certificate.
"""

import asyncio
import os
import re
import socket
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from http import HTTPStatus
from pathlib import Path
from typing import Self
from urllib.parse import urlencode

import aiohttp
import orjson
from aiohttp.abc import AbstractStreamWriter
from yarl import URL

from jobtide.connectors.kubernetes.credentials import Access, Credentials
from jobtide.connectors.kubernetes.errors import NO_REPLY, ApiError
from jobtide.connectors.kubernetes.limits import Flow, RequestLimits
from jobtide.connectors.kubernetes.parsing import parse_object
from jobtide.connectors.kubernetes.resources import Object

CONNECT_TIMEOUT_S = 5.0
READ_TIMEOUT_S = 10.0
WRITE_TIMEOUT_S = 35.0  # the server gives a write 34 s, of which one webhook may take 30
IDLE_CONNECTION_S = 80.0  # the server closes an idle one after 90 s
PAGE_TIMEOUT_S = 60.0
PAGE_SIZE = 500
PAGE_BYTES_MAX = 4 * 2**20  # parsed, it can take twenty times as much

_PATH = re.compile(r"/(?:api|apis/[^/]+)/[^/]+/(?:namespaces/([^/]+)/)?([^/?]+)")

JSON = "application/json"
MERGE_PATCH = "application/merge-patch+json"
JSON_PATCH = "application/json-patch+json"

# A peer that vanishes is noticed within 15 s, on a silent watch too. Not every system has each option.
_TCP_OPTIONS = {"TCP_KEEPIDLE": 10, "TCP_KEEPINTVL": 2, "TCP_KEEPCNT": 2, "TCP_USER_TIMEOUT": 14_000}

Query = Mapping[str, str | int]


@dataclass(frozen=True, slots=True)
class Reply:
    body: bytes  # left unparsed, since most writers don't look at it
    warnings: list[str]


class _Fenced(aiohttp.BytesPayload):
    """A body that asks leave at the last moment, since a request may wait long for its connection."""

    def __init__(self, data: bytes, fence: Callable[[], None]) -> None:
        super().__init__(data)
        self._fence = fence

    async def write_with_length(self, writer: AbstractStreamWriter, content_length: int | None) -> None:
        self._fence()
        await super().write_with_length(writer, content_length)


_Body = bytes | _Fenced | None


class KubernetesClient:
    """Every failure is an `ApiError`. Nothing is tried twice, except with new credentials after a 401."""

    def __init__(self, credentials: Credentials) -> None:
        self.fence: Callable[[], None] | None = None  # raises to stop a write
        self._credentials = credentials
        self._session = _session()
        self._limits = RequestLimits()

    @classmethod
    async def connect(cls, kubeconfig: str | Path | None = None) -> Self:
        """Load credentials, or raise `ProblemError`. The server isn't contacted yet."""
        return cls(await Credentials.load(kubeconfig))

    @property
    def server(self) -> str:
        return self._credentials.current().server

    @property
    def namespace(self) -> str:
        """The pod's, or that of the kubeconfig's context."""
        return self._credentials.namespace

    async def aclose(self) -> None:
        await self._session.close()
        await self._credentials.aclose()

    async def get(self, path: str, query: Query | None = None) -> Object:
        async with self._turn("GET", path):
            reply = await self._request("GET", _target(path, query), None, JSON, READ_TIMEOUT_S)
        return parse_object(reply.body)

    async def write(
        self,
        method: str,
        path: str,
        body: Callable[[], bytes] | Object | list[Object],
        content_type: str = JSON,
    ) -> Reply:
        """A `body` that is a function is called when the request's turn has come."""
        async with self._turn(method, path):
            data = body() if callable(body) else orjson.dumps(body)
            sent = _Fenced(data, self.fence) if self.fence else data
            return await self._request(method, path, sent, content_type, WRITE_TIMEOUT_S)

    async def urgently(self, method: str, path: str, body: Object | None, timeout_s: float) -> Object:
        """For the Lease, which passes the limits and the fence."""
        data = None if body is None else orjson.dumps(body)
        return parse_object((await self._request(method, path, data, JSON, timeout_s)).body)

    async def pages(self, path: str, query: Query) -> AsyncIterator[Object]:
        """A list, in pages of bounded size. The server counts only objects, so a page may be asked anew."""
        # No resourceVersion: with 0 a lagging server could answer, and Jobs would go uncounted.
        limit = PAGE_SIZE
        while True:
            body = bytearray()
            async with self.stream(path, {**query, "limit": limit}, PAGE_TIMEOUT_S, PAGE_TIMEOUT_S) as chunks:
                async for chunk in chunks:
                    body += chunk
                    if is_too_large := limit > 1 and len(body) > PAGE_BYTES_MAX:
                        break
            if body and is_too_large:
                limit = max(limit // 8, 1)
                continue
            page = parse_object(bytes(body))
            yield page
            if not (token := page.get("metadata", {}).get("continue")):
                return
            query = {**query, "continue": token}
            limit = max(min(limit * PAGE_BYTES_MAX // (2 * len(body)), PAGE_SIZE), 1)

    @asynccontextmanager
    async def stream(
        self, path: str, query: Query, silence_s: float, answer_s: float | None = None
    ) -> AsyncIterator[AsyncIterator[bytes]]:
        """Entered once the server has accepted the request. Gives the reply's chunks as they come."""
        try:
            async with asyncio.timeout(answer_s or READ_TIMEOUT_S):
                response = await self._open("GET", _target(path, query), None, JSON, silence_s)
            async with response:
                yield response.content.iter_any()
        except (aiohttp.ClientError, OSError) as error:
            raise self._no_reply(error) from None

    @asynccontextmanager
    async def _turn(self, method: str, path: str) -> AsyncIterator[None]:
        namespace, resource = found.groups("") if (found := _PATH.match(path)) else ("", "")
        async with self._limits.turn(Flow((method, resource), namespace)):
            try:
                yield
            except ApiError as error:
                # Waited out in the turn, so that all slow down. A budget's refusal is about its pods alone.
                await asyncio.sleep(0 if error.is_from_budget else error.retry_after_s)
                raise

    async def _request(
        self, method: str, target: str, data: _Body, content_type: str, timeout_s: float
    ) -> Reply:
        try:
            async with (
                asyncio.timeout(timeout_s),
                await self._open(method, target, data, content_type) as response,
            ):
                return Reply(await response.read(), response.headers.getall("Warning", []))
        except (aiohttp.ClientError, OSError) as error:
            raise self._no_reply(error) from None

    async def _open(
        self, method: str, target: str, data: _Body, content_type: str, silence_s: float | None = None
    ) -> aiohttp.ClientResponse:
        async def send(access: Access) -> aiohttp.ClientResponse:
            headers = {"Content-Type": content_type}
            if access.authorization:
                headers["Authorization"] = access.authorization
            response = await self._session.request(
                method,
                URL(access.server + target, encoded=True),
                data=data,
                headers=headers,
                allow_redirects=False,
                ssl=access.tls,
                server_hostname=access.server_name,
                proxy=access.proxy,
                timeout=aiohttp.ClientTimeout(sock_connect=CONNECT_TIMEOUT_S, sock_read=silence_s),
            )
            if response.status < HTTPStatus.MULTIPLE_CHOICES:
                return response
            async with response:
                body = await response.read()
            raise ApiError.from_reply(response.status, body, response.headers.get("Retry-After", ""))

        access = self._credentials.current()
        try:
            return await send(access)
        except ApiError as error:
            if error.status != HTTPStatus.UNAUTHORIZED:
                raise
            renewed = await self._credentials.replace(access)
            if renewed is None:
                raise
        return await send(renewed)

    def _no_reply(self, error: Exception) -> ApiError:
        """In our own words, since aiohttp's can quote a proxy's URL with its password."""
        match error:
            case TimeoutError():
                return ApiError(NO_REPLY, "Timeout", f"the API server {self.server} didn't answer in time")
            case aiohttp.ClientConnectorCertificateError():
                cause = f"its certificate isn't trusted: {error.certificate_error}"
            case aiohttp.ClientSSLError():
                cause = "the TLS handshake failed"
            case aiohttp.ClientConnectorDNSError():
                cause = "its name doesn't resolve"
            case aiohttp.ClientHttpProxyError():
                cause = f"the proxy answered {error.status}"
            case aiohttp.ClientConnectorError(errno=int(number)):
                cause = os.strerror(number).lower()
            case _:
                cause = "the connection broke"
        return ApiError(NO_REPLY, "Unreachable", f"can't reach the API server {self.server}: {cause}")


def _target(path: str, query: Query | None) -> str:
    return f"{path}?{urlencode(query)}" if query else path


def _session() -> aiohttp.ClientSession:
    """With no limit on connections, which would make a watch or the Lease wait for others."""
    return aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(
            limit=0, keepalive_timeout=IDLE_CONNECTION_S, socket_factory=_probing_socket
        ),
        # The server names a write's field manager after the user agent.
        headers={"Accept": JSON, "User-Agent": "jobtide"},
        cookie_jar=aiohttp.DummyCookieJar(),
    )


def _probing_socket(address: aiohttp.AddrInfoType) -> socket.socket:
    family, kind, protocol, _, _ = address
    made = socket.socket(family, kind, protocol)
    made.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    for name, value in _TCP_OPTIONS.items():
        with suppress(AttributeError, OSError):
            made.setsockopt(socket.IPPROTO_TCP, getattr(socket, name), value)
    return made
