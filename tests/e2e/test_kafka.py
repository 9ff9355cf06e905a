"""The Kafka trigger under the controller."""

import asyncio

from aiokafka import AIOKafkaConsumer

from tests.e2e.scaled_jobs import kafka_trigger
from tests.servers.waiting import eventually
from tests.servers.worker import Worker

JOB = Worker("unused").job_spec()


async def test_only_real_records_start_jobs(running, scaled_jobs, kafka, topics):
    empty, spread, marked, expired = [await topics.create(count) for count in (3, 4, 3, 1)]
    missing = topics.name()
    # Case 14: all is processed, and each partition ends in a marker; one also in an aborted transaction.
    for partition in range(3):
        (offset,) = await topics.produce(marked, partition=partition, transaction="commit")
        await topics.commit(marked, marked, {partition: offset + 1})
    await topics.produce(marked, 2, transaction="abort")
    # Case 15: no commit, and the log starts where it ends.
    await topics.produce(expired, 50)
    await topics.expire(expired, 50)
    commits = await topics.committed(marked, marked)

    triggers = {
        "empty": kafka_trigger(kafka, empty),
        "latest": kafka_trigger(kafka, empty, offsetResetPolicy="latest", lagThreshold=5),  # case 16
        "spread": kafka_trigger(kafka, spread),
        "idlers": kafka_trigger(kafka, spread, allowIdleConsumers=True),
        "marked": kafka_trigger(kafka, marked),
        "expired": kafka_trigger(kafka, expired),
        "missing": kafka_trigger(kafka, missing),
    }
    for name, trigger in triggers.items():
        await scaled_jobs.apply(name, JOB, trigger)
    assert missing in (await scaled_jobs.until_reason("missing", "QueueNotFound"))["message"]
    for name in triggers.keys() - {"missing"}:
        await scaled_jobs.until_status(name, waiting=0)
    await topics.produce(marked, 3, partition=1, transaction="abort")
    await asyncio.sleep(1.5)
    assert not any(scaled_jobs.created(name) for name in triggers)

    for partition in (0, 2):
        await topics.produce(spread, 5, partition=partition)
    await topics.produce(marked, partition=1, transaction="commit")
    await topics.produce(expired)
    await topics.produce(empty)

    wanted = {"empty": 1, "latest": 1, "spread": 2, "idlers": 10, "marked": 1, "expired": 1, "missing": 0}
    for name, count in wanted.items():
        await scaled_jobs.until_created(name, count)
    await asyncio.sleep(1.5)
    assert {name: scaled_jobs.created(name) for name in wanted} == wanted
    assert {each["reason"] for each in running.decisions("jobs.held")} == {"PartitionsTaken"}
    assert not await topics.exists(missing)
    assert await topics.committed(marked, marked) == commits
    assert not {empty, spread, expired} & await topics.groups()


async def test_case_4_workers_that_commit_and_leave(running, scaled_jobs, kafka, topics, api, namespace):
    topic = await topics.create(1)
    await scaled_jobs.apply("capped", JOB, kafka_trigger(kafka, topic))
    await scaled_jobs.apply("uncapped", JOB, kafka_trigger(kafka, topic, allowIdleConsumers=True))
    await topics.produce(topic, 3)
    await scaled_jobs.until_status("uncapped", pending=3)
    await scaled_jobs.until_status("capped", pending=1)
    pods = f"/api/v1/namespaces/{namespace}/pods"

    async def all_pods():
        found = (await api.get(pods))["items"]
        return len(found) == 4 and found

    for pod in await eventually(all_pods):
        await api.patch(f"{pods}/{pod['metadata']['name']}/status", {"status": {"phase": "Running"}})
    await scaled_jobs.until_status("uncapped", running=3)

    await topics.commit(topic, topic, {0: 3})
    await scaled_jobs.until_status("uncapped", waiting=0, unclaimed=0)
    await topics.produce(topic, 2)

    await scaled_jobs.settles_at("uncapped", 5)
    assert scaled_jobs.created("capped") == 1


async def test_busy_members_with_auto_commit(running, scaled_jobs, kafka, topics, api, namespace):
    """Of two or three members, the oldest gets partitions 0 and 6. So Jobs that join it find nothing."""
    topic, pods = await topics.create(8), f"/api/v1/namespaces/{namespace}/pods"
    workers, taken, may_finish, reasons = {}, [], asyncio.Event(), set()

    async def work(name, number):
        await api.patch(f"{pods}/{name}/status", {"status": {"phase": "Running"}})
        timing = {"auto_commit_interval_ms": 100, "heartbeat_interval_ms": 100, "fetch_max_wait_ms": 50}
        options = {"group_id": topic, "client_id": f"{number:02}", "auto_offset_reset": "earliest", **timing}
        async with AIOKafkaConsumer(topic, bootstrap_servers=kafka.address, **options) as consumer:
            if records := await consumer.getmany(timeout_ms=1000, max_records=1):
                taken.append(records)
                await may_finish.wait()
        await api.patch(f"{pods}/{name}/status", {"status": {"phase": "Succeeded"}})

    async def have_taken(count):
        for pod in (await api.get(pods))["items"]:
            if (name := pod["metadata"]["name"]) not in workers:
                workers[name] = asyncio.create_task(work(name, len(workers)))
        reasons.add((await scaled_jobs.status("worker"))["conditions"][0]["reason"])
        return len(taken) >= count

    await scaled_jobs.apply("worker", JOB, kafka_trigger(kafka, topic))
    await scaled_jobs.until_reason("worker")
    await topics.produce(topic)
    await eventually(lambda: have_taken(1))
    await scaled_jobs.until_status("worker", waiting=0)
    await topics.produce(topic, 2)
    await topics.produce(topic, partition=6)
    for _ in range(40):
        await have_taken(1)
        await asyncio.sleep(0.2)
    while_busy = scaled_jobs.created("worker")
    may_finish.set()
    await eventually(lambda: have_taken(4), 60)
    await asyncio.gather(*workers.values())
    assert (while_busy, reasons) == (3, {"Ready"})
