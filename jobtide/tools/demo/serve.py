import asyncio

import click

from jobtide.controller.driver import SteadyClock
from jobtide.controller.process import stop_on_signals
from jobtide.tools.demo.controller import SharedController
from jobtide.tools.demo.pool import Pool
from jobtide.tools.demo.workloads import start_workloads
from jobtide.views.web.dashboard import Dashboard
from jobtide.views.web.dashboard.history import SAMPLE_S
from jobtide.views.web.server import serving

_PAST_S = 340  # simulated at once, so that the charts start full
_STEP_S = 0.1


async def start_showcase(now: float) -> tuple[SharedController, Dashboard]:
    controller = SharedController(now - _PAST_S)
    dashboard = Dashboard(controller.engine.store, controller.clock, mode="live", simulated=True)
    controller.listeners += [Pool(controller), dashboard]
    start_workloads(controller)
    for _ in range(_PAST_S // SAMPLE_S):
        controller.agenda.run_for(SAMPLE_S)
        await dashboard.sample()
    return controller, dashboard


async def serve_showcase(host: str, port: int) -> None:
    stop, clock = stop_on_signals(), SteadyClock()
    controller, dashboard = await start_showcase(clock())
    async with serving(dashboard.routes(), (host, port), "--dashboard"), asyncio.TaskGroup() as group:
        sampling = group.create_task(dashboard.run())
        click.echo(f"The dashboard of a simulated cluster is at {_url(host, port)} until you press Ctrl+C.")
        while not stop.is_set():
            controller.agenda.run_for(max(clock() - controller.clock(), 0))
            await asyncio.sleep(_STEP_S)
        sampling.cancel()


def _url(host: str, port: int) -> str:
    name = "localhost" if host in ("", "0.0.0.0", "::") else host
    return f"http://[{name}]:{port}/" if ":" in name else f"http://{name}:{port}/"
