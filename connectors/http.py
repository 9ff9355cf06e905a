"""One HTTP request to a host that a tenant has named: no redirect, and bounds on time and size."""

import asyncio
import base64
from typing import Any

import aiohttp
from yarl import URL

from jobtide.connectors.network import causes, network_failure


class HttpError(Exception):
    """The words are ours: the server's and aiohttp's can hold credentials."""

    def __init__(self, cause: str, *, reason: str = "BrokerUnreachable", status: int | None = None) -> None:
        super().__init__(cause)
        self.reason, self.status = reason, status


def basic(username: str, password: str) -> str:
    return f"Basic {base64.b64encode(f'{username}:{password}'.encode()).decode()}"


async def fetch(
    session: aiohttp.ClientSession,
    method: str,
    url: URL | str,
    *,
    timeout_s: float,
    bytes_max: int,
    **options: Any,
) -> bytes:
    """The body of a 200."""
    try:
        async with (
            asyncio.timeout(timeout_s),
            session.request(method, url, allow_redirects=False, **options) as reply,
        ):
            if reply.status != 200:
                note = ", and redirects aren't followed" if 300 <= reply.status < 400 else ""
                raise HttpError(f"it answered {reply.status}{note}", status=reply.status)
            try:
                await reply.content.readexactly(bytes_max)
            except asyncio.IncompleteReadError as whole:
                return whole.partial
            raise HttpError("its answer is too long")
    except (aiohttp.ClientError, OSError, ValueError) as error:
        # aiohttp's wrappers pose as the errors that they wrap, without their fields.
        root = error if type(error) is TimeoutError else list(causes(error))[-1]
        reason, cause = network_failure(root) or ("BrokerUnreachable", "the request failed")
        raise HttpError(cause, reason=reason) from None
