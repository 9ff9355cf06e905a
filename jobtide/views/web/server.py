"""Listening, and `/healthz`, `/readyz` and `/metrics`."""

from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

from aiohttp import web
from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, Gauge

from jobtide.errors import RunError
from jobtide.views.metrics.registry import Exposition


@asynccontextmanager
async def serving(app: web.Application, address: tuple[str, int], flag: str) -> AsyncIterator[None]:
    host, port = address
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.5)
    await runner.setup()
    try:
        try:
            await web.TCPSite(runner, host or None, port).start()
        except OSError as error:
            raise RunError(f"{flag}: can't listen on {host}:{port}: {error.strerror}") from None
        yield
    finally:
        await runner.cleanup()


def probe_routes(problem: Callable[[], str | None], registry: CollectorRegistry) -> web.Application:
    exposition = Exposition(registry)
    ready = Gauge("jobtide_ready", "1 while /readyz answers 200.", registry=registry)
    ready.set_function(lambda: problem() is None)

    async def healthz(request: web.Request) -> web.Response:
        # An answer shows that the loop turns. A restart would cure nothing else that can be wrong.
        return web.Response(text="ok\n")

    async def readyz(request: web.Request) -> web.Response:
        cause = problem()
        return web.Response(status=503 if cause else 200, text=f"{cause or 'ok'}\n")

    async def metrics(request: web.Request) -> web.Response:
        # On the loop rather than in a thread, since collectors read the store.
        return web.Response(body=await exposition.render(), headers={"Content-Type": CONTENT_TYPE_LATEST})

    app = web.Application()
    app.add_routes([web.get("/healthz", healthz), web.get("/readyz", readyz), web.get("/metrics", metrics)])
    return app
