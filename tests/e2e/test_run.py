"""The flags and routes of `jobtide run`."""

import asyncio

from prometheus_client.parser import text_string_to_metric_families

from tests.e2e.scaled_jobs import ScaledJobs, rabbit_trigger
from tests.servers.namespaces import fresh_namespace
from tests.servers.proxy import Proxy
from tests.servers.waiting import eventually
from tests.servers.worker import Worker

JOB = Worker("unused").job_spec()


async def test_routes_and_a_clean_stop(running, scaled_jobs, namespace, rabbitmq, queues):
    queue = await queues.declare()
    await scaled_jobs.apply("worker", JOB, rabbit_trigger(rabbitmq.url, queue))
    await queues.publish(queue, 2)
    await scaled_jobs.until_status("worker", pending=2)

    assert await running.get("/healthz") == (200, "ok\n")
    families = text_string_to_metric_families((await running.get("/metrics"))[1])
    samples = {
        (each.name, *each.labels.values()): each.value for family in families for each in family.samples
    }
    assert samples["jobtide_jobs", namespace, "worker", "pending"] == 2
    assert samples["jobtide_messages_waiting", namespace, "worker"] == 2
    assert samples["jobtide_jobs_created_total", namespace, "worker"] == 2
    assert samples["jobtide_scaledjob_ready", namespace, "worker"] == 1

    await queues.publish(queue)
    await scaled_jobs.until_created("worker", 3)
    assert await running.stop() == 0
    assert (await scaled_jobs.status("worker"))["ledger"]["unclaimed"] == "1-3"
    assert await queues.depth(queue) == 3


async def test_a_dry_run_decides_once_and_writes_nothing(
    jobtide, scaled_jobs, api, namespace, rabbitmq, queues
):
    queue = await queues.declare()
    await scaled_jobs.apply("worker", JOB, rabbit_trigger(rabbitmq.url, queue))
    await queues.publish(queue, 2)

    await jobtide.start(env={"JOBTIDE_DRY_RUN": "true", "JOBTIDE_NAMESPACE": namespace})
    await eventually(lambda: jobtide.decisions("jobs.create"))
    await asyncio.sleep(1.5)
    assert await jobtide.stop() == 0

    assert [(len(each["jobs"]), each["mode"]) for each in jobtide.decisions("jobs.create")] == [
        (2, "dry-run")
    ]
    assert (scaled_jobs.created("worker"), await scaled_jobs.status("worker")) == (0, {})
    assert (await api.get(f"/api/v1/namespaces/{namespace}/events"))["items"] == []


async def test_other_namespaces_and_hosts_are_left_alone(
    jobtide, scaled_jobs, api, namespace, rabbitmq, queues
):
    queue = await queues.declare()
    await queues.publish(queue)
    async with (
        fresh_namespace(api) as other,
        ScaledJobs(api, other) as elsewhere,
        Proxy(rabbitmq.port) as proxy,
    ):
        await elsewhere.apply("worker", JOB, rabbit_trigger(rabbitmq.url, queue))
        await scaled_jobs.apply("allowed", JOB, rabbit_trigger(rabbitmq.url, queue))
        await scaled_jobs.apply("barred", JOB, rabbit_trigger(proxy.reroute(rabbitmq.url), queue))

        await jobtide.start("--namespace", namespace, "--allow-host", f"127.0.0.1:{rabbitmq.port}")

        await scaled_jobs.until_reason("barred", "HostNotAllowed")
        await scaled_jobs.settles_at("allowed", 1, quiet_s=0.5)
        assert (proxy.accepted, elsewhere.created("worker"), await elsewhere.status("worker")) == (0, 0, {})


async def test_it_is_not_ready_until_it_has_listed_the_cluster(jobtide, cluster, namespace, tmp_path):
    async with Proxy(int(cluster.url.rpartition(":")[2]), up=False) as proxy:
        kubeconfig = tmp_path / "kubeconfig"
        kubeconfig.write_text(cluster.kubeconfig.read_text().replace(cluster.url, proxy.reroute(cluster.url)))
        await jobtide.start("--namespace", namespace, env={"KUBECONFIG": str(kubeconfig)}, wait=False)
        await eventually(lambda: any("can't reach" in entry["message"] for entry in jobtide.log), timeout=30)
        status, text = await jobtide.get("/readyz")
        assert (status, (await jobtide.get("/healthz"))[0]) == (503, 200) and "can't reach" in text

        await proxy.up()

        async def is_ready():
            return (await jobtide.get("/readyz"))[0] == 200

        await eventually(is_ready)
        await jobtide.kill()
