import asyncio
from collections.abc import Callable, Iterable
from importlib.metadata import version
from importlib.resources import files
from typing import Any

import orjson
from aiohttp import web
from pydantic import ValidationError

from jobtide.pipeline.decisions import Mode
from jobtide.pipeline.events import Clock, Event
from jobtide.pipeline.stage import Output
from jobtide.pipeline.store.store import Store
from jobtide.views.web.dashboard.decisions import DecisionLog
from jobtide.views.web.dashboard.guard import add_headers, host_check
from jobtide.views.web.dashboard.history import SAMPLE_S
from jobtide.views.web.dashboard.nodes import NodeList
from jobtide.views.web.dashboard.query import Query
from jobtide.views.web.dashboard.scaled_jobs import ScaledJobList

_SURVEY_S = 0.9  # however many tabs are open; just under the pace at which one asks
_TYPES = {"html": "text/html", "css": "text/css", "js": "text/javascript", "svg": "image/svg+xml"}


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
