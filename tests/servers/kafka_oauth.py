"""An OAuth token endpoint whose tokens the test broker accepts."""

import base64
import secrets
import time
from contextlib import AsyncExitStack
from typing import Self
from urllib.parse import unquote_plus

import orjson
from aiohttp import web

from tests.servers.ports import LOOPBACK, reserved_port


class TokenEndpoint:
    """Serves the client credentials grant at `url`, and a redirect to that at `redirecting_url`."""

    client_id = "jobtide"

    def __init__(self) -> None:
        self.client_secret = f"s+/: {secrets.token_hex(8)}"
        self.lifetime_s = 3600  # below zero, the broker refuses the token
        self.requests: list[dict[str, str]] = []  # the forms
        self._cleanup = AsyncExitStack()

    async def __aenter__(self) -> Self:
        self.port = self._cleanup.enter_context(reserved_port())
        self.url = f"http://{LOOPBACK}:{self.port}/token"
        self.redirecting_url = f"http://{LOOPBACK}:{self.port}/moved"
        app = web.Application()
        app.add_routes([web.post("/token", self._issue), web.post("/moved", self._redirect)])
        runner = web.AppRunner(app)
        await runner.setup()
        self._cleanup.push_async_callback(runner.cleanup)
        await web.TCPSite(runner, LOOPBACK, self.port).start()
        return self

    async def __aexit__(self, *exc_info: object) -> None:
        await self._cleanup.aclose()

    async def _issue(self, request: web.Request) -> web.Response:
        self.requests.append(dict(await request.post()))
        login = base64.b64decode(request.headers["Authorization"].removeprefix("Basic ")).decode()
        if list(map(unquote_plus, login.split(":"))) != [self.client_id, self.client_secret]:
            return web.json_response({"error": "invalid_client"}, status=401)
        now = int(time.time())
        claims = {"sub": self.client_id, "iat": now - 600, "exp": now + self.lifetime_s}
        token = f"{_encode({'alg': 'none'})}.{_encode(claims)}."
        return web.json_response({"access_token": token, "token_type": "Bearer", "expires_in": 3600})

    async def _redirect(self, request: web.Request) -> web.Response:
        raise web.HTTPTemporaryRedirect(self.url)


def _encode(part: object) -> str:
    return base64.urlsafe_b64encode(orjson.dumps(part)).decode().rstrip("=")
