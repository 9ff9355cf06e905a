"""What release 0.2.0 leaves behind, made afresh by its own code, under today's."""

import asyncio
import io
import subprocess
import sys
import tarfile

import orjson
import pytest

from jobtide import replay
from jobtide.pipeline.codec.log_reader import Segment, read_log
from tests import commands
from tests.e2e.dispatching import Case, KafkaEnd
from tests.e2e.scaled_jobs import kafka_trigger, rabbit_trigger
from tests.servers.waiting import eventually
from tests.servers.worker import Worker

RELEASE = "8ed81ab"


@pytest.fixture(scope="module")
def released(tmp_path_factory):
    """Its source tree."""
    archive = subprocess.run(["git", "archive", RELEASE], cwd=commands.ROOT, capture_output=True, check=False)
    if archive.returncode:
        pytest.skip(f"needs commit {RELEASE}: run git fetch --unshallow")
    tree = tmp_path_factory.mktemp("released")
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
        files.extractall(tree, filter="data")
    return tree


def test_its_examples_run(released, tmp_path):
    examples = released / "examples"
    ramp = commands.unpack_wheel(examples / "ramp", tmp_path)
    pytest_run = [sys.executable, "-m", "pytest", "-q", "-c", "/dev/null", "-p", "no:cacheprovider", "."]
    tested = subprocess.run(pytest_run, cwd=examples, capture_output=True, text=True, check=False)
    assert "3 passed" in tested.stdout, tested.stdout
    manifests = [
        examples / f"{name}.yaml" for name in ("rabbitmq", "kafka", "dispatch", "warm-gpu", "scale-down")
    ]
    for arguments in (
        ("validate", *manifests),
        ("plan", "-f", examples / "cluster-dump.yaml", "--policy", examples / "scale-down.yaml"),
        ("replay", examples / "run.jsonl"),
    ):
        result = commands.jobtide(*arguments, PYTHONPATH=str(ramp))
        assert result.returncode == 0, result.stderr


async def test_its_jobs_are_not_doubled_and_its_log_opens_whole(
    released, pool, jobtide, scaled_jobs, api, namespace, rabbitmq, queues, kafka, topics, kubelet, tmp_path
):
    log, site = tmp_path / "run.jsonl", await asyncio.to_thread(commands.unpack_wheel, released, tmp_path)
    record = ("--record", str(log), "--record-max-size", "30KiB", "--record-keep", "100")
    await jobtide.start(
        "--namespace", namespace, *record, env={"PYTHONPATH": str(site), "PYTHONSAFEPATH": "1"}
    )
    busy, booting, topic = await queues.declare(exchange=True), await queues.declare(), await topics.create(3)
    await scaled_jobs.apply(
        "busy", Worker(busy.name, work=600).job_spec(), rabbit_trigger(rabbitmq.url, busy)
    )
    slow = Worker(booting.name, boot=600).job_spec()
    await scaled_jobs.apply("booting", slow, rabbit_trigger(rabbitmq.url, booting))
    await scaled_jobs.apply("kafka", slow, kafka_trigger(kafka, topic))
    dispatched = Case("dispatched", await KafkaEnd(kafka.address, topics).open(), api, namespace, scaled_jobs)
    await dispatched.apply()
    try:
        await asyncio.gather(
            queues.publish(busy, 3),
            queues.publish(booting, 2),
            topics.produce(topic, 1),
            dispatched.end.send(b"a", b"b"),
        )
        await scaled_jobs.until_status("busy", running=3, unclaimed=0)
        await scaled_jobs.until_status("booting", running=2, unclaimed=2)
        await scaled_jobs.until_status("kafka", running=1)
        await dispatched.until_jobs(b"a", b"b")
        await pool.add_nodes("spare")
        await pool.add_policy()
        await eventually(lambda: not pool.nodes, timeout=30)
        assert await jobtide.stop() == 0

        await jobtide.start("--namespace", namespace)
        await asyncio.gather(queues.publish(busy, 1), queues.publish(booting, 1), dispatched.end.send(b"c"))
        await dispatched.until_jobs(b"a", b"b", b"c")
        for name, count in (("busy", 4), ("booting", 3), ("kafka", 1)):
            await scaled_jobs.settles_at(name, count, quiet_s=0.5)
        await jobtide.kill()
    finally:
        await dispatched.aclose()

    parts = sorted(tmp_path.glob("run.jsonl*"), key=lambda path: -int(path.suffix[1:].replace("jsonl", "0")))
    lines = [line for path in parts for line in path.read_bytes().splitlines()]
    types = [orjson.loads(line)["type"].removeprefix("dev.jobtide.") for line in lines]
    assert orjson.loads(lines[0])["data"]["formatVersion"] == 1
    assert {"engine.messages-taken", "engine.node-changed", "node.remove"} <= set(types)
    items = [item for _, item in read_log(lines, "")]
    assert len(items) == len(types) - types.count("log.snapshot")
    last = [item.store for item in items if isinstance(item, Segment)][-1]
    assert {state.record.name: len(state.jobs) for state in last.scaled_jobs.values()}["busy"] == 3
    for path in parts:
        replay(path, stages=[])
    (tmp_path / "whole").write_bytes(b"\n".join(lines))
    result = replay(tmp_path / "whole", stages=[])
    assert "recorded by jobtide 0.2.0, which may have decided otherwise" in result.warnings
    created = [job for each in result.decisions if each.type == "jobs.create" for job in each.data["jobs"]]
    assert {job.partition("-")[0] for job in created} >= {"busy", "booting", "kafka", "dispatched"}
