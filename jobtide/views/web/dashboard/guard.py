"""Whom the dashboard answers, and what a browser may do with the answer."""

from collections.abc import Iterable
from fnmatch import fnmatchcase
from ipaddress import ip_address
from urllib.parse import urlsplit

from aiohttp import web
from aiohttp.typedefs import Handler, Middleware

_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
        "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"
    ),
    "Cache-Control": "no-store",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}


async def add_headers(request: web.Request, response: web.StreamResponse) -> None:
    response.headers.update(_HEADERS)


def host_check(names: Iterable[str]) -> Middleware:
    """Otherwise any site could point a name of its own at this address, and read the page through it."""
    patterns = ["localhost", *(name.lower().rstrip(".") for name in names)]

    @web.middleware
    async def check(request: web.Request, handler: Handler) -> web.StreamResponse:
        try:
            name = (urlsplit(f"//{request.headers.get('Host', '')}").hostname or "").rstrip(".")
        except ValueError:
            name = ""
        if not name or not name.isprintable():
            raise web.HTTPBadRequest(text="The Host header must name a host.\n")
        if not _is_address(name) and not any(fnmatchcase(name, pattern) for pattern in patterns):
            raise web.HTTPForbidden(
                text=f"This dashboard doesn't answer to the name {name}. "
                f"To allow it, start jobtide with --dashboard-host {name}\n"
            )
        return await handler(request)

    return check


def _is_address(name: str) -> bool:
    try:
        ip_address(name)
    except ValueError:
        return False
    return True
