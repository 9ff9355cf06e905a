"""One pod's life under the stand-in kubelet, from its binding to its deletion.

Its statuses are a real kubelet's: at the worker's pace while that runs, and otherwise as recorded.
"""

import asyncio
import time
from collections.abc import Awaitable, Callable, Mapping
from contextlib import AbstractAsyncContextManager
from http import HTTPStatus
from typing import Any

import aiohttp
from aio_pika.abc import AbstractChannel

from tests.servers.api import RETRY_SECONDS, Api, ApiError, Object, is_outage
from tests.servers.pod_status import PROVIDER_FAILED, PodStatus, first, last, steps
from tests.servers.recordings import Step
from tests.servers.records import Outcome, PodRecord
from tests.servers.worker import ABSENT, Killed, KillSwitch, Worker, work_on_feed, work_on_one_message

INIT = "initContainerStatuses"
# The kubelet tells of this in an Event alone.
FAILED_MOUNT = f'MountVolume.SetUp failed for volume "secret" : secret "{ABSENT}" not found'


class PodRun:
    def __init__(
        self,
        api: Api,
        pod: Object,
        open_channel: Callable[[], AbstractAsyncContextManager[AbstractChannel]],
        feeds: Mapping[str, Any],
    ) -> None:
        metadata = self._metadata = pod["metadata"]
        self._api = api
        self._open_channel = open_channel
        self._feeds = feeds
        self._path = f"/api/v1/namespaces/{metadata['namespace']}/pods/{metadata['name']}"
        self._spec = pod["spec"]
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
            outcome = await self._run()
        except Killed:
            if self._abandoned:
                return
            outcome = "killed"
        except Exception as error:
            if not is_expected(error):
                raise
            outcome = "failed"
        self.record.ended_at, self.record.outcome = time.time(), outcome
        await self._end(outcome)
        await self._kill.wait()
        await self._write(lambda: self._api.delete(self._path, gracePeriodSeconds=0))

    async def _run(self) -> Outcome:
        worker = self._worker
        if worker and worker.fault_of(self.record.pod) == "ProviderFailed":
            await self._report(PROVIDER_FAILED)
            await self._kill.pause(None)
        if any(each.get("secret", {}).get("secretName") == ABSENT for each in self._spec.get("volumes", ())):
            await self._complain("FailedMount", FAILED_MOUNT)
            await self._play("missing-secret-volume")
        if worker and worker.pull:
            await self._show(steps("init-then-success" if worker.in_init else "success")[0])
            await self._kill.pause(self.record.bound_at + worker.pull - time.time())
        if worker and worker.in_init:
            return await self._run_init_container()
        if "missing" in self.record.image:
            await self._play("wrong-image")
        sources = (each.get("valueFrom", {}) for each in self._spec["containers"][0].get("env", ()))
        if any(each.get("secretKeyRef", {}).get("name") == ABSENT for each in sources):
            await self._play("missing-secret-env")
        if self._spec["restartPolicy"] == "OnFailure":
            return await self._run_until_success()
        return await self._work(first("success", "running"))

    async def _run_init_container(self) -> Outcome:
        outcome = await self._work(first("init-then-success", "running", of=INIT))
        if outcome != "failed":
            if "missing" in self.record.image:
                since = first("init-then-wrong-image", "terminated", of=INIT)
                await self._play("init-then-wrong-image", since)
            await self._show(first("init-then-success", "terminated", of=INIT))
            await self._show(first("init-then-success", "running"))
        return outcome

    async def _run_until_success(self) -> Outcome:
        if self._worker and self._worker.fault_of(self.record.pod) == "crash":
            await self._play("crash-loop-at-once")
        restarts, start = 0, first("crash-loop", "running")
        while (outcome := await self._work(start)) == "failed":
            crash = first("crash-loop", "terminated", restarts=restarts)
            restarts += 1
            start = first("crash-loop", "running", restarts=restarts)
            await self._play("crash-loop", crash, until=start)
            if start is steps("crash-loop")[-1]:  # The recording ends here, so the back-off goes on.
                await self._kill.pause(None)
        return outcome

    async def _work(self, running: Step) -> Outcome:
        worker = self._worker
        self.record.started_at = time.time()
        await self._show(running, unready=bool(worker and worker.ready_on_claim))
        if worker and worker.fault_of(self.record.pod) == "crash":
            return "failed"

        async def on_claim() -> None:
            if worker.ready_on_claim:
                await self._show(running)

        # A pod that names no behaviour runs until it is killed.
        await self._kill.pause(worker.boot if worker else None)
        if feed := self._feeds.get(worker.queue):
            return await work_on_feed(worker, feed, self._kill, self.record, on_claim)
        async with self._open_channel() as channel:
            return await work_on_one_message(worker, channel, self._kill, self.record, on_claim)

    async def _play(self, recording: str, since: Step | None = None, until: Step | None = None) -> None:
        """At the recorded pace. With no `until`, the pod then stays as it is until it is killed."""
        played = steps(recording)
        played = played[played.index(since) if since else 0 : played.index(until) if until else None]
        began = time.monotonic() - played[0].at_s
        for step in played:
            await self._kill.pause(began + step.at_s - time.monotonic())
            await self._show(step)
        await self._kill.pause(until and began + until.at_s - time.monotonic())

    async def _end(self, outcome: Outcome) -> None:
        if outcome == "killed":
            await self._show(
                last("deleted-while-running" if self.record.started_at else "deleted-while-waiting")
            )
        elif outcome == "failed" and self._worker.in_init:
            await self._show(last("init-failure"))
        else:
            # The container's end is reported before the pod's.
            recording = "failure" if outcome == "failed" else "success"
            await self._show(first(recording, "terminated"))
            await self._show(last(recording))

    async def _show(self, step: Step, *, unready: bool = False) -> None:
        await self._report(self._status.patch(step, unready=unready))

    async def _complain(self, reason: str, message: str) -> None:
        pod = {key: self._metadata[key] for key in ("namespace", "name", "uid")}
        event = {
            "metadata": {"generateName": f"{pod['name']}."},
            "involvedObject": {"apiVersion": "v1", "kind": "Pod", **pod},
            "source": {"component": "kubelet"},
            "type": "Warning",
            "reason": reason,
            "message": message,
        }
        await self._write(lambda: self._api.post(f"/api/v1/namespaces/{pod['namespace']}/events", event))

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
