import asyncio
from itertools import product

import pytest

from tests.servers.kubelet import Kubelet, KubeletFailed
from tests.servers.proxy import Proxy
from tests.servers.waiting import eventually
from tests.servers.worker import Worker

KINDS = ("classic", "quorum")
TAKES = ("get", "consume")


class Jobs:
    def __init__(self, api, namespace):
        self._api = api
        self._jobs = f"/apis/batch/v1/namespaces/{namespace}/jobs"
        self._pods = f"/api/v1/namespaces/{namespace}/pods"

    async def create(self, spec):
        job = await self._api.post(self._jobs, {"metadata": {"generateName": "by-hand-"}, "spec": spec})
        return job["metadata"]["name"]

    async def delete(self, job):
        await self._api.delete(f"{self._jobs}/{job}", propagationPolicy="Background")

    async def ending(self, job):
        async def final_condition():
            status = (await self._api.get(f"{self._jobs}/{job}"))["status"]
            return true_conditions(status) & {"Complete", "Failed"}

        return (await eventually(final_condition, timeout=30, interval=0.2)).pop()

    async def pod_status(self, until):
        async def matching():
            statuses = [pod["status"] for pod in (await self._api.get(self._pods))["items"]]
            return next(filter(until, statuses), None)

        return await eventually(matching)

    async def has_no_pods(self):
        return not (await self._api.get(self._pods))["items"]


@pytest.fixture
def jobs(api, namespace):
    return Jobs(api, namespace)


def true_conditions(status):
    return {each["type"] for each in status.get("conditions", ()) if each["status"] == "True"}


def record_of(kubelet, job):
    return next((record for record in kubelet.records if record.job == job), None)


async def until_taken(kubelet, job):
    return await eventually(lambda: (record := record_of(kubelet, job)) and record.body and record)


async def until_depth(queues, queue, expected):
    async def matches():
        assert await queues.depth(queue) == expected
        return True

    await eventually(matches)


async def test_every_kind_of_worker_takes_one_message_and_completes(kubelet, queues, jobs):
    async def check(kind, take, ack):
        queue = await queues.declare(kind)
        first, _second = await queues.publish(queue, 2)
        worker = Worker(queue.name, pull=0.3, boot=0.2, work=0.4, take=take, ack=ack)
        job = await jobs.create(worker.job_spec(image="worker:7"))

        assert await jobs.ending(job) == "Complete"
        record = record_of(kubelet, job)
        assert (record.outcome, record.image, record.message) == ("succeeded", "worker:7", first)
        assert record.started_at - record.bound_at >= 0.29
        assert record.took_at - record.started_at >= 0.19
        assert record.ended_at - record.took_at >= 0.39
        assert record.wait >= 0.49
        assert await queues.depth(queue) == 1

        next_job = await jobs.create(Worker(queue.name).job_spec())
        assert not (await until_taken(kubelet, next_job)).redelivered

    await asyncio.gather(*(check(*mode) for mode in product(KINDS, TAKES, ("early", "late"))))


async def test_a_failing_worker_fails_its_job_and_requeues(kubelet, queues, jobs):
    async def check(kind, take):
        queue = await queues.declare(kind)
        [message] = await queues.publish(queue)
        job = await jobs.create(Worker(queue.name, take=take, fail=True).job_spec())

        assert await jobs.ending(job) == "Failed"
        assert (record_of(kubelet, job).outcome, record_of(kubelet, job).message) == ("failed", message)
        assert await queues.depth(queue) == 1

    await asyncio.gather(*(check(*mode) for mode in product(KINDS, TAKES)))


async def test_a_worker_out_of_patience_exits_cleanly(kubelet, queues, jobs):
    queue = await queues.declare()
    names = [await jobs.create(Worker(queue.name, take=take, patience=0.3).job_spec()) for take in TAKES]

    assert [await jobs.ending(job) for job in names] == ["Complete", "Complete"]
    assert [(record.outcome, record.body) for record in kubelet.records] == [("idle", None)] * 2


@pytest.mark.parametrize(("ack", "requeued"), [("early", 0), ("late", 1)])
async def test_deleting_a_job_kills_its_worker(kubelet, queues, jobs, ack, requeued):
    queue = await queues.declare()
    await queues.publish(queue)
    job = await jobs.create(Worker(queue.name, work=600, take="consume", ack=ack).job_spec())
    record = await until_taken(kubelet, job)

    await jobs.delete(job)

    await eventually(jobs.has_no_pods)
    assert record.outcome == "killed"
    await until_depth(queues, queue, requeued)


async def test_a_pod_can_turn_ready_only_once_it_has_a_message(kubelet, queues, jobs):
    queue = await queues.declare()
    await jobs.create(Worker(queue.name, work=600, ready_on_claim=True).job_spec())
    running = await jobs.pod_status(until=lambda status: status["phase"] == "Running")
    assert "Ready" not in true_conditions(running)

    await queues.publish(queue)

    ready = await jobs.pod_status(until=lambda status: "Ready" in true_conditions(status))
    assert "PodScheduled" in true_conditions(ready)


async def test_a_missing_image_stays_pending_until_deleted(kubelet, jobs):
    job = await jobs.create(Worker("unused").job_spec(image="missing:1"))

    status = await jobs.pod_status(until=lambda status: "ErrImagePull" in str(status))
    assert status["phase"] == "Pending"
    assert status["containerStatuses"][0]["state"]["waiting"]["reason"] == "ErrImagePull"

    await jobs.delete(job)
    await eventually(jobs.has_no_pods)
    assert [(record.started_at, record.outcome) for record in kubelet.records] == [(None, "killed")]


async def test_an_error_in_a_worker_reaches_the_test(api, namespace, rabbitmq, jobs):
    with pytest.raises(KubeletFailed, match="no queue 'absent'"):
        async with Kubelet(api, namespace, rabbitmq.url) as kubelet:
            await jobs.create(Worker("absent").job_spec())
            await eventually(lambda: any(record.outcome for record in kubelet.records))


async def test_an_expected_broker_outage_fails_only_the_pods(api, namespace, rabbitmq, queues, jobs):
    queue = await queues.declare()
    async with (
        Proxy(rabbitmq.port) as proxy,
        Kubelet(api, namespace, proxy.reroute(rabbitmq.url), broker_may_fail=True) as kubelet,
    ):
        names = [await jobs.create(Worker(queue.name, take=take).job_spec()) for take in TAKES]
        await eventually(lambda: sum(bool(record.started_at) for record in kubelet.records) == 2)
        await asyncio.sleep(1)

        await proxy.cut()

        assert [await jobs.ending(job) for job in names] == ["Failed", "Failed"]
        await queues.publish(queue)
        assert await jobs.ending(await jobs.create(Worker(queue.name).job_spec())) == "Complete"
