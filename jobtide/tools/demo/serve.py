import asyncio

import click

from jobtide.controller.driver import SteadyClock
from jobtide.controller.process import stop_on_signals
from jobtide.tools.demo.workloads import Pool, start_workloads
from jobtide.tools.simulator.world import World
from jobtide.views.web.dashboard import Dashboard
from jobtide.views.web.dashboard.history import SAMPLE_S
from jobtide.views.web.server import serving

_PAST_S = 340  # simulated at once, so that the charts start full
_STEP_S = 0.1


async def start_showcase(now: float) -> tuple[World, Dashboard]:
    world = World(start=now - _PAST_S)
    dashboard = Dashboard(world.controller.engine.store, world.agenda, mode="live", simulated=True)
    world.controller.listeners += [dashboard, lambda event, output: world.decisions.clear()]
    Pool(world)
    start_workloads(world)
    for _ in range(_PAST_S // SAMPLE_S):
        world.agenda.run_for(SAMPLE_S)
        await dashboard.sample()
    return world, dashboard


async def serve_showcase(host: str, port: int) -> None:
    stop, clock = stop_on_signals(), SteadyClock()
    world, dashboard = await start_showcase(clock())
    async with serving(dashboard.routes(), (host, port), "--dashboard"), asyncio.TaskGroup() as group:
        sampling = group.create_task(dashboard.run())
        click.echo(f"The dashboard of a simulated cluster is at {_url(host, port)} until you press Ctrl+C.")
        while not stop.is_set():
            world.agenda.run_for(max(clock() - world.agenda.now, 0))
            await asyncio.sleep(_STEP_S)
        sampling.cancel()


def _url(host: str, port: int) -> str:
    name = "localhost" if host in ("", "0.0.0.0", "::") else host
    return f"http://[{name}]:{port}/" if ":" in name else f"http://{name}:{port}/"
