"""Each fault is a condition that names its cause, disturbs no neighbour, and heals by itself."""

import asyncio
import secrets
from urllib.parse import urlsplit

from tests.e2e.scaled_jobs import rabbit_trigger
from tests.servers.proxy import Proxy
from tests.servers.queues import Queue
from tests.servers.waiting import eventually
from tests.servers.worker import Worker

JOB = Worker("unused").job_spec()


def from_secret(queue, secret):
    reference = {"parameter": "host", "name": secret, "key": "url"}
    return rabbit_trigger("", queue) | {"secretTargetRef": [reference]}


def secret(name, url):
    return {"metadata": {"name": name}, "stringData": {"url": url}}


async def test_case_22_faults_show_and_heal(running, scaled_jobs, cluster, api, namespace, rabbitmq, queues):
    secrets_path = f"/api/v1/namespaces/{namespace}/secrets"
    names = ("healthy", "password", "unreachable", "secret", "template", "invalid")
    queue = {name: await queues.declare() for name in names}
    for each in queue.values():
        await queues.publish(each)
    missing = Queue(f"missing-{secrets.token_hex(4)}")
    password = urlsplit(rabbitmq.url).password
    refused = Worker("unused").job_spec()
    refused["template"]["spec"]["containers"][0]["name"] = "Not A Name"
    await api.post(secrets_path, secret("wrong", rabbitmq.url.replace(f":{password}@", ":hunter2@")))

    async with Proxy(rabbitmq.port, up=False) as proxy:
        await scaled_jobs.apply("healthy", JOB, rabbit_trigger(rabbitmq.url, queue["healthy"]))
        await scaled_jobs.apply("password", JOB, from_secret(queue["password"], "wrong"))
        await scaled_jobs.apply(
            "unreachable", JOB, rabbit_trigger(proxy.reroute(rabbitmq.url), queue["unreachable"])
        )
        await scaled_jobs.apply("queue", JOB, rabbit_trigger(rabbitmq.url, missing))
        await scaled_jobs.apply("secret", JOB, from_secret(queue["secret"], "absent"))
        await scaled_jobs.apply("template", refused, rabbit_trigger(rabbitmq.url, queue["template"]))
        await scaled_jobs.apply("invalid", JOB, rabbit_trigger(rabbitmq.url, queue["invalid"], value="0"))
        faults = {
            "password": ("AuthenticationFailed", "password"),
            "unreachable": ("BrokerUnreachable", f"127.0.0.1:{proxy.port}"),
            "queue": ("QueueNotFound", missing.name),
            "secret": ("SecretNotFound", "absent"),
            "template": ("InvalidTemplate", "containers[0].name"),
            "invalid": ("InvalidSpec", "triggers[0].metadata.value"),
        }
        for name, (reason, cause) in faults.items():
            ready = await scaled_jobs.until_reason(name, reason)
            assert ready["status"] == "False" and cause in ready["message"], ready
            assert scaled_jobs.created(name) == 0
        table = await asyncio.to_thread(cluster.kubectl, "get", "scaledjobs", "-n", namespace)
        assert table.split()[:5] == ["NAME", "READY", "WAITING", "PENDING", "RUNNING"]
        assert all(reason in table for reason, _ in faults.values())
        await queues.publish(queue["healthy"])
        await scaled_jobs.until_status("healthy", waiting=2, pending=2)

        await api.patch(f"{secrets_path}/wrong", secret("wrong", rabbitmq.url))
        await proxy.up()
        await queues.publish(await queues.declare(name=missing.name))
        await api.post(secrets_path, secret("absent", f"{rabbitmq.url}\n"))
        await scaled_jobs.patch("template", spec={"jobTargetRef": JOB})
        await scaled_jobs.patch(
            "invalid", spec={"triggers": [rabbit_trigger(rabbitmq.url, queue["invalid"])]}
        )
        for name in faults:
            assert (await scaled_jobs.until_reason(name))["status"] == "True"
            await scaled_jobs.settles_at(name, 1, quiet_s=0)

    announced = {each["id"] for each in running.decisions("jobs.create")}
    assert running.decisions("command.failed")[0]["decision"] in announced
    events = await asyncio.to_thread(cluster.kubectl, "get", "events", "-n", namespace, "-o", "yaml")
    assert "AuthenticationFailed" in events and "JobsCreated" in events
    for text in (table, events, running.log_file.read_text(), (await running.get("/metrics"))[1]):
        assert "hunter2" not in text and f":{password}@" not in text


async def test_full_quotas_show_and_heal(running, scaled_jobs, api, namespace, rabbitmq, queues):
    quotas = f"/api/v1/namespaces/{namespace}/resourcequotas"

    async def set_quota(name, hard):
        await api.post(quotas, {"metadata": {"name": name}, "spec": {"hard": hard}})

        async def in_force():
            return (await api.get(f"{quotas}/{name}"))["status"].get("used")

        await eventually(in_force)

    await set_quota("few-jobs", {"count/jobs.batch": "2"})
    await set_quota("few-pods", {"pods": "3"})
    queue = await queues.declare()
    await scaled_jobs.apply("quota", JOB, rabbit_trigger(rabbitmq.url, queue))
    await queues.publish(queue, 4)

    assert "few-jobs" in (await scaled_jobs.until_reason("quota", "QuotaExceeded"))["message"]
    await scaled_jobs.settles_at("quota", 2)
    await api.delete(f"{quotas}/few-jobs")
    await scaled_jobs.settles_at("quota", 4, quiet_s=0)

    async def blames_the_pod_quota():
        return "few-pods" in (await scaled_jobs.until_reason("quota", "QuotaExceeded"))["message"]

    await eventually(blames_the_pod_quota)
    await api.delete(f"{quotas}/few-pods")
    await scaled_jobs.until_reason("quota")
    assert scaled_jobs.created("quota") == 4


async def test_cases_19_to_21_connections_and_rotation(
    running, scaled_jobs, api, namespace, rabbitmq, queues
):
    secrets_path = f"/api/v1/namespaces/{namespace}/secrets"
    async with Proxy(rabbitmq.port) as old, Proxy(rabbitmq.port) as new:
        await api.post(secrets_path, secret("broker", old.reroute(rabbitmq.url)))
        job = Worker("unused").job_spec()
        variable = {"name": "BROKER", "valueFrom": {"secretKeyRef": {"name": "broker", "key": "url"}}}
        job["template"]["spec"]["containers"][0]["env"].append(variable)
        queue = {f"shared-{index}": await queues.declare(exchange=index % 2 == 0) for index in range(20)}
        for name, each in queue.items():
            await scaled_jobs.apply(name, job, rabbit_trigger("", each, hostFromEnv="BROKER"))
        for count in (1, 2, 3):
            await queues.publish(queue["shared-19"])
            await scaled_jobs.until_created("shared-19", count)
            assert old.connections == 1
            await old.cut()

        await api.patch(f"{secrets_path}/broker", secret("broker", new.reroute(rabbitmq.url)))
        await eventually(lambda: (old.connections, new.connections) == (0, 1), timeout=30)
        await queues.publish(queue["shared-19"])
        await scaled_jobs.settles_at("shared-19", 4, quiet_s=0.5)
        assert len(scaled_jobs.unfinished["shared-19"]) == 4

        for name in queue:
            await scaled_jobs.delete(name)
        await eventually(lambda: new.connections == 0)
        await queues.publish(queue["shared-0"])
        await asyncio.sleep(1)
        assert (scaled_jobs.created("shared-0"), new.accepted) == (0, 1)
