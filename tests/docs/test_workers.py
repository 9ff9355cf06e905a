"""The example workers, started as their manifests say, on the real brokers."""

import asyncio
import os
import subprocess
import sys

import yaml

from tests.commands import ROOT, background
from tests.servers.ports import LOOPBACK
from tests.servers.redis import Redis
from tests.servers.waiting import eventually

WORKERS = ROOT / "examples/workers"


def command_of(example, **env):
    """The container's program and arguments. `env` must replace each of its variables."""
    *_, scaled_job = yaml.safe_load_all((ROOT / "examples" / example).read_text())
    (container,) = scaled_job["spec"]["jobTargetRef"]["template"]["spec"]["containers"]
    assert {each["name"] for each in container.get("env", ())} == env.keys()
    _python, program, *arguments = container["command"]
    return [WORKERS / program, *arguments]


async def python(*arguments, **env):
    process = await asyncio.create_subprocess_exec(
        sys.executable, *arguments, env=os.environ | env, stdout=asyncio.subprocess.PIPE
    )
    printed, _ = await process.communicate()
    return process.returncode, printed.decode()


async def publish(url, name, count):
    code, printed = await python(WORKERS / "publish.py", url, name, str(count), "--seconds=0")
    assert code == 0
    return printed.split()[-count:]


def done(id):
    return 0, f"working on {id}\nfinished {id}\n"


async def test_a_rabbitmq_worker_takes_one_message(rabbitmq, queues):
    queue = await queues.declare()
    env = {"RABBITMQ_URL": rabbitmq.url, "QUEUE": queue.name}
    command = command_of("rabbitmq.yaml", **env)
    ids = await publish(rabbitmq.url, queue.name, 2)
    results = await asyncio.gather(*(python(*command, **env) for _ in range(3)))
    assert sorted(results) == sorted([(0, "nothing to do\n"), *map(done, ids)])
    assert await queues.depth(queue) == 0


async def test_a_warm_worker_waits_and_then_claims_one_message(rabbitmq, queues, tmp_path):
    queue, output, claimed = await queues.declare(), tmp_path / "output", tmp_path / "claimed"
    env = {"RABBITMQ_URL": rabbitmq.url, "QUEUE": queue.name}
    program, _ = command_of("warm-gpu.yaml", **env)
    async with background(output, "-u", program, claimed, **env) as worker:
        await eventually(output.read_text, 60)
        assert not claimed.exists()
        first, _ = await publish(rabbitmq.url, queue.name, 2)
        assert (await worker.wait(), output.read_text().removeprefix("warm\n")) == done(first)
    assert (claimed.exists(), await queues.depth(queue)) == (True, 1)


async def test_kafka_workers_take_one_record_each_from_one_partition(kafka, topics):
    topic = await topics.create()
    env = {"KAFKA_SERVERS": kafka.address, "TOPIC": topic, "GROUP": topic}
    command = command_of("kafka.yaml", **env)
    ids = await publish(f"kafka://{kafka.address}", topic, 3)
    results = await asyncio.gather(*(python(*command, **env) for _ in range(2)))
    assert sorted(results) == sorted(map(done, ids[:2]))
    assert await topics.committed(topic, topic) == {0: 2}


async def test_a_dispatched_worker_reads_its_payload(tmp_path):
    program, path = command_of("dispatch.yaml")
    assert path == "/jobtide/payload"
    (payload := tmp_path / "payload").write_text('{"id": "a1"}')
    assert await python(program, payload) == done("a1")


def test_the_first_worker_greets_one_name(servers):
    redis = servers[Redis]
    redis.ask(redis.ports[0], "RPUSH", "hello", "Ada", "Grace")
    scaled_job = yaml.safe_load((ROOT / "examples/hello.yaml").read_text())
    (container,) = scaled_job["spec"]["jobTargetRef"]["template"]["spec"]["containers"]
    url = f"redis://default:{redis.password}@{LOOPBACK}:{redis.ports[0]}"
    env = {"REDIS_URL": url, "PATH": f"{redis.program.parent}:{os.environ['PATH']}"}
    printed = [subprocess.check_output(container["command"], env=env, text=True) for _ in range(3)]
    assert printed == ["Hello, Ada\n", "Hello, Grace\n", ""]
