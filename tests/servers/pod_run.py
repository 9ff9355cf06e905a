"""One pod's life under the stand-in kubelet, from its binding to its deletion."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from contextlib import AbstractAsyncContextManager
from http import HTTPStatus

import aiohttp
from aio_pika.abc import AbstractChannel

from tests.servers.api import RETRY_SECONDS, Api, ApiError, Object, is_outage
from tests.servers.pod_status import PodStatus
from tests.servers.records import Outcome, PodRecord
from tests.servers.worker import Killed, KillSwitch, Worker, work_on_one_message

EXIT_CODES: dict[Outcome, int] = {"succeeded": 0, "idle": 0, "failed": 1, "killed": 137}


class PodRun:
    def __init__(
        self, api: Api, pod: Object, open_channel: Callable[[], AbstractAsyncContextManager[AbstractChannel]]
    ) -> None:
        metadata = pod["metadata"]
        self._api = api
        self._open_channel = open_channel
        self._path = f"/api/v1/namespaces/{metadata['namespace']}/pods/{metadata['name']}"
        self._status = PodStatus(pod)
        self._worker = Worker.of_pod(pod)
        self._kill = KillSwitch()
        self._abandoned = False
        self.record = PodRecord(
            pod=metadata["name"],
            job=metadata.get("labels", {}).get("batch.kubernetes.io/job-name"),
            image=pod["spec"]["containers"][0]["image"],
            queue=self._worker and self._worker.queue,
            bound_at=time.time(),
        )

    def kill(self) -> None:
        self._kill.pull()

    def abandon(self) -> None:
        """Stop, and leave the pod and its record as they are."""
        self._abandoned = True
        self._kill.pull()

    async def live(self, is_expected: Callable[[Exception], bool]) -> None:
        """An expected error fails the pod, as a crash would. Any other is raised."""
        try:
            outcome = await self._run_container()
        except Killed:
            if self._abandoned:
                return
            outcome = "killed"
        except Exception as error:
            if not is_expected(error):
                raise
            outcome = "failed"
        self.record.ended_at, self.record.outcome = time.time(), outcome
        await self._report(self._status.terminated(EXIT_CODES[outcome]))
        await self._kill.wait()
        await self._write(lambda: self._api.delete(self._path, gracePeriodSeconds=0))

    async def _run_container(self) -> Outcome:
        worker = self._worker
        await self._pull_image(worker.pull if worker else 0)
        self.record.started_at = time.time()
        await self._report(self._status.running(ready=not (worker and worker.ready_on_claim)))
        # A pod that names no behaviour runs until it is killed.
        await self._kill.pause(worker.boot if worker else None)
        async with self._open_channel() as channel:
            return await work_on_one_message(worker, channel, self._kill, self.record, self._on_claim)

    async def _pull_image(self, seconds: float) -> None:
        if seconds:
            await self._report(self._status.waiting("ContainerCreating"))
        await self._kill.pause(self.record.bound_at + seconds - time.time())
        if "missing" in self.record.image:
            message = f'Back-off pulling image "{self.record.image}"'
            await self._report(self._status.waiting("ImagePullBackOff", message))
            await self._kill.pause(None)

    async def _on_claim(self) -> None:
        if self._worker.ready_on_claim:
            await self._report(self._status.running(ready=True))

    async def _report(self, patch: Object) -> None:
        await self._write(lambda: self._api.patch(f"{self._path}/status", patch))

    async def _write(self, request: Callable[[], Awaitable[Object]]) -> None:
        """Outlast an API server restart. The pod may be gone at any time."""
        while not self._abandoned:
            try:
                await request()
                return
            except (ApiError, aiohttp.ClientError) as error:
                if isinstance(error, ApiError) and error.status == HTTPStatus.NOT_FOUND:
                    return
                if not is_outage(error):
                    raise
            await asyncio.sleep(RETRY_SECONDS)
