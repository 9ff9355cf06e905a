"""The promises hold with init containers, crash loops, bad images and depths that are heard late."""

import asyncio
from functools import partial

from tests.e2e.brokers import broker_topic, event
from tests.e2e.pod_cases import CRASHES, FAULTS_SHOWN, POISON, STARTS, VIRTUAL_KUBELET
from tests.e2e.stage import run_cases


async def test_pods_that_misbehave(running, api, scaled_jobs, rabbitmq, queues, kubelet):
    cases = POISON | FAULTS_SHOWN | CRASHES | STARTS | VIRTUAL_KUBELET
    await run_cases(cases, api, scaled_jobs, rabbitmq, queues, kubelet)


async def sampled_depths_serve_every_message(stage, send_depth, *, totals):
    """A depth every 2 s, a message each second, and workers that boot in 2 s."""
    published, turns = 0, asyncio.Lock()  # so that a depth and its total are of one moment

    async def report():
        while True:
            async with turns:
                counts = {"ready": await stage.queues.depth(stage.queue)}
                await send_depth(queue=stage.name, **counts, **({"published": published} if totals else {}))
            await asyncio.sleep(2)

    trigger = {"type": "event", "metadata": {"queue": stage.name, "value": 1}}
    await stage.apply(stage.job_spec(boot=2, work=600), trigger)
    reporting = asyncio.create_task(report())
    try:
        await stage.scaled_jobs.until_status(stage.name, waiting=0)
        for _ in range(12):
            await asyncio.sleep(1)
            async with turns:
                await stage.publish()
                published += 1
        await stage.until("taken", 12, within_s=25)
        status = await stage.scaled_jobs.until_status(stage.name, waiting=0)
    finally:
        reporting.cancel()
    assert stage.created == 12 if totals else stage.created <= 15
    assert status["counting"] == ("Exact" if totals else "Estimated")
    assert (await stage.ready())["status"] == "True" and "failing" not in str(status["conditions"])


async def a_stale_depth_is_unknown(stage, send_depth):
    await stage.apply(stage.job_spec(), {"type": "event", "metadata": {"queue": stage.name, "value": 1}})
    for _ in range(5):
        await send_depth(queue=stage.name, ready=0)
        await asyncio.sleep(1)
    assert (await stage.status())["waiting"] == 0

    await stage.until_ready("False", 35)
    assert "waiting" not in await stage.status()

    await send_depth(queue=stage.name, ready=0)
    await stage.until_ready("True", 5)


async def a_worker_that_prefetches_is_named(stage):
    await stage.apply(stage.job_spec(take="consume", ack="late", prefetch=4, boot=0.5, work=600))
    await stage.publish()
    await stage.until("taken", 1, within_s=15)
    for _ in range(3):  # Each goes straight into that worker's buffer.
        await asyncio.sleep(1)
        await stage.publish()
    await stage.until_said("prefetch", "worker_prefetch_multiplier", within_s=20)


async def test_counts_that_come_late_or_hide(jobtide, api, scaled_jobs, namespace, rabbitmq, queues, kubelet):
    async with broker_topic("rabbitmq", rabbitmq, None, None) as events:

        async def send_depth(**data):
            await events.send(event("queue.depth", namespace=namespace, **data))

        await jobtide.start("--namespace", namespace, "--events", events.url)
        cases = {
            "sampled": partial(sampled_depths_serve_every_message, send_depth=send_depth, totals=False),
            "totals": partial(sampled_depths_serve_every_message, send_depth=send_depth, totals=True),
            "stale": partial(a_stale_depth_is_unknown, send_depth=send_depth),
            "prefetch-tapped": a_worker_that_prefetches_is_named,
        }
        await run_cases(cases, api, scaled_jobs, rabbitmq, queues, kubelet)
