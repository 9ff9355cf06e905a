"""Warm Jobs, their deadline, and Jobs that are cut to fit. The cases run side by side."""

import asyncio
from datetime import datetime

from tests.e2e.scaled_jobs import rabbit_trigger
from tests.servers.waiting import eventually
from tests.servers.worker import Worker

LONG_S = 600


async def test_target_wait_has_workers_ready_for_their_messages(
    running, scaled_jobs, rabbitmq, queues, kubelet
):
    queue = await queues.declare(exchange=True)
    worker = Worker(queue.name, pull=2, boot=3, work=1, take="consume")
    await scaled_jobs.apply("aimed", worker.job_spec(), rabbit_trigger(rabbitmq.url, queue), targetWait="1s")
    await scaled_jobs.until_status("aimed", counting="Exact")
    loop = asyncio.get_running_loop()
    began = loop.time()
    for number in range(100):
        await asyncio.sleep(began + number / 2 - loop.time())
        await queues.publish(queue)
    await eventually(lambda: sum(bool(each.took_at) for each in kubelet.records) == 100)
    took = sorted(
        (each for each in kubelet.records if each.took_at), key=lambda each: each.took_at - each.wait
    )
    waits = [each.wait for each in took[40:]]
    print("targetWait:", scaled_jobs.created("aimed"), "Jobs; waits", sorted(waits)[::6])
    assert sum(wait <= 1 for wait in waits) >= 0.9 * len(waits)
    assert scaled_jobs.created("aimed") <= 130


async def test_warm_jobs_and_fit(running, scaled_jobs, rabbitmq, queues, kubelet):
    def pods(name):
        return [each for each in kubelet.records if each.job.startswith(f"{name}-")]

    async def warm(name, total, *, tap, take):
        queue = await queues.declare(exchange=tap)
        worker, mode = Worker(queue.name, work=LONG_S, take=take), name.partition("-")[0]
        trigger = rabbit_trigger(rabbitmq.url, queue)
        await scaled_jobs.apply(name, worker.job_spec(), trigger, minReplicaCount=2, minReplicaMode=mode)
        await scaled_jobs.until_status(name, running=2)
        await queues.publish(queue, 3)
        await scaled_jobs.until_status(name, running=total, unclaimed=total - 3, waiting=0)
        assert scaled_jobs.created(name) == total

    async def late_claim():
        queue = await queues.declare()
        worker = Worker(queue.name, work=LONG_S, take="consume", ready_on_claim=True)
        spec = {"minReplicaCount": 1, "maxReplicaCount": 1, "claimedWhen": "Ready", "workDeadline": "4s"}
        await scaled_jobs.apply("late", worker.job_spec(), rabbit_trigger(rabbitmq.url, queue), **spec)
        await scaled_jobs.until_status("late", running=1)
        await asyncio.sleep(5)  # idle for longer than its deadline
        await queues.publish(queue)

        async def doomed():
            status = (await scaled_jobs.jobs("late"))[0]["status"]
            return next((each for each in status.get("conditions", ()) if each["status"] == "True"), None)

        condition = await eventually(doomed, 30)
        assert condition["reason"] == "DeadlineExceeded"
        # The cluster's times are cut to whole seconds.
        ended_at = datetime.fromisoformat(condition["lastTransitionTime"]).timestamp()
        assert ended_at >= pods("late")[0].took_at + 4

    async def fit():
        queue = await queues.declare(exchange=True)
        job_spec = Worker(queue.name, work=LONG_S).job_spec() | {"parallelism": 30, "completions": 30}
        await scaled_jobs.apply("fit", job_spec, rabbit_trigger(rabbitmq.url, queue), parallelismMode="fit")
        await scaled_jobs.until_reason("fit")
        await queues.publish(queue)
        await scaled_jobs.until_status("fit", running=1, unclaimed=0)
        assert len(pods("fit")) == 1
        await queues.publish(queue, 40)
        await eventually(lambda: sum(bool(each.took_at) for each in pods("fit")) == 41, 60)
        await scaled_jobs.until_status("fit", unclaimed=0, waiting=0)
        return queue

    fit_queue, *_ = await asyncio.gather(
        fit(),
        late_claim(),
        warm("floor-tapped", 3, tap=True, take="get"),
        warm("floor-probed", 3, tap=False, take="consume"),
        warm("buffer-tapped", 5, tap=True, take="get"),
        warm("buffer-probed", 5, tap=False, take="consume"),
    )

    await running.crash_and_restart()
    await queues.publish(fit_queue, 2)
    await eventually(lambda: sum(bool(each.took_at) for each in pods("fit")) == 43, 30)
    specs = [job["spec"] for job in await scaled_jobs.jobs("fit")]
    assert all(each["parallelism"] == each["completions"] <= 30 for each in specs)
    assert sum(each["parallelism"] for each in specs) == len(pods("fit")) == 43
    print("fit:", [each["parallelism"] for each in specs])
    names = ("floor-tapped", "floor-probed", "buffer-tapped", "buffer-probed")
    assert [scaled_jobs.created(name) for name in names] == [3, 3, 5, 5]
