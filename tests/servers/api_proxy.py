"""An HTTP proxy in front of the API server, for the faults that only show in requests and replies."""

import secrets
import ssl
from collections import Counter
from contextlib import AsyncExitStack, suppress
from http import HTTPStatus
from pathlib import Path
from typing import Self

import aiohttp
import orjson
import yaml
from aiohttp import web

from tests.servers.kubernetes import Cluster
from tests.servers.ports import LOOPBACK, reserved_port

# As the server says it. It can't be made to, since on a young cluster it remembers every version.
_EXPIRED = {"kind": "Status", "code": 410, "reason": "Expired", "message": "too old resource version"}


class ApiProxy:
    """Where the server can't be reached, it hangs up. A 401 is the server's own."""

    def __init__(self, cluster: Cluster, folder: Path) -> None:
        self.kubeconfig, self.token_file = folder / "kubeconfig", folder / "token"
        self.token = secrets.token_hex(8)  # the one that stands for the administrator's
        self.throttles = False
        self.refuses_watches = False
        self.loses_creates = False  # the reply, once the server has carried a create out
        self.counts: Counter[str] = Counter()  # "throttled", "expired", "lost"
        self._cluster = cluster
        self._watches: list[web.Request] = []
        self._watched: set[str] = set()
        self._to_expire: set[str] = set()

    async def __aenter__(self) -> Self:
        async with AsyncExitStack() as stack:
            port = stack.enter_context(reserved_port())
            tls = ssl.create_default_context(cafile=self._cluster.ca_file)
            self._http = await stack.enter_async_context(
                aiohttp.ClientSession(
                    self._cluster.url,
                    connector=aiohttp.TCPConnector(ssl=tls, limit=0),
                    timeout=aiohttp.ClientTimeout(total=None),
                )
            )
            runner = web.ServerRunner(
                web.Server(self._serve, handler_cancellation=True), shutdown_timeout=0.1
            )
            await runner.setup()
            stack.push_async_callback(runner.cleanup)
            await web.TCPSite(runner, LOOPBACK, port).start()
            self._write_kubeconfig(port)
            self._cleanup = stack.pop_all()
        return self

    async def __aexit__(self, *exc_info: object) -> None:
        await self._cleanup.aclose()

    def cut_watches(self) -> None:
        for request in list(self._watches):
            _hang_up(request)

    def expire_watches(self) -> None:
        """The next time that each is resumed."""
        self._to_expire = set(self._watched)

    def _write_kubeconfig(self, port: int) -> None:
        config = yaml.safe_load(self._cluster.kubeconfig.read_text())
        config["clusters"][0]["cluster"] = {"server": f"http://{LOOPBACK}:{port}"}
        config["users"][0]["user"] = {"tokenFile": str(self.token_file)}
        self.kubeconfig.write_text(yaml.safe_dump(config))
        self.token_file.write_text(self.token)

    async def _serve(self, request: web.Request) -> web.StreamResponse:
        if self.throttles:
            self.counts["throttled"] += 1
            text = "Too many requests, please try again later."
            return web.Response(status=HTTPStatus.TOO_MANY_REQUESTS, text=text, headers={"Retry-After": "1"})
        if "watch" in request.query:
            if self.refuses_watches:
                return _hang_up(request)
            if request.path in self._to_expire:
                self._to_expire.remove(request.path)
                self.counts["expired"] += 1
                return web.Response(body=orjson.dumps({"type": "ERROR", "object": _EXPIRED}) + b"\n")
            self._watches.append(request)
            self._watched.add(request.path)
        try:
            with suppress(aiohttp.ClientError, ConnectionError):
                return await self._pass_on(request)
            return _hang_up(request)
        finally:
            self._watches = [each for each in self._watches if each is not request]

    async def _pass_on(self, request: web.Request) -> web.StreamResponse:
        url = request.rel_url
        headers = {name: request.headers[name] for name in ("Accept", "Authorization", "Content-Type")}
        if headers["Authorization"] == f"Bearer {self.token}":
            headers["Authorization"] = f"Bearer {self._cluster.token}"
        body = await request.read() or None
        async with self._http.request(request.method, url, data=body, headers=headers) as reply:
            if self.loses_creates and reply.status == HTTPStatus.CREATED and not url.path.endswith("/events"):
                self.counts["lost"] += 1
                return _hang_up(request)
            response = web.StreamResponse(status=reply.status, headers={"Content-Type": reply.content_type})
            await response.prepare(request)
            async for chunk in reply.content.iter_any():
                await response.write(chunk)
            return response


def _hang_up(request: web.Request) -> web.Response:
    if request.transport:
        request.transport.abort()
    return web.Response()
