"""A live run replays to the same decisions."""

import asyncio
from urllib.parse import urlsplit

import aio_pika
import orjson

from tests import commands
from tests.e2e.brokers import broker_topic
from tests.e2e.scaled_jobs import rabbit_trigger
from tests.schemas import check_envelope
from tests.servers.waiting import eventually
from tests.servers.worker import Worker


def run(*arguments, **env):
    return asyncio.to_thread(commands.jobtide, *arguments, **env)


def decisions_in(lines):
    return [line for line in lines if "sequence" in orjson.loads(line)]


def as_live(replayed):
    return replayed.stdout.replace('"mode":"replay"', '"mode":"live"').splitlines()


async def test_a_rotated_file(jobtide, scaled_jobs, namespace, rabbitmq, queues, kubelet, tmp_path):
    log = tmp_path / "logs" / "run.jsonl"
    log.parent.mkdir()
    site = await asyncio.to_thread(commands.unpack_wheel, commands.ROOT / "examples" / "ramp", tmp_path)
    with_stage = {"PYTHONPATH": str(site)}
    record = ("--record", str(log), "--record-max-size", "30KiB", "--record-keep", "100")
    await jobtide.start("--namespace", namespace, *record, env=with_stage)
    tapped, probed = await queues.declare("quorum", exchange=True), await queues.declare()
    for name, queue in (("tapped", tapped), ("probed", probed)):
        job = Worker(queue.name, boot=0.2, work=0.5).job_spec()
        job["template"]["spec"]["containers"][0]["env"].append({"name": "TOKEN", "value": "in-the-template"})
        trigger = rabbit_trigger(rabbitmq.url, queue)
        await scaled_jobs.apply(name, job, trigger, maxReplicaCount=3, successfulJobsHistoryLimit=1)
        await scaled_jobs.until_reason(name)
    async with await aio_pika.connect(rabbitmq.url) as connection:
        exchange = await (await connection.channel()).get_exchange(tapped.exchange)
        await exchange.publish(aio_pika.Message(b"in-the-payload"), tapped.name)
    await queues.publish(tapped, 4)
    await queues.publish(probed, 8)
    await eventually(lambda: sum(each.outcome == "succeeded" for each in kubelet.records) >= 10, 30)
    assert await jobtide.stop() == 0

    parts = sorted(log.parent.iterdir(), key=lambda path: -int(path.suffix[1:].replace("jsonl", "0")))
    whole = "".join(path.read_text() for path in parts)
    recorded = decisions_in(whole.splitlines())
    assert len(parts) >= 3 and parts[-1] == log
    assert [orjson.loads(line)["id"] for line in recorded] == [
        each["id"] for each in jobtide.log if "id" in each
    ]
    assert {"Ramping", "AtMaximum", "HistoryLimit"} <= {
        orjson.loads(line)["data"]["reason"] for line in recorded
    }
    for secret in (urlsplit(rabbitmq.url).password, "in-the-template", "in-the-payload", "worker:1"):
        assert secret not in whole
    for line in whole.splitlines():
        check_envelope(line)

    for seed in ("1", "2"):
        replayed = await run(
            "replay", "-", "-o", "json", "--check", stdin=whole, PYTHONHASHSEED=seed, **with_stage
        )
        assert (replayed.returncode, as_live(replayed)) == (0, recorded)
    later = next(path for path in parts[1:] if decisions_in(path.read_text().splitlines()))
    replayed = await run("replay", later, "-o", "json", "--check", **with_stage)
    assert (replayed.returncode, as_live(replayed)) == (0, decisions_in(later.read_text().splitlines()))
    without_stage = await run("replay", "-", "--check", stdin=whole)
    assert without_stage.returncode == 1 and "custom stages ['ramp']" in without_stage.stderr


async def test_a_kafka_topic(jobtide, scaled_jobs, namespace, rabbitmq, queues, kafka, topics):
    log = f"kafka://{kafka.address}/{await topics.create(3)}"
    queue = await queues.declare()
    await scaled_jobs.apply("worker", Worker(queue.name).job_spec(), rabbit_trigger(rabbitmq.url, queue))
    for count in (2, 4):
        await jobtide.start("--namespace", namespace, "--record", log)
        await queues.publish(queue, 2)
        await scaled_jobs.until_created("worker", count)
        assert await jobtide.stop() == 0

    async with broker_topic("rabbitmq", rabbitmq, kafka, topics) as again:
        replayed = await run("replay", log, "--check", "-o", "json", "--decisions", again.url)
        assert replayed.returncode == 0, replayed.stderr
        decisions = [orjson.loads(line) for line in replayed.stdout.splitlines()]
        assert [each["id"] for each in decisions] == [each["id"] for each in jobtide.decisions("jobs.create")]
        assert [orjson.loads(body) for _, body in await again.heard()] == decisions
    missing = await run("replay", f"kafka://{kafka.address}/{(name := topics.name())}")
    assert missing.returncode == 1 and name in missing.stderr and not await topics.exists(name)
