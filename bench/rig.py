"""`jobtide run` in a namespace of its own, for the length of one measurement."""

import asyncio
import tempfile
import time
from collections import Counter
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from prometheus_client.parser import text_string_to_metric_families

from bench.feeds import Feed
from bench.stand import Stand
from bench.usage import Usage, usage_of
from tests.connectors.kubernetes.crds import install_crds
from tests.e2e.process import Jobtide
from tests.e2e.scaled_jobs import ScaledJobs
from tests.servers.api import Api
from tests.servers.worker import Worker

# Suspended, so that no pod competes for the machine; the floor's Jobs are the same.
JOB: dict[str, Any] = Worker("unused").job_spec() | {"suspend": True}
AT_A_TIME = 16
NAMESPACE_LABEL = "jobtide.dev/bench"
_BARE = "bare"
_PATIENCE_S = 300


@dataclass
class Rig:
    api: Api
    namespace: str
    scaled_jobs: ScaledJobs
    jobtide: Jobtide

    @property
    def secrets_path(self) -> str:
        return f"/api/v1/namespaces/{self.namespace}/secrets"

    async def apply(self, feed: Feed, jobs_max: int = 100_000) -> None:
        await self.scaled_jobs.apply_feed(feed, JOB, maxReplicaCount=jobs_max)

    async def serve(self, *feeds: Feed, jobs_max: int = 100_000) -> None:
        """Apply a ScaledJob for each, and wait until it is listened to."""
        for feed in feeds:
            await self.apply(feed, jobs_max)
        for feed in feeds:
            await self.scaled_jobs.until_status(feed.name, counting=feed.counting)

    async def time_to_job_ms(self, feed: Feed, count: int = 1) -> float:
        return await self.time_ms(feed.name, count, feed.publish(count))

    async def time_bare_create_ms(self, count: int = 1) -> float:
        """The floor: plain POSTs, until the same watch shows them."""
        return await self.time_ms(_BARE, count, side_by_side(self.create_bare, [_BARE] * count))

    async def create_bare(self, name: str) -> None:
        metadata = {"generateName": f"{name}-", "labels": {ScaledJobs.LABEL: name}}
        job = {"apiVersion": "batch/v1", "kind": "Job", "metadata": metadata, "spec": JOB}
        await self.api.post(self.scaled_jobs.jobs_path, job)

    async def time_ms(self, name: str, count: int, cause: Awaitable[object]) -> float:
        """From the start of `cause` until a watch has shown `count` more Jobs of `name`."""
        seen_at = self.scaled_jobs.seen_at[name]
        wanted, started = len(seen_at) + count, time.time()
        await cause
        async with asyncio.timeout(_PATIENCE_S):
            while len(seen_at) < wanted:
                self.scaled_jobs.changed.clear()
                await self.scaled_jobs.changed.wait()
        assert len(seen_at) == wanted, f"{name} has {len(seen_at)} Jobs for {wanted} messages"
        return (max(seen_at.values()) - started) * 1000

    async def until_quiet(self, quiet_s: float) -> None:
        """Until no Job has changed for that long."""
        while self.scaled_jobs.changed.is_set():
            self.scaled_jobs.changed.clear()
            await asyncio.sleep(quiet_s)

    def usage(self) -> Usage:
        return usage_of(self.jobtide.process.pid)

    async def metrics(self) -> Counter[str]:
        """Each summed over its labels."""
        totals = Counter()
        for family in text_string_to_metric_families((await self.jobtide.get("/metrics"))[1]):
            for sample in family.samples:
                totals[sample.name] += sample.value
        return totals


async def side_by_side(work: Callable[[Any], Awaitable[Any]], items: Iterable[Any]) -> list[Any]:
    """`AT_A_TIME` at a time. The results are in the order of their ending."""
    items, results = list(items), []
    waiting = iter(items)

    async def work_on() -> None:
        for item in waiting:
            results.append(await work(item))

    await asyncio.gather(*(work_on() for _ in items[:AT_A_TIME]))
    return results


@asynccontextmanager
async def running_rig(stand: Stand, *arguments: str) -> AsyncIterator[Rig]:
    """The namespace is left behind: deleting its thousands of Jobs would disturb the next part."""
    cluster = stand.cluster
    install_crds(cluster)
    with tempfile.TemporaryDirectory(prefix="jobtide-bench-") as scratch:
        async with Api(cluster) as api:
            metadata = {"generateName": "bench-", "labels": {NAMESPACE_LABEL: "true"}}
            namespace = (await api.post("/api/v1/namespaces", {"metadata": metadata}))["metadata"]["name"]
            async with (
                ScaledJobs(api, namespace) as scaled_jobs,
                Jobtide(cluster.kubeconfig, Path(scratch, "log"), forked=False) as jobtide,
            ):
                await jobtide.start("--namespace", namespace, *arguments)
                try:
                    yield Rig(api, namespace, scaled_jobs, jobtide)
                except Exception as error:
                    lines = [
                        each for each in jobtide.log_file.read_text().splitlines() if '"info"' not in each
                    ]
                    error.add_note("\n".join(["jobtide's last warnings:", *lines[-10:]]))
                    raise
