"""What a scrape and a look at the dashboard cost, with few ScaledJobs and with ten times as many."""

import asyncio
import time
from collections.abc import AsyncIterator

import aiohttp

from bench.feeds import TAPPED
from bench.figures import Figure, percentile
from bench.idle import many_feeds
from bench.rig import running_rig
from bench.stand import Stand
from tests.servers.ports import reserved_port


async def measure(stand: Stand) -> AsyncIterator[Figure]:
    # Far enough apart for the dashboard to survey the store anew.
    counts, samples, pause_s = stand.size(((50, 500), 5, 1.1), quick=((2,), 1, 0))
    with reserved_port() as port:
        async with (
            many_feeds(stand, TAPPED, counts[-1]) as feeds,
            running_rig(stand, "--dashboard", f"127.0.0.1:{port}") as rig,
            aiohttp.ClientSession(raise_for_status=True) as session,
        ):
            ports = {"/healthz": rig.jobtide.port, "/metrics": rig.jobtide.port, "/view.json": port}
            for served, count in zip((0, *counts), counts, strict=False):
                await rig.serve(*feeds[served:count])
                times_ms = {path: [] for path in ports}
                for _ in range(samples):
                    await asyncio.sleep(pause_s)
                    for path, each in times_ms.items():
                        began = time.perf_counter()
                        async with session.get(f"http://127.0.0.1:{ports[path]}{path}") as response:
                            await response.read()
                        each.append((time.perf_counter() - began) * 1000)
                floor_ms = percentile(times_ms.pop("/healthz"), 50)
                for path, each in times_ms.items():
                    name = f"{path}, {count} ScaledJobs"
                    yield Figure(name, percentile(each, 50), "ms", floor_ms, "/healthz", samples=each)
