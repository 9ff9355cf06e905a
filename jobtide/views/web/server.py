from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from aiohttp import web

from jobtide.errors import RunError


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
