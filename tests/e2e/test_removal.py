"""The end of a drain, on the real API server, scheduler and controllers."""

import asyncio
import sys
import time
from dataclasses import replace
from pathlib import Path

import pytest

from jobtide.connectors.hosts import AllowedHosts, HostPattern
from jobtide.connectors.kubernetes.nodes.kinds import CLUSTER_KINDS
from jobtide.connectors.kubernetes.nodes.machines import Machines
from jobtide.connectors.kubernetes.nodes.writes import Webhooks
from jobtide.connectors.kubernetes.watch import served
from jobtide.strategies.nodes.planner import plan_now
from jobtide.tools.plan.assembly import Assembly
from jobtide.tools.plan.live import read_cluster
from jobtide.tools.simulator.objects import named
from tests.e2e.pool import bare_crd
from tests.e2e.test_machines import API_VERSION, GROUP, client, fleet  # noqa: F401 (fixtures)
from tests.faulty.nodes import attachment
from tests.servers.api import ApiError
from tests.servers.objects import path_of
from tests.servers.waiting import eventually
from tests.strategies.nodes.rig import SAFE_TO_EVICT

# ruff: noqa: F811 (fixtures)

RECEIVER = Path(__file__).parents[2] / "examples/machine_webhook.py"
STORAGE = {"apiVersion": "storage.k8s.io/v1"}


@pytest.fixture
async def webhook(pool, tmp_path):
    """The example receiver. Its command notes its arguments in `calls`, and fails the first time."""
    (tmp_path / "key").write_text("sesame\n")
    script = 'echo "$1 $2" >> calls; test "$(wc -l < calls)" -gt 1'
    command = (sys.executable, RECEIVER, "127.0.0.1:0", "key", "sh", "-c", script, "sh")
    receiver = await asyncio.create_subprocess_exec(*command, cwd=tmp_path, stdout=asyncio.subprocess.PIPE)
    port = int((await receiver.stdout.readline()).split()[-1])
    await pool.objects.create(
        named("Secret", "hook", pool.namespace, stringData={"key": "sesame", "bad": "x"})
    )
    yield {
        "url": f"http://127.0.0.1:{port}/end?token=hush",
        "secretRef": {"name": "hook", "namespace": pool.namespace},
    }
    receiver.terminate()
    await receiver.wait()


async def reasons(pool, client):
    """As `plan` gives them."""
    assembly = Assembly(time.time())
    await read_cluster(client, assembly)
    verdicts = plan_now(assembly.cluster, time.time()).verdicts
    return {name: verdicts[pool.full(name)].reason for name in pool.nodes}


async def events(pool, kind, name):
    namespace = "default" if kind == "Node" else pool.namespace
    found = await pool.api.get(
        f"/api/v1/namespaces/{namespace}/events", fieldSelector=f"involvedObject.name={name}"
    )
    return {each["reason"]: each for each in found["items"] if each["source"].get("component") == "jobtide"}


async def test_a_node_goes_by_webhook_once_its_volume_is_detached_and_tells_of_each_step(
    pool, webhook, running, tmp_path
):
    await pool.add_nodes("going", "kept")
    await pool.objects.create(pool.pod("hermit", "kept", annotations={SAFE_TO_EVICT: "false"}))
    await pool.add_replica("web", "going")
    volume = await pool.objects.create(attachment(pool.full("data"), pool.full("going")) | STORAGE)
    made = await pool.add_policy(removal="Webhook", webhook=webhook)

    async def has_event(reason):
        return (await events(pool, "Node", pool.full("going"))).get(reason)

    await eventually(lambda: has_event("ScaleDownWaiting"), timeout=30)
    await asyncio.sleep(1)
    assert (pool.phase("going"), pool.evicted, (tmp_path / "calls").exists()) == ("removing", ["web"], False)
    await pool.objects.delete(volume)
    await pool.until_phase("going", "released")
    name = pool.full("going")
    assert (tmp_path / "calls").read_text().splitlines() == [f"{name} test://{name}"] * 2

    async def given_back():
        total = (await pool.api.get(path_of(made)))["status"]["givenBack"]
        return total["nodes"] and total

    assert await eventually(given_back) == {"nodes": 1, "cpu": 4, "memoryBytes": 64 * 2**30, "gpus": 0}
    told = await events(pool, "Node", name)
    assert {"ScaleDownCordoned", "ScaleDownEvicting", "ScaleDownRemoving"} <= told.keys()
    assert told["ScaleDownCordoned"]["involvedObject"]["uid"] == pool.nodes["going"]["metadata"]["uid"]
    blocked = await events(pool, "Node", pool.full("kept"))
    assert f"DoNotEvict: pod {pool.namespace}/hermit" in blocked["ScaleDownBlocked"]["message"]
    assert name in (await events(pool, "Pod", "web"))["ScaleDownEvicted"]["message"]
    assert not any(secret in running.log_file.read_text() for secret in ("sesame", "hush"))


async def test_a_rehearsal_finds_each_fault_of_a_webhook_and_ends_no_machine(pool, webhook, client, tmp_path):
    made = await pool.add_policy(removal="Webhook", webhook=webhook)

    async def rehearse(allowed="127.0.0.1", url=webhook["url"], **secret):
        edited = {"url": url, "secretRef": webhook["secretRef"] | {"key": "key"} | secret}
        await pool.api.patch(path_of(made), {"spec": {"webhook": edited}})
        hosts = AllowedHosts((HostPattern.parse(allowed),))
        return (await Webhooks(client, hosts, time.time).rehearse(pool.namespace)).reason

    assert await rehearse() == ""
    assert await rehearse(allowed="*.brokers.svc") == "HostNotAllowed"
    assert await rehearse(key="bad") == "WebhookFailed"
    assert await rehearse(key="absent") == await rehearse(name="absent") == "SecretUnreadable"
    assert await rehearse(url="http://127.0.0.1:99999/") == "InvalidSpec"
    assert not (tmp_path / "calls").exists()


