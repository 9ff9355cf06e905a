"""A dashboard on a simulated cluster whose time passes only when a test says so."""

from contextlib import asynccontextmanager

import aiohttp

from jobtide.tools.demo.showcase import manifest
from jobtide.tools.simulator.broker import Message
from jobtide.tools.simulator.workers import WorkerModel
from jobtide.tools.simulator.world import World
from jobtide.views.web.dashboard import Dashboard
from jobtide.views.web.server import serving
from tests.servers.ports import LOOPBACK, reserved_port


class Rig:
    def __init__(self, port, **options):
        self.port, self.url = port, f"http://{LOOPBACK}:{port}/"
        self.world = World()
        self.world.use_nodes()
        self.store, self.nodes = self.world.controller.engine.store, self.world.nodes
        self.dashboard = Dashboard(self.store, self.world.agenda, **{"mode": "live", **options})
        self.world.controller.listeners.append(self.dashboard)
        self.queues = {}

    def add(self, key, queue="work", *, messages=0, **spec):
        """Its pods take 10 s to start, and work for 60 s."""
        worker = WorkerModel(pull_s=10, work_s=60)
        self.queues[key] = self.world.add(manifest(key, queue, **spec), worker).queue()
        self.publish(key, messages)

    def publish(self, key, count):
        for _ in range(count):
            self.queues[key].publish(Message(self.world.agenda()))

    async def advance(self, seconds=2):
        for _ in range(seconds // 2):
            self.world.agenda.run_for(2)
            await self.dashboard.sample()

    def serving(self):
        return serving(self.dashboard.routes(), (LOOPBACK, self.port), "--dashboard")

    async def get(self, path="", **options):
        async with aiohttp.request("GET", self.url + path, **options) as response:
            return response.status, await response.text(), response.headers

    async def view(self, **query):
        async with aiohttp.request("GET", f"{self.url}view.json", params=query) as response:
            return await response.json()


@asynccontextmanager
async def served(**options):
    with reserved_port() as port:
        rig = Rig(port, **options)
        async with rig.serving():
            yield rig
