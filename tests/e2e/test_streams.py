"""Events in and decisions out, on both brokers."""

import asyncio
import secrets

import orjson
import pytest

from tests.commands import ROOT, background
from tests.e2e.brokers import broker_topic, event
from tests.e2e.scaled_jobs import kafka_trigger, rabbit_trigger
from tests.schemas import check_event
from tests.servers.proxy import Proxy
from tests.servers.waiting import eventually
from tests.servers.worker import Worker

JOB = Worker("unused").job_spec()
JUNK = (b"", b"\xff\x00", b"[1]", b'{"type": "dev.jobtide.jobs.create"}', b"[" * 50_000, b"x" * 100_000)


def event_trigger(queue):
    return {"type": "event", "metadata": {"queue": queue, "value": 1}}


@pytest.fixture(params=["rabbitmq", "kafka"])
def new_topic(request, rabbitmq, kafka, topics):
    return lambda: broker_topic(request.param, rabbitmq, kafka, topics)


async def test_a_depth_event_gives_its_jobs_once_and_subscribers_hear_of_them(
    jobtide, scaled_jobs, namespace, new_topic, tmp_path
):
    tail, example = tmp_path / "tail", tmp_path / "example"
    for name in ("timed", "untimed"):
        await scaled_jobs.apply(name, JOB, event_trigger(name))
    async with (
        new_topic() as events,
        new_topic() as decisions,
        background(tail, "-m", "jobtide", "tail", "-o", "json", JOBTIDE_DECISIONS=decisions.url) as tailing,
        background(example, ROOT / "examples" / decisions.example, *decisions.example_arguments),
    ):
        confined = f"{events.url}{'&' if '?' in events.url else '?'}namespace={namespace}"
        await jobtide.start("--namespace", namespace, "--events", confined, "--decisions", decisions.url)
        await eventually(lambda: "following" in tail.read_text() and "listening" in example.read_text(), 30)

        older = event("queue.depth", namespace=namespace, queue="timed", ready=9)
        depth = event("queue.depth", namespace=namespace, queue="timed", ready=4)
        negative = event("queue.depth", namespace=namespace, queue="timed", ready=-1)
        foreign = event("queue.depth", namespace="other", queue="timed", ready=9)
        await events.send(*JUNK, negative, foreign, depth, depth, older)
        await scaled_jobs.until_created("timed", 4)
        await events.send(event("queue.depth", timed=False, namespace=namespace, queue="untimed", ready=1))
        await scaled_jobs.settles_at("untimed", 1, quiet_s=1)

        made = [
            job["metadata"]["name"] for name in ("timed", "untimed") for job in await scaled_jobs.jobs(name)
        ]
        await eventually(
            lambda: len(example.read_text().splitlines()) == 6 and tail.read_text().count("\n") == 3
        )
        heard = sorted(await decisions.heard(), key=lambda each: orjson.loads(each[1])["sequence"])
        assert [job for _, body in heard for job in check_event(body)["data"]["jobs"]] == made
        assert len(made) == 5 and all(job in example.read_text() for job in made)
        assert heard[0][0] in (f"{namespace}/timed", f"jobs.create.{namespace}.timed")
        assert sorted(tail.read_bytes().splitlines()[1:]) == sorted(body for _, body in heard)
        counts = await jobtide.metric("jobtide_inbound_events_total", by="result")
        assert (counts.pop("superseded"), counts.pop("refused")) == (0, 0)
        assert counts == {"taken": 3, "repeat": 1, "junk": len(JUNK) + 1, "foreign": 1}
        assert await jobtide.stop() == 0
    assert tailing.returncode == 0


async def test_a_scaled_job_runs_on_relayed_events_alone(
    jobtide, scaled_jobs, cluster, namespace, new_topic, rabbitmq, queues, kubelet, tmp_path
):
    queue = await queues.declare()
    await scaled_jobs.apply(
        "relayed", Worker(queue.name, boot=0.5, work=2).job_spec(), event_trigger(queue.name)
    )
    source = f"{rabbitmq.url}?namespace={namespace}&queueName={queue.name}"
    async with new_topic() as events:
        await jobtide.start("--namespace", namespace, "--events", events.url, "--pod-watch=false")
        relay = (
            "-m",
            "jobtide",
            "relay",
            "--namespace",
            namespace,
            "--events",
            events.url,
            "--queue",
            source,
        )
        async with background(tmp_path / "relay", *relay, KUBECONFIG=str(cluster.kubeconfig)) as relaying:
            await scaled_jobs.until_status("relayed", waiting=0)
            await queues.publish(queue, 3)
            await eventually(lambda: sum(bool(each.took_at) for each in kubelet.records) == 3, 30)
            await queues.publish(queue, 2)
            await eventually(lambda: sum(each.outcome == "succeeded" for each in kubelet.records) == 5, 30)
            await scaled_jobs.until_status("relayed", waiting=0, pending=0, running=0)

        assert (relaying.returncode, scaled_jobs.created("relayed")) == (0, 5)
        types = {check_event(body)["type"] for _, body in await events.heard()}
        assert types == {"dev.jobtide.queue.depth", "dev.jobtide.pod.changed"}
    taken = await jobtide.metric("jobtide_events_total", by="kind")
    assert "PodChanged" not in taken and taken["PodReported"] >= 15


