"""A dashboard on a simulated cluster whose time passes only when a test says so."""

from contextlib import asynccontextmanager

import aiohttp

from jobtide.tools.demo.controller import SharedController
from jobtide.tools.demo.workloads import manifest
from jobtide.tools.simulator.agenda import START
from jobtide.tools.simulator.broker import Message
from jobtide.tools.simulator.workers import WorkerModel
from jobtide.views.web.dashboard import Dashboard
from jobtide.views.web.server import serving
from tests.servers.ports import LOOPBACK, reserved_port


class Rig:
    def __init__(self, port, **options):
        self.port, self.url = port, f"http://{LOOPBACK}:{port}/"
        self.controller = SharedController(START)
        self.store, self.nodes = self.controller.engine.store, self.controller.nodes
        self.dashboard = Dashboard(self.store, self.controller.clock, **{"mode": "live", **options})
        self.controller.listeners.append(self.dashboard)
        self.queues = {}

    def add(self, key, queue="work", *, messages=0, **spec):
        """Its pods take 10 s to start, and work for 60 s."""
        worker = WorkerModel(pull_s=10, work_s=60)
        self.queues[key] = self.controller.add(manifest(key, queue, **spec), worker)
        self.publish(key, messages)

    def publish(self, key, count):
        for _ in range(count):
            self.queues[key].publish(Message(self.controller.clock()))

    async def advance(self, seconds=2):
        for _ in range(seconds // 2):
            self.controller.agenda.run_for(2)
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
