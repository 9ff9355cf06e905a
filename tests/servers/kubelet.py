"""A stand-in kubelet for one namespace. The scheduler and the Job controller around it are real."""

import asyncio
import gc
from collections.abc import AsyncIterator, Coroutine
from contextlib import AsyncExitStack, aclosing, asynccontextmanager
from typing import Any, Self

import aio_pika
from aio_pika.abc import AbstractChannel, AbstractConnection
from aio_pika.exceptions import AMQPError, ChannelInvalidStateError

from tests.servers.api import Api, Object
from tests.servers.pod_run import PodRun
from tests.servers.records import PodRecord

CAPACITY = {"cpu": "100k", "memory": "1Pi", "ephemeral-storage": "1Pi", "pods": "100k"}
BROKER_ERRORS = (AMQPError, ChannelInvalidStateError, ConnectionError)


class KubeletFailed(Exception):
    """Raised on exit, and by `records`, so that a test that is waiting for a pod ends at once."""


class Kubelet:
    def __init__(self, api: Api, namespace: str, amqp_url: str, *, broker_may_fail: bool = False) -> None:
        # When set, a lost broker or a missing queue fails the worker's pod instead of the test.
        self.broker_may_fail = broker_may_fail
        self.feeds: dict[str, Any] = {}  # the queues that aren't RabbitMQ's, by name: see tests/feeds
        self._api = api
        self._namespace = namespace
        self._amqp_url = amqp_url
        self._connection: AbstractConnection | None = None
        self._connecting = asyncio.Lock()
        self._runs: dict[str, PodRun] = {}
        self._tasks: set[asyncio.Task[None]] = set()
        self._failure: BaseException | None = None

    async def __aenter__(self) -> Self:
        await self._connect()
        async with AsyncExitStack() as cleanup:
            # A full collection of a whole test session's objects would stop every worker for over a second.
            gc.freeze()
            cleanup.callback(gc.unfreeze)
            cleanup.push_async_callback(lambda: self._connection.close())
            self.node = (await self._api.post("/api/v1/nodes", _big_node()))["metadata"]["name"]
            cleanup.push_async_callback(self._api.delete, f"/api/v1/nodes/{self.node}")
            cleanup.push_async_callback(self._stop, self._spawn(self._watch_pods()))
            self._cleanup = cleanup.pop_all()
        return self

    async def __aexit__(self, exc_type: object, exc: BaseException | None, traceback: object) -> None:
        await self._cleanup.aclose()
        if not isinstance(exc, KubeletFailed):
            self._raise_failure()

    @property
    def records(self) -> list[PodRecord]:
        """One for each pod, in the order they were bound. Each is updated in place."""
        self._raise_failure()
        return [run.record for run in self._runs.values()]

    async def _watch_pods(self) -> None:
        # On any node: with several kubelets, the scheduler may pick another's.
        pods = self._api.watch(f"/api/v1/namespaces/{self._namespace}/pods", fieldSelector="spec.nodeName!=")
        async with aclosing(pods):
            async for change, pod in pods:
                uid = pod["metadata"]["uid"]
                if uid not in self._runs:
                    if pod["status"]["phase"] in ("Succeeded", "Failed"):
                        continue
                    self._runs[uid] = PodRun(self._api, pod, self._open_channel, self.feeds)
                    self._spawn(self._runs[uid].live(self._is_expected))
                if change == "DELETED" or "deletionTimestamp" in pod["metadata"]:
                    self._runs[uid].kill()

    def _is_expected(self, error: Exception) -> bool:
        return self.broker_may_fail and isinstance(error, BROKER_ERRORS)

    @asynccontextmanager
    async def _open_channel(self) -> AsyncIterator[AbstractChannel]:
        connection = await self._connect()
        async with connection.channel(publisher_confirms=False) as channel:
            yield channel

    async def _connect(self) -> AbstractConnection:
        async with self._connecting:
            if self._connection is None or not self._connection.connected.is_set():
                self._connection = await aio_pika.connect(self._amqp_url)
            return self._connection

    def _spawn(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._on_done)
        return task

    def _on_done(self, task: asyncio.Task[None]) -> None:
        self._tasks.discard(task)
        try:
            task.result()
        except (Exception, asyncio.CancelledError) as error:
            self._failure = self._failure or error

    async def _stop(self, watching: asyncio.Task[None]) -> None:
        if watching.cancel():
            watching.remove_done_callback(self._on_done)
        for run in self._runs.values():
            run.abandon()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    def _raise_failure(self) -> None:
        if self._failure is not None:
            raise KubeletFailed(repr(self._failure)) from self._failure


def _big_node() -> Object:
    return {
        "metadata": {"generateName": "stand-in-", "labels": {"kubernetes.io/os": "linux"}},
        "status": {
            "capacity": CAPACITY,
            "allocatable": CAPACITY,
            "conditions": [{"type": "Ready", "status": "True"}],
        },
    }
