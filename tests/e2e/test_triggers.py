"""The management API, cron and KEDA's authentication objects, side by side in one process."""

import asyncio
import sys
from datetime import UTC, datetime, timedelta

import pytest

from jobtide.connectors.kubernetes.resources import (
    CLUSTER_TRIGGER_AUTHENTICATIONS,
    CONFIG_MAPS,
    SECRETS,
    TRIGGER_AUTHENTICATIONS,
)
from tests.e2e.scaled_jobs import rabbit_trigger
from tests.servers.namespaces import fresh_namespace
from tests.servers.waiting import eventually
from tests.servers.worker import Worker

DEFINITIONS = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"


@pytest.fixture
async def define(api):
    """Installs one of KEDA's CRDs until the test ends, since other tests must do without."""
    names = []

    async def install(resource, scope):
        names.append(name := f"{resource.plural}.{resource.group}")
        schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
        spec = {
            "group": resource.group,
            "scope": scope,
            "names": {"kind": resource.kind, "plural": resource.plural},
            "versions": [{"name": resource.version, "served": True, "storage": True, "schema": schema}],
        }
        await api.post(DEFINITIONS, {"metadata": {"name": name}, "spec": spec})

        async def is_established():
            conditions = (await api.get(f"{DEFINITIONS}/{name}"))["status"].get("conditions") or ()
            return any((each["type"], each["status"]) == ("Established", "True") for each in conditions)

        await eventually(is_established)

    yield install
    for name in names:
        await api.delete(f"{DEFINITIONS}/{name}")


def daily_window(opens_in, closes_in):
    start, end = (
        f"{datetime.now(UTC) + timedelta(hours=each):%M %H} * * *" for each in (opens_in, closes_in)
    )
    return {"type": "cron", "metadata": {"timezone": "UTC", "start": start, "end": end, "desiredReplicas": 1}}


def ref(parameter, name, key):
    return {"parameter": parameter, "name": name, "key": key}


async def test_triggers(jobtide, scaled_jobs, api, namespace, rabbitmq, queues, kubelet, define, tmp_path):
    http = rabbitmq.management_url.replace("//", f"//{rabbitmq.user}:{rabbitmq.password}@")
    bare_host = f"amqp://127.0.0.1:{rabbitmq.port}"

    async def over_http(kind):
        queue = await queues.declare(kind)
        worker = Worker(queue.name, boot=0.5, work=1, ack="late")
        await scaled_jobs.apply(kind, worker.job_spec(), rabbit_trigger(f"{http}/", queue), maxReplicaCount=3)
        await queues.publish(queue, 5)
        await eventually(
            lambda: sum(r.queue == queue.name and r.outcome == "succeeded" for r in kubelet.records) == 5, 60
        )
        await scaled_jobs.until_status(kind, waiting=0, pending=0, running=0)
        assert scaled_jobs.created(kind) == 5

    async def in_a_window():
        job_spec = Worker((await queues.declare()).name, patience=0).job_spec()
        await scaled_jobs.apply("shut", job_spec, daily_window(1, 2))
        await scaled_jobs.apply("open", job_spec, daily_window(-1, 1), maxReplicaCount=1, pollingInterval=4)
        await scaled_jobs.until_created("open", 3)
        await scaled_jobs.until_reason("shut")
        assert (scaled_jobs.created("shut"), scaled_jobs.most_unfinished["open"]) == (0, 1)
        assert {
            each["reason"] for each in jobtide.decisions("jobs.create") if each["scaledJob"] == "open"
        } == {"BelowLevel"}

    async def authenticated(vault):
        queue = await queues.declare()
        job_spec = Worker(queue.name).job_spec()
        job_spec["template"]["spec"]["containers"][0]["env"].append({"name": "USER", "value": rabbitmq.user})
        for name, kind, host in (
            ("own", "TriggerAuthentication", ""),
            ("shared", "ClusterTriggerAuthentication", ""),
            ("vaulted", "TriggerAuthentication", rabbitmq.url),
            ("absent", "TriggerAuthentication", rabbitmq.url),
        ):
            trigger = rabbit_trigger(host, queue) | {"authenticationRef": {"name": name, "kind": kind}}
            await scaled_jobs.apply(name, job_spec, trigger)

        # Not even their CRDs exist.
        assert (await scaled_jobs.until_reason("own", "TriggerAuthenticationNotFound"))["status"] == "False"
        assert (await scaled_jobs.until_reason("absent", "TriggerAuthenticationNotFound"))["status"] == "True"
        await define(TRIGGER_AUTHENTICATIONS, "Namespaced")
        await define(CLUSTER_TRIGGER_AUTHENTICATIONS, "Cluster")
        await api.post(
            SECRETS.path(vault), {"metadata": {"name": "login"}, "stringData": {"url": rabbitmq.url}}
        )
        await api.post(
            SECRETS.path(namespace), {"metadata": {"name": "login"}, "stringData": {"pw": "hunter2"}}
        )
        await api.post(
            CONFIG_MAPS.path(namespace), {"metadata": {"name": "at"}, "data": {"url": bare_host, "pw": "x"}}
        )
        own = {
            "env": [{"parameter": "username", "name": "USER"}],
            "configMapTargetRef": [ref("host", "at", "url"), ref("password", "at", "pw")],
            "secretTargetRef": [ref("password", "login", "pw"), ref("another-scalers", "none", "none")],
            "podIdentity": {"provider": "none"},
        }
        for resource, place, name, spec in (
            (TRIGGER_AUTHENTICATIONS, namespace, "own", own),
            (TRIGGER_AUTHENTICATIONS, namespace, "vaulted", {"hashiCorpVault": {"address": "vault.invalid"}}),
            (
                CLUSTER_TRIGGER_AUTHENTICATIONS,
                "",
                "shared",
                {"secretTargetRef": [ref("host", "login", "url")]},
            ),
        ):
            identity = {"apiVersion": resource.api_version, "kind": resource.kind, "metadata": {"name": name}}
            await api.post(resource.path(place), identity | {"spec": spec})
        await scaled_jobs.until_reason("shared")
        await scaled_jobs.until_reason("own", "AuthenticationFailed")
        await api.patch(SECRETS.path(namespace, "login"), {"stringData": {"pw": rabbitmq.password}})
        await scaled_jobs.until_reason("own")
        refusal = await scaled_jobs.until_reason("vaulted", "ProviderNotSupported")
        assert "spec.hashiCorpVault" in refusal["message"]

    record = tmp_path / "record.jsonl"
    async with fresh_namespace(api) as vault:
        await jobtide.start("--namespace", namespace, "--cluster-secrets", vault, "--record", str(record))
        await asyncio.gather(over_http("classic"), over_http("quorum"), in_a_window(), authenticated(vault))
    assert await jobtide.stop() == 0
    written = jobtide.log_file.read_text() + record.read_text()
    assert not any(secret in written for secret in (rabbitmq.password, "hunter2"))
    replay = await asyncio.create_subprocess_exec(
        sys.executable, "-m", "jobtide", "replay", "--check", record
    )
    assert await replay.wait() == 0
