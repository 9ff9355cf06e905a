"""Each feature works with the rights that its value grants."""

# ruff: noqa: F401, F811 (fixtures of the end-to-end tests)

from contextlib import aclosing

import aio_pika
import pytest

from jobtide.tools.simulator.objects import named
from tests.e2e.conftest import pool, scaled_jobs
from tests.e2e.dispatching import Case, RabbitEnd
from tests.e2e.test_machines import fleet
from tests.e2e.test_removal import events, webhook
from tests.servers.api import ApiError
from tests.servers.objects import path_of
from tests.servers.waiting import eventually


async def test_a_namespaced_install_dispatches(scaled_jobs, release, api, namespace, rabbitmq, queues):
    heard = await queues.declare()
    stream = {"metadata": {"name": "out"}, "stringData": {"url": f"{rabbitmq.url}?exchange=amq.topic"}}
    await api.post(f"/api/v1/namespaces/{release.namespace}/secrets", stream)
    notes = await release.install(
        namespaces=[namespace],
        dispatch={"enabled": True},
        decisions={"secretName": "out"},
        selector="team notin (video, audio)",
        allowHosts=["127.0.0.1"],
    )
    assert "scaledjobs.jobtide.dev was there already" in notes
    assert [each["kind"] for each in await release.objects() if "namespace" not in each["metadata"]] == []
    async with release.account() as account:
        with pytest.raises(ApiError, match=r"^403"):
            await account.get(f"/api/v1/namespaces/{release.namespace}/secrets/out")
    await release.start()

    async with await aio_pika.connect(rabbitmq.url) as connection:
        decisions = await (await connection.channel()).get_queue(heard.name)
        await decisions.bind("amq.topic", f"jobs.create.{namespace}.videos")
        end = await RabbitEnd(rabbitmq.url, queues, connection, "classic").open()
        async with aclosing(Case("videos", end, api, namespace, scaled_jobs)) as case:
            await case.apply()
            await end.send(b"good", b"bad")
            jobs = await case.until_jobs(b"good", b"bad")
            await case.finish(jobs[b"bad"], "Failed")
            await case.until_dead(b"bad")
            await case.until_jobs(b"good")
        await eventually(lambda: queues.depth(heard))
    assert await release.pod.stop() == 0
    assert [each.partition(":")[0] for each in release.complaints] == ["Dead-lettered a message"]


async def test_nodes_are_drained_and_removed(pool, fleet, release, api, namespace):
    await fleet.create("going", "kept")
    await pool.objects.create(pool.pod("ballast", "kept", "3"))
    await pool.add_replica("web", "going", "500m")
    await release.install(namespaces=[release.namespace], scaleDown={"enabled": True, "clusterAPI": True})
    await release.start()

    await pool.add_policy(removal="ClusterAPI")
    await pool.until_phase("going", "released")
    assert (await fleet.state(), pool.evicted) == ((1, ["going"]), ["web"])

    policy = f"/apis/jobtide.dev/v1alpha1/scaledownpolicies/{namespace}"
    await api.patch(policy, {"spec": {"removal": "DeleteNode"}})
    await pool.add_nodes("empty")
    await pool.until_phase("empty", "gone")
    assert (await api.get(policy))["status"]["conditions"][0]["status"] == "True"
    assert (await release.pod.stop(), release.complaints) == (0, [])


async def test_no_pod_is_evicted_without_the_right_to_remove_its_node(pool, webhook, release, api, namespace):
    await pool.add_nodes("going", "kept")
    await pool.objects.create(pool.pod("ballast", "kept", "3"))
    await pool.add_replica("web", "going", "500m")
    await pool.objects.create(named("Secret", "hook", release.namespace, stringData={"key": "sesame"}))
    rights = {"enabled": True, "deleteNodes": False, "webhookSecret": "hook"}
    await release.install(namespaces=[release.namespace], scaleDown=rights)
    await release.start()

    made = await pool.add_policy()
    await pool.until_phase("going", "settling")
    await pool.until_phase("going", None)
    assert pool.evicted == []
    await eventually(lambda: events(pool, "Node", pool.full("going")))

    webhook["secretRef"]["namespace"] = release.namespace
    await api.patch(path_of(made), {"spec": {"removal": "Webhook", "webhook": webhook}})
    await pool.add_nodes("empty")
    await pool.until_phase("empty", "asking")