async def test_one_uncollected_node_reopens_for_a_pending_pod_and_a_dead_node_goes(pool, running):
    await pool.add_nodes("a", "b", "dead")
    await pool.objects.create(attachment(pool.full("data"), pool.full("dead")) | STORAGE)
    silent = {"status": {"conditions": [{"type": "Ready", "status": "Unknown"}]}}
    await pool.api.patch(f"/api/v1/nodes/{pool.full('dead')}/status", silent)
    await pool.add_policy(removal="HandOff", collectTimeout="2s")
    await eventually(lambda: {pool.phase(name) for name in pool.nodes} == {"released"}, timeout=30)

    await pool.objects.create(pool.pod("train", cpu="3"))

    async def its_node():
        return (await pool.pods())["train"]

    reopened = await eventually(its_node, timeout=30)
    assert pool.cordoned == sorted({"a", "b", "dead"} - {reopened})
    assert "jobtide.dev/drained" not in pool.nodes[reopened]["metadata"]["labels"]


async def test_plan_agrees_with_the_eviction_api_about_pods_that_arent_ready(pool, client):
    cases = {  # the pod's phase, its budget's policy, and whether it has a healthy sibling
        "always": ("Running", "AlwaysAllow", False),
        "healthy": ("Running", None, True),
        "pending": ("Pending", None, False),
        "sick": ("Running", None, False),
    }
    await pool.add_nodes("kept", *cases)

    async def add_pod(name, on, app, phase, ready):
        marks = {"labels": {"app": app}, "annotations": {SAFE_TO_EVICT: "true"}}
        made = await pool.objects.create(pool.pod(name, on, "100m", **marks))
        status = {"phase": phase, "conditions": [{"type": "Ready", "status": str(ready)}]}
        await pool.api.patch(f"{path_of(made)}/status", {"status": status})

    async def may_go(name, phase, policy, has_sibling):
        await add_pod(name, name, name, phase, False)
        if has_sibling:
            await add_pod("sibling", "kept", name, "Running", True)
        spec = {
            "minAvailable": 1,
            "selector": {"matchLabels": {"app": name}},
            "unhealthyPodEvictionPolicy": policy,
        }
        budget = await pool.objects.create(named("PodDisruptionBudget", name, pool.namespace, spec=spec))

        async def is_counted():
            status = (await pool.api.get(path_of(budget)))["status"]
            return (status["desiredHealthy"], status["currentHealthy"]) == (1, has_sibling)

        await eventually(is_counted)
        eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name}}
        path = f"/api/v1/namespaces/{pool.namespace}/pods/{name}/eviction"
        try:
            return bool(await pool.api.post(path, eviction | {"deleteOptions": {"dryRun": ["All"]}}))
        except ApiError:
            return False

    allowed = await asyncio.gather(*(may_go(name, *case) for name, case in cases.items()))
    await pool.add_policy()
    found = await reasons(pool, client)
    assert [found[name] == "Underused" for name in cases] == allowed == [True, True, True, False]


async def test_cluster_api_objects_alike_to_plan_and_to_a_removal(pool, fleet, client):
    await fleet.create("n0", "sick")
    await pool.add_policy(removal="ClusterAPI")
    machines, sick = Machines(client), f"/apis/{API_VERSION}/namespaces/{pool.namespace}/machines/sick"

    async def objections():
        outcome = await machines.remove(pool.full("n0"), dry_run=True)
        return (await reasons(pool, client))["n0"], outcome.reason, outcome.result

    assert await objections() == ("Empty", "", "done")
    await pool.api.patch(sick, {"metadata": {"finalizers": ["example.com/slow"]}})
    await pool.api.delete(sick)
    assert await objections() == ("SiblingDeleting", "SiblingDeleting", "unknown")
    await pool.api.patch(sick, {"metadata": {"finalizers": None}})
    managed = {"metadata": {"annotations": {f"{GROUP}/replicas-managed-by": "external-autoscaler"}}}
    await pool.api.patch(path_of(fleet.deployment), managed)
    assert await objections() == ("ManagedElsewhere", "ManagedElsewhere", "refused")
    owner = await fleet.add("MachinePool", "spot", None, spec={"replicas": 2})
    reference = {
        "apiVersion": API_VERSION,
        "kind": "MachinePool",
        "name": "spot",
        "uid": owner["metadata"]["uid"],
    }
    await pool.api.patch(sick.replace("/sick", "/n0"), {"metadata": {"ownerReferences": [reference]}})
    assert await objections() == ("MachinePool", "MachinePool", "refused")
    assert await fleet.state() == (2, [])


async def test_a_kind_is_read_in_an_older_version_where_that_is_all_there_is(pool, client):
    await pool.install(bare_crd("older.example.com", "v1beta1", "ProvisioningRequest"))
    (bookings,) = (kind.resource for kind in CLUSTER_KINDS if kind.table == "bookings")
    assert (await served(client, replace(bookings, group="older.example.com"))).version == "v1beta1"
