"""Two processes: a leader with its standby, and two installations that split the ScaledJobs."""

import asyncio
import signal

import pytest

from tests.e2e.process import Jobtide
from tests.e2e.scaled_jobs import rabbit_trigger
from tests.servers.proxy import Proxy
from tests.servers.waiting import eventually
from tests.servers.worker import Worker


@pytest.fixture
async def other(cluster, scaled_jobs, tmp_path):
    async with Jobtide(cluster.kubeconfig, tmp_path / "other.log") as process:
        yield process
    print(process.log_file.read_text()[-20_000:])


async def leads(process):
    return "jobtide_leader 1.0" in (await process.get("/metrics"))[1]


def made_by(process):
    return sum(len(each["jobs"]) for each in process.decisions("jobs.create"))


async def two_replicas(first, second, namespace, scaled_jobs, rabbitmq, queues):
    """The first leads, and has made three Jobs that have each taken a message."""
    flags = ("--namespace", namespace, "--leader-elect")
    await first.start(*flags)
    queue = await queues.declare()
    worker = Worker(queue.name, work=200).job_spec()
    await scaled_jobs.apply("long", worker, rabbit_trigger(rabbitmq.url, queue), maxReplicaCount=8)
    await second.start(*flags)
    await queues.publish(queue, 3)
    await scaled_jobs.until_status("long", running=3, unclaimed=0, waiting=0)
    assert (await leads(first), await leads(second)) == (True, False)
    assert (made_by(first), made_by(second)) == (3, 0)
    return queue


async def test_the_standby_carries_on_after_sigterm_and_after_a_kill(
    jobtide, other, namespace, scaled_jobs, rabbitmq, queues, kubelet
):
    queue = await two_replicas(jobtide, other, namespace, scaled_jobs, rabbitmq, queues)

    assert await jobtide.stop() == 0
    assert any(entry["message"].startswith("Released the Lease default/jobtide-") for entry in jobtide.log)
    await queues.publish(queue, 2)
    await scaled_jobs.until_status("long", running=5, unclaimed=0, waiting=0)
    assert made_by(other) == 2

    await jobtide.crash_and_restart()
    await other.kill()
    await queues.publish(queue, 5)
    await scaled_jobs.settles_at("long", 8)
    assert made_by(jobtide) == 3 + 3
    assert [each.outcome for each in kubelet.records] == [None] * 8


async def test_a_leader_that_was_frozen_past_its_lease_writes_nothing_and_later_leads_again(
    jobtide, other, api, namespace, scaled_jobs, rabbitmq, queues, kubelet
):
    queue = await two_replicas(other, jobtide, namespace, scaled_jobs, rabbitmq, queues)

    other.process.send_signal(signal.SIGSTOP)
    await queues.publish(queue, 2)
    await eventually(lambda: leads(jobtide), timeout=40)
    await scaled_jobs.until_status("long", running=5, unclaimed=0)
    await scaled_jobs.until_status("long", waiting=0)
    other.process.send_signal(signal.SIGCONT)

    await eventually(lambda: stood_by(other))
    await queues.publish(queue, 1)
    await scaled_jobs.until_status("long", running=6, unclaimed=0)
    assert (await leads(other), made_by(other), made_by(jobtide)) == (False, 3, 3)
    assert await jobtide.stop() == 0
    await queues.publish(queue, 1)
    await scaled_jobs.settles_at("long", 7)
    assert made_by(other) == 4
    assert [entry for entry in other.log if entry["level"] == "error"] == []


def stood_by(process):
    return any(entry["message"].startswith("Standing by: lost the Lease default/") for entry in process.log)


async def test_a_leader_that_is_cut_off_stands_by_and_leads_again(
    cluster, namespace, scaled_jobs, rabbitmq, kafka, topics, queues, kubelet, tmp_path
):
    queue, config = await queues.declare(), tmp_path / "kubeconfig"
    streams = (f"{rabbitmq.url}?exchange={namespace}", f"kafka://{kafka.address}/{await topics.create()}")
    async with Proxy(cluster.port) as proxy, Jobtide(config, tmp_path / "log") as jobtide:
        config.write_text(cluster.kubeconfig.read_text().replace(cluster.url, proxy.reroute(cluster.url)))
        flags = [f"--decisions={url}" for url in streams] + [f"--record={tmp_path / 'record'}"]
        await jobtide.start("--namespace", namespace, "--leader-elect", *flags)
        worker = Worker(queue.name, work=200).job_spec()
        await scaled_jobs.apply("long", worker, rabbit_trigger(rabbitmq.url, queue))
        await queues.publish(queue, 3)
        await scaled_jobs.until_status("long", running=3, unclaimed=0, waiting=0)

        await proxy.down()
        await queues.publish(queue, 2)  # their creates are undecided when the term ends
        await eventually(lambda: stood_by(jobtide), timeout=20)
        await queues.publish(queue, 1)
        await proxy.up()

        await scaled_jobs.until_status("long", running=6, unclaimed=0, waiting=0)
        await scaled_jobs.settles_at("long", 6)
        published = await jobtide.metric("jobtide_decisions_published_total", by="topic")
        assert len(published) == 2 and all(published.values())
        assert await jobtide.stop() == 0
        assert [entry for entry in jobtide.log if entry["level"] == "error"] == []


async def test_a_selector_splits_scaled_jobs_and_a_new_label_moves_one_with_its_jobs(
    jobtide, other, namespace, scaled_jobs, rabbitmq, queues, kubelet
):
    flags = ("--namespace", namespace, "--leader-elect", "--selector")
    await asyncio.gather(jobtide.start(*flags, "team=video"), other.start(*flags, "team!=video"))
    queue = await queues.declare()
    await scaled_jobs.apply(
        "moved", Worker(queue.name, work=200).job_spec(), rabbit_trigger(rabbitmq.url, queue)
    )

    for total, team in ((2, None), (4, "video"), (6, "audio")):
        await scaled_jobs.patch("moved", metadata={"labels": {"team": team}})
        await queues.publish(queue, 2)
        await scaled_jobs.until_status("moved", running=total, unclaimed=0, waiting=0)

    await scaled_jobs.settles_at("moved", 6)
    assert (made_by(jobtide), made_by(other)) == (2, 4)
    assert await jobtide.metric("jobtide_scaledjob_ready", by="scaledjob") == {}
