"""A real cluster and `jobtide run` on it, for the length of one measurement."""

import asyncio
import tempfile
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tests.connectors.kubernetes.crds import install_crds
from tests.e2e.process import Jobtide
from tests.e2e.scaled_jobs import ScaledJobs
from tests.servers.api import Api
from tests.servers.kubernetes import Cluster
from tests.servers.namespaces import fresh_namespace
from tests.servers.worker import Worker

# Suspended, so that no pod competes for the machine; the floor's Jobs are the same.
JOB: dict[str, Any] = Worker("unused").job_spec() | {"suspend": True}


@dataclass
class Rig:
    api: Api
    namespace: str
    scaled_jobs: ScaledJobs
    jobtide: Jobtide

    async def time_to_job(self, name: str, cause: Callable[[], Awaitable[object]]) -> float:
        """Seconds from the start of `cause` until a watch shows one more Job of `name`."""
        seen_at = self.scaled_jobs.seen_at[name]
        before, started = len(seen_at), time.time()
        await cause()
        async with asyncio.timeout(30):
            while len(seen_at) == before:
                self.scaled_jobs.changed.clear()
                await self.scaled_jobs.changed.wait()
        return max(seen_at.values()) - started

    async def time_bare_create(self) -> float:
        """The floor: one POST, until the same watch shows it."""
        metadata = {"generateName": "bare-", "labels": {"jobtide.dev/scaledjob": "bare"}}
        job = {"apiVersion": "batch/v1", "kind": "Job", "metadata": metadata, "spec": JOB}
        return await self.time_to_job("bare", lambda: self.api.post(self.scaled_jobs.jobs_path, job))


@asynccontextmanager
async def running_rig(cluster: Cluster) -> AsyncIterator[Rig]:
    install_crds(cluster)
    with tempfile.TemporaryDirectory() as scratch:
        async with (
            Api(cluster) as api,
            fresh_namespace(api) as namespace,
            ScaledJobs(api, namespace) as scaled_jobs,
            Jobtide(cluster.kubeconfig, Path(scratch, "log")) as jobtide,
        ):
            await jobtide.start("--namespace", namespace)
            yield Rig(api, namespace, scaled_jobs, jobtide)
