"""The dashboard: one page, which asks once a second for what it shows.

Nothing is pushed and nothing is kept for a tab, so a slow one holds up nobody. An event costs a look at its
decisions. Whatever walks the store does so in slices, and only the sampling runs while nobody is looking.
"""

import asyncio
from collections.abc import Callable, Iterable
from fnmatch import fnmatchcase
from importlib.metadata import version
from importlib.resources import files
from ipaddress import ip_address
from typing import Any
from urllib.parse import urlsplit

import orjson
from aiohttp import web
from aiohttp.typedefs import Handler, Middleware
from pydantic import ValidationError

from jobtide.pipeline.decisions import Mode
from jobtide.pipeline.events import Clock, Event
from jobtide.pipeline.stage import Output
from jobtide.pipeline.store.store import Store
from jobtide.views.web.dashboard.decisions import DecisionLog
from jobtide.views.web.dashboard.history import SAMPLE_S
from jobtide.views.web.dashboard.listing import Query
from jobtide.views.web.dashboard.nodes import NodeList
from jobtide.views.web.dashboard.scaled_jobs import ScaledJobList

_SURVEY_S = 0.9  # however many tabs are open; just under the pace at which one asks
_TYPES = {"html": "text/html", "css": "text/css", "js": "text/javascript", "svg": "image/svg+xml"}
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


class Dashboard:
    def __init__(
        self,
        store: Store,
        clock: Clock,
        *,
        mode: Mode,
        hosts: Iterable[str] = (),
        standby: Callable[[], bool] = lambda: False,
        simulated: bool = False,
    ) -> None:
        self._store, self._clock, self._hosts, self._standby = store, clock, tuple(hosts), standby
        self._about = {"mode": "demo" if simulated else mode, "version": version("jobtide")}
        self._decisions = DecisionLog()
        self._scaled_jobs = ScaledJobList(store)
        self._nodes = NodeList(store)
        self._surveying = asyncio.Lock()
        self._surveyed_at = float("-inf")

    def __call__(self, event: Event, output: Output) -> None:
        for decision in output.decisions:
            self._decisions.add(decision)

    async def run(self) -> None:
        while True:
            await self.sample()
            await asyncio.sleep(SAMPLE_S - self._clock() % SAMPLE_S)

    async def sample(self) -> None:
        await self._scaled_jobs.sample(self._clock())

    def routes(self) -> web.Application:
        assets = {each.name: each.read_bytes() for each in (files(__package__) / "static").iterdir()}

        async def asset(request: web.Request) -> web.Response:
            name = request.match_info["name"] or "index.html"
            if name not in assets:
                raise web.HTTPNotFound
            content_type = _TYPES[name.rpartition(".")[2]]
            return web.Response(body=assets[name], content_type=content_type, charset="utf-8")

        app = web.Application(middlewares=[host_check(self._hosts)])
        app.on_response_prepare.append(add_headers)
        app.add_routes([web.get("/view.json", self._answer), web.get("/{name:[^/]*}", asset)])
        return app

    async def _answer(self, request: web.Request) -> web.Response:
        try:
            query = Query.model_validate(dict(request.query))
        except ValidationError as error:
            first = error.errors()[0]
            raise web.HTTPBadRequest(text=f"{first['loc'][0]}: {first['msg']}\n") from None
        async with self._surveying:
            now = self._clock()
            if now >= self._surveyed_at + _SURVEY_S:
                await self._scaled_jobs.survey()
                await self._nodes.survey(now)
                self._surveyed_at = now
            view = self._view(query)
            await asyncio.sleep(0)  # so that tabs take turns with the engine, not only with each other
        return web.Response(body=orjson.dumps(view), content_type="application/json")

    def _view(self, query: Query) -> dict[str, Any]:
        return {
            **self._about,
            "run": self._store.run,
            "now": self._clock(),
            "standby": self._standby(),
            "unlisted": self._store.unlisted,
            "scaledJobs": self._scaled_jobs.page(query),
            "nodes": self._nodes.page(query, self._clock()),
            "decisions": self._decisions.page(query, self._scaled_jobs.by_pod),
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
