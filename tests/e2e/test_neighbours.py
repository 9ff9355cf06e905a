"""P10: one tenant can't stop another, by a slow webhook or a huge template."""

import asyncio
import os
import re
import time
from contextlib import AsyncExitStack
from pathlib import Path

import pytest

from jobtide.connectors.kubernetes.resources import EVENTS, JOBS
from tests.connectors.kubernetes.samples import job_spec
from tests.connectors.kubernetes.webhook import closed_gate
from tests.e2e.process import Jobtide
from tests.e2e.scaled_jobs import ScaledJobs, rabbit_trigger
from tests.servers.namespaces import fresh_namespace
from tests.servers.waiting import eventually

SLOW_NAMESPACES = int(os.environ.get("JOBTIDE_TEST_SLOW_NAMESPACES", "40"))
ALL_DAY = {"timezone": "UTC", "start": "0 0 1 1 *", "end": "59 23 31 12 *"}


def wanting(jobs):
    return {"type": "cron", "metadata": ALL_DAY | {"desiredReplicas": str(jobs)}}


@pytest.fixture
async def as_account(cluster, api, namespace, tmp_path):
    """The API server's flow control lets an administrator have any number of requests in flight."""
    accounts, config = f"/api/v1/namespaces/{namespace}/serviceaccounts", tmp_path / "kubeconfig"
    await api.post(accounts, {"metadata": {"name": "jobtide"}})
    token = (await api.post(f"{accounts}/jobtide/token", {"spec": {}}))["status"]["token"]
    config.write_text(cluster.kubeconfig.read_text().replace(cluster.token, token))
    binding = {
        "metadata": {"name": namespace},
        "subjects": [{"kind": "ServiceAccount", "name": "jobtide", "namespace": namespace}],
        "roleRef": {"kind": "ClusterRole", "name": "cluster-admin"},
    }
    await api.post("/apis/rbac.authorization.k8s.io/v1/clusterrolebindings", binding)
    async with Jobtide(config, tmp_path / "log") as process:
        yield process
    assert [entry for entry in process.log if entry["level"] == "error"] == []


async def test_slow_webhooks_hold_up_neither_a_neighbour_nor_the_lease(
    as_account, api, namespace, scaled_jobs, rabbitmq, queues
):
    jobtide = as_account
    queue, suspended = await queues.declare(), job_spec() | {"suspend": True}
    await scaled_jobs.apply("healthy", suspended, rabbit_trigger(rabbitmq.url, queue))
    async with AsyncExitStack() as stack:
        slow = [await stack.enter_async_context(fresh_namespace(api)) for _ in range(SLOW_NAMESPACES)]
        gate = await stack.enter_async_context(closed_gate(api, *slow, everything=True))
        stack.push_async_callback(jobtide.kill)
        for each in slow:
            await ScaledJobs(api, each).apply("slow", suspended, wanting(20))
        await jobtide.start("--leader-elect", f"--lease-name={namespace}", "--scale-down=false")
        await eventually(lambda: len(gate.held) > SLOW_NAMESPACES, timeout=60)

        waits_s = []
        for count in range(1, 13):  # longer than a term of the Lease
            await asyncio.sleep(1)
            published_at = time.time()
            await queues.publish(queue, 1)
            await scaled_jobs.until_created("healthy", count)
            waits_s.append(max(scaled_jobs.seen_at["healthy"].values()) - published_at)

        print("The neighbour waited", [round(each, 3) for each in waits_s])
        assert max(waits_s) < 1
        await scaled_jobs.until_status("healthy", pending=12)

        async def has_events():
            return (await api.get(EVENTS.path(namespace), fieldSelector="reason=JobsCreated"))["items"]

        await eventually(has_events, timeout=SLOW_NAMESPACES / 4)
        assert not [
            entry for entry in jobtide.log if "Lease" in entry["message"] and entry["level"] != "info"
        ]


def peak_mib(jobtide):
    return (
        int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{jobtide.process.pid}/status").read_text())[1]) / 1024
    )


async def test_500_jobs_of_a_100_kb_template_take_under_250_mib(
    cluster, scaled_jobs, api, namespace, tmp_path
):
    spec = job_spec() | {"suspend": True}  # pods are listed alike, and would take the servers minutes
    spec["template"]["spec"]["containers"][0]["env"] = [
        {"name": f"SETTING_{number}", "value": "x" * 200} for number in range(430)
    ]

    async def has_500(resource):
        page = await api.get(resource.path(namespace), limit=1)
        return page["metadata"].get("remainingItemCount") == 499

    await scaled_jobs.__aexit__()  # its watch would only cost time
    async with Jobtide(cluster.kubeconfig, tmp_path / "log", forked=False) as jobtide:
        await jobtide.start("--namespace", namespace)
        await scaled_jobs.apply("huge", spec, wanting(500), maxReplicaCount=500)
        await eventually(lambda: has_500(JOBS), timeout=240, interval=1)
        creating_mib = peak_mib(jobtide)
        await jobtide.crash_and_restart()
        print(f"At most {creating_mib:.0f} MiB while creating, and {peak_mib(jobtide):.0f} MiB at a restart")
        assert max(creating_mib, peak_mib(jobtide)) < 250
        assert await has_500(JOBS)