async def test_the_relay_keeps_two_groups_on_one_topic_apart(
    scaled_jobs, cluster, namespace, kafka, topics, tmp_path
):
    topic = await topics.create()
    await topics.produce(topic, 6)
    await topics.commit(topic, topic, {0: 6})
    await scaled_jobs.apply("caught-up", JOB, kafka_trigger(kafka, topic))
    source = (
        f"kafka://{kafka.address}/{topic}?namespace={namespace}&offsetResetPolicy=earliest&consumerGroup="
    )
    async with broker_topic("kafka", None, kafka, topics) as events:
        relay = ("-m", "jobtide", "relay", "-n", namespace, "--events", events.url)
        sources = ("--queue", f"{source}behind", "--queue", f"{source}{topic}&queue=renamed")

        async def depths():
            heard = {
                (data["queue"], data["ready"])
                for _, body in await events.heard()
                for data in [check_event(body)["data"]]
            }
            return len(heard) >= 2 and heard

        async with background(tmp_path / "relay", *relay, *sources, KUBECONFIG=str(cluster.kubeconfig)):
            await eventually(depths, 30)
            await asyncio.sleep(1)
        assert await depths() == {(topic, 6), ("renamed", 0)}


async def test_a_worker_reports_its_claim(jobtide, scaled_jobs, namespace, rabbitmq, queues):
    queue = await queues.declare()
    await scaled_jobs.apply("claimer", JOB, rabbit_trigger(rabbitmq.url, queue))
    async with broker_topic("rabbitmq", rabbitmq, None, None) as events:
        await jobtide.start("--namespace", namespace, "--events", events.url)
        await queues.publish(queue)
        await scaled_jobs.until_status("claimer", unclaimed=1, counting="Estimated")
        (job,) = await scaled_jobs.jobs("claimer")

        # The depth stays 1, as when an arrival hides the take.
        await events.send(event("job.claimed", namespace=namespace, jobUid=job["metadata"]["uid"]))

        await scaled_jobs.until_status("claimer", pending=2, unclaimed=1, counting="Exact")


async def test_scaling_goes_on_while_the_brokers_of_streams_are_down(
    jobtide, scaled_jobs, namespace, rabbitmq, queues
):
    queue = await queues.declare()
    await scaled_jobs.apply("worker", JOB, rabbit_trigger(rabbitmq.url, queue))
    await scaled_jobs.apply("reported", JOB, event_trigger("reported"))
    async with (
        broker_topic("rabbitmq", rabbitmq, None, None) as topic,
        Proxy(rabbitmq.port, up=False) as proxy,
    ):
        events = f"{proxy.reroute(rabbitmq.url)}?exchange=made-{secrets.token_hex(4)}"
        await jobtide.start(
            "--namespace", namespace, "--decisions", proxy.reroute(topic.url), "--events", events
        )
        await scaled_jobs.until_reason("reported", "BrokerUnreachable")

        async def create_job(count):
            await queues.publish(queue)
            await scaled_jobs.until_created("worker", count)

        async def sequences():
            return sorted({orjson.loads(body)["sequence"] for _, body in await topic.heard()})

        async def until_heard(count):
            async def all_came():
                return await sequences() == list(range(1, count + 1))

            await eventually(all_came, 30)

        await create_job(1)
        await create_job(2)
        assert [*(await jobtide.metric("jobtide_decisions_buffered", by="topic")).values()] == [2]
        assert await jobtide.metric("jobtide_stream_up", by="stream") == {"events": 0, "decisions": 0}
        await proxy.up()
        await until_heard(2)
        await scaled_jobs.until_reason("reported")

        await proxy.cut()
        await create_job(3)
        await until_heard(3)

        proxy.freeze()
        await create_job(4)
        await asyncio.sleep(0.5)
        proxy.thaw()
        await until_heard(4)

        async def both_are_up():
            return await jobtide.metric("jobtide_stream_up", by="stream") == {"events": 1, "decisions": 1}

        await eventually(both_are_up)
        assert await jobtide.stop() == 0
