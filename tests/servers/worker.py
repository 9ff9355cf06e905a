"""What a pod's container does under the stand-in kubelet or a real one: take one message, work, exit."""

import asyncio
import math
import time
from collections.abc import Awaitable, Callable
from dataclasses import asdict, dataclass
from typing import Any, Literal, Self

import orjson
from aio_pika.abc import AbstractChannel, AbstractIncomingMessage, AbstractQueue

from tests.servers.records import Outcome, PodRecord

ENV_NAME = "TEST_WORKER"
POLL_SECONDS = 0.1
# The name of a Secret that doesn't exist. An image doesn't if its name has "missing" in it.
ABSENT = "absent"
MISSING_IMAGE = "localhost:5000/missing:1"


@dataclass(frozen=True)
class Worker:
    """A container's behaviour, carried in its environment. Times are in seconds."""

    queue: str
    pull: float = 0
    boot: float = 0
    work: float = 0
    take: Literal["get", "consume"] = "get"
    ack: Literal["early", "late"] = "early"
    # A failing worker never acks, whatever `ack` says. Any worker fails on a message with "poison" in it.
    fail: bool = False
    # How long it waits on an empty queue before it exits 0. None is for ever.
    patience: float | None = None
    ready_on_claim: bool = False
    prefetch: int = 1
    # All this happens in an init container, and the pod's own container ends at once.
    in_init: bool = False
    # Befalls a ScaledJob's first `faulty_jobs` Jobs, or all, each time that they start.
    fault: Literal["crash", "ProviderFailed"] | None = None
    faulty_jobs: int | None = None

    def __post_init__(self) -> None:
        if self.take not in ("get", "consume") or self.ack not in ("early", "late"):
            raise ValueError(f"no such worker: take={self.take!r}, ack={self.ack!r}")

    def job_spec(self, image: str = "worker:1") -> dict[str, Any]:
        env = [{"name": ENV_NAME, "value": orjson.dumps(asdict(self)).decode()}]
        container = {"name": "worker", "image": image, "env": env}
        pod = {"restartPolicy": "Never", "containers": [container]}
        if self.in_init:
            pod["initContainers"] = [{"name": "fetch", "image": "worker:1", "env": container.pop("env")}]
        return {"backoffLimit": 0, "template": {"spec": pod}}

    def fault_of(self, pod_name: str) -> str | None:
        """A pod is named after its Job, whose name ends in its number."""
        spared = self.faulty_jobs is not None and int(pod_name.split("-")[-2]) > self.faulty_jobs
        return None if spared else self.fault

    @classmethod
    def of_pod(cls, pod: dict[str, Any]) -> Self | None:
        for container in (*pod["spec"].get("initContainers", ()), *pod["spec"]["containers"]):
            for variable in container.get("env", ()):
                if variable["name"] == ENV_NAME:
                    return cls(**orjson.loads(variable["value"]))
        return None


class Killed(Exception):
    pass


class KillSwitch:
    """Ends a worker at its next pause. Cancelling it mid-call could upset the shared connection."""

    def __init__(self) -> None:
        self._pulled = asyncio.get_running_loop().create_future()

    def pull(self) -> None:
        if not self._pulled.done():
            self._pulled.set_result(None)

    async def pause(self, seconds: float | None, until: asyncio.Future[Any] | None = None) -> None:
        wakers = [self._pulled] if until is None else [self._pulled, until]
        await asyncio.wait(wakers, timeout=seconds, return_when=asyncio.FIRST_COMPLETED)
        if self._pulled.done():
            raise Killed

    async def wait(self) -> None:
        await asyncio.wait([self._pulled])


async def work_on_one_message(
    worker: Worker,
    channel: AbstractChannel,
    kill: KillSwitch,
    record: PodRecord,
    on_claim: Callable[[], Awaitable[None]],
) -> Outcome:
    """The caller closes the channel, which requeues a message that wasn't acked."""
    queue = await channel.get_queue(worker.queue, ensure=False)
    take = _get if worker.take == "get" else _consume
    message = await take(queue, worker, kill)
    if message is None:
        return "idle"
    record.took_at, record.body, record.redelivered = time.time(), message.body, bool(message.redelivered)

    async def ack() -> None:
        if message.consumer_tag:  # Or the ack would bring a second message.
            await queue.cancel(message.consumer_tag)
        await message.ack()

    return await _work(worker, kill, record, ack, on_claim)


async def work_on_feed(
    worker: Worker, feed: Any, kill: KillSwitch, record: PodRecord, on_claim: Callable[[], Awaitable[None]]
) -> Outcome:
    taken = await _poll(feed.take, worker, kill)
    if taken is None:
        return "idle"
    record.took_at, (record.body, ack) = time.time(), taken
    return await _work(worker, kill, record, ack, on_claim)


async def _work(
    worker: Worker,
    kill: KillSwitch,
    record: PodRecord,
    ack: Callable[[], Awaitable[object]],
    on_claim: Callable[[], Awaitable[None]],
) -> Outcome:
    fails = worker.fail or b"poison" in record.body
    if worker.ack == "early" and not fails:
        await ack()
    await on_claim()
    await kill.pause(worker.work)
    if fails:
        return "failed"
    if worker.ack == "late":
        await ack()
    return "succeeded"


async def _get(queue: AbstractQueue, worker: Worker, kill: KillSwitch) -> AbstractIncomingMessage | None:
    return await _poll(lambda: queue.get(fail=False, timeout=None), worker, kill)


async def _poll(take: Callable[[], Awaitable[Any]], worker: Worker, kill: KillSwitch) -> Any:
    deadline = math.inf if worker.patience is None else time.monotonic() + worker.patience
    while (message := await take()) is None and time.monotonic() < deadline:
        await kill.pause(POLL_SECONDS)
    return message


async def _consume(queue: AbstractQueue, worker: Worker, kill: KillSwitch) -> AbstractIncomingMessage | None:
    delivery = asyncio.get_running_loop().create_future()

    def wake(message: AbstractIncomingMessage | None) -> None:
        if not delivery.done():
            delivery.set_result(message)

    async def on_message(message: AbstractIncomingMessage) -> None:
        wake(message)

    queue.channel.close_callbacks.add(lambda *_: wake(None))
    await queue.channel.set_qos(prefetch_count=worker.prefetch)
    tag = await queue.consume(on_message)
    # Even with no patience, a message that is already waiting needs time to arrive.
    await kill.pause(None if worker.patience is None else max(worker.patience, POLL_SECONDS), until=delivery)
    if delivery.done() and delivery.result() is not None:
        return delivery.result()
    await queue.cancel(tag)  # Raises if the channel was lost.
    return None
