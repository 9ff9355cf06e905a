"""Nodes are given back by `jobtide run`, on the real API server, scheduler and controllers."""

import asyncio
import os
import subprocess
import sys
import time

import orjson
import pytest

from jobtide.tools.simulator.objects import named, policy
from tests.e2e.pool import bare_crd
from tests.servers.api import ApiError
from tests.servers.objects import path_of
from tests.servers.waiting import eventually
from tests.strategies.nodes.rig import DO_NOT_DISRUPT, SAFE_TO_EVICT, SCALE_DOWN_DISABLED, booking


def story(jobtide, pool):
    entries = [each for each in jobtide.log if each.get("type", "").startswith("node.")]
    return [(each["type"], each["node"].removeprefix(pool.full("")), each["reason"]) for each in entries]


async def ready_condition(api, made):
    conditions = (await api.get(path_of(made))).get("status", {}).get("conditions", [{}])
    return conditions[0]


async def add_mixed_nodes(pool):
    await pool.add_nodes("empty", "movable", "job", "budget")
    await pool.add_nodes("big")
    await pool.objects.create(pool.pod("ballast", "big", "2100m"))
    await asyncio.gather(pool.add_replica("web", "movable", "500m"), pool.add_replica("db", "budget", "500m"))
    spec = {"minAvailable": 1, "selector": {"matchLabels": {"app": "db"}}}
    await pool.objects.create(named("PodDisruptionBudget", "db", pool.namespace, spec=spec))
    on_its_node = {"nodeSelector": {"kubernetes.io/hostname": pool.full("job")}, "restartPolicy": "Never"}
    template = {"spec": pool.pod("work", cpu="500m")["spec"] | on_its_node}
    await pool.objects.create(named("Job", "work", pool.namespace, spec={"template": template}))

    async def job_is_bound():
        return "job" in (await pool.pods()).values()

    await eventually(job_is_bound)


async def test_idle_nodes_go_and_those_with_a_job_or_a_budget_stay(pool, running, cluster):
    await add_mixed_nodes(pool)
    assert not any("Watching nodes" in each["message"] for each in running.log)
    made = await pool.add_policy()

    await eventually(lambda: sorted(pool.nodes) == ["big", "budget", "job"], timeout=30)
    await asyncio.sleep(1.5)
    assert (sorted(pool.nodes), pool.cordoned, pool.evicted) == (["big", "budget", "job"], [], ["web"])
    assert all((await pool.pods()).values())
    assert [step for step in story(running, pool) if step[1] == "movable"] == [
        ("node.cordon", "movable", "Underused"),
        ("node.drain", "movable", "Underused"),
        ("node.remove", "movable", "DeleteNode"),
    ]
    assert (await ready_condition(pool.api, made))["reason"] == "Ready"

    live = await asyncio.to_thread(
        subprocess.run,
        [sys.executable, "-m", "jobtide", "plan", "-o", "json"],
        env={**os.environ, "KUBECONFIG": str(cluster.kubeconfig)},
        capture_output=True,
        check=True,
    )
    messages = {each["name"]: each["message"] for each in orjson.loads(live.stdout)["nodes"]}
    assert f"PodDisruptionBudget {pool.namespace}/db" in messages[pool.full("budget")]
    assert f"{pool.namespace}/work-" in messages[pool.full("job")]


async def test_a_jobs_node_waits_behind_a_cordon_and_is_handed_off_when_it_ends(pool, running):
    await pool.add_nodes("job")
    template = {"spec": pool.pod("work")["spec"] | {"restartPolicy": "Never"}}
    await pool.objects.create(named("Job", "work", pool.namespace, spec={"template": template}))

    async def bound_pod():
        return next((name for name, on in (await pool.pods()).items() if on), None)

    name = await eventually(bound_pod)
    await pool.add_nodes("spare")
    await pool.add_policy(removal="HandOff", only="job")
    await pool.until_phase("job", "waiting")
    await asyncio.sleep(2.5)
    assert (pool.phase("job"), pool.evicted) == ("waiting", [])

    await pool.api.patch(
        f"/api/v1/namespaces/{pool.namespace}/pods/{name}/status", {"status": {"phase": "Succeeded"}}
    )
    await pool.until_phase("job", "released")
    assert pool.nodes["job"]["metadata"]["labels"]["jobtide.dev/drained"] == "true"
    assert (pool.cordoned, pool.evicted) == (["job"], [])


async def test_a_booking_keeps_one_of_three_nodes_until_it_ends(pool, running):
    await pool.add_nodes("a", "b", "c")
    made = await pool.add_policy(minNodes=3, unneededTime="1s")

    async def is_ready():
        return (await ready_condition(pool.api, made)).get("reason") == "Ready"

    await eventually(is_ready)  # with no CRD for bookings
    await pool.install(bare_crd("autoscaling.x-k8s.io", "v1", "ProvisioningRequest"))
    template, request = booking(2, {"limits": {"cpu": "2"}}, at=time.time(), namespace=pool.namespace)
    template["template"]["spec"] |= pool.placement
    await pool.objects.create(template)
    request = await pool.objects.create(request)

    (held,) = await eventually(lambda: [name for name in pool.nodes if pool.phase(name) == "booked"])
    await pool.api.patch(path_of(made), {"spec": {"minNodes": 0}})
    await eventually(lambda: list(pool.nodes) == [held], timeout=8)
    await asyncio.sleep(2.5)
    annotations = pool.nodes[held]["metadata"]["annotations"]
    assert (annotations[SCALE_DOWN_DISABLED], annotations[DO_NOT_DISRUPT]) == ("true", "true")
    assert held not in pool.ever_cordoned

    expired = [*request["status"]["conditions"], {"type": "BookingExpired", "status": "True"}]
    await pool.api.patch(path_of(request), {"status": {"conditions": expired}})
    await eventually(lambda: not pool.nodes)


async def test_sixty_empty_nodes_become_forty_four_two_at_a_time(pool, running):
    await pool.add_nodes(*map(str, range(60)))
    await pool.add_policy(maxParallelism=2, minNodes=44, unneededTime="2s")
    started = time.monotonic()

    await eventually(lambda: len(pool.nodes) <= 44, timeout=30)
    print(f"44 nodes after {time.monotonic() - started:.1f} s")
    await asyncio.sleep(3)
    assert (len(pool.nodes), pool.most_cordoned, pool.cordoned) == (44, 2, [])


async def test_a_protected_pod_that_lands_while_the_node_settles_reopens_it(pool, running):
    await pool.add_nodes("a")
    before = pool.nodes["a"]
    await pool.add_policy(settleTime="3s")
    await pool.until_phase("a", "settling")

    await pool.objects.create(pool.pod("late", "a", annotations={SAFE_TO_EVICT: "false"}))
    await pool.until_phase("a", None)
    after = pool.nodes["a"]
    assert (after["spec"], after["metadata"]["labels"]) == (before["spec"], before["metadata"]["labels"])
    assert not after["metadata"].get("annotations")
    assert (story(running, pool)[-1], pool.evicted) == (("node.reopen", "a", "DoNotEvict"), [])


async def test_a_policy_that_is_deleted_while_jobtide_is_dead_leaves_no_cordon_of_ours(pool, running):
    await pool.add_nodes("ours")
    await pool.add_nodes("theirs", unschedulable=True)
    made = await pool.add_policy(settleTime="1h")
    await eventually(lambda: [pool.phase("ours"), pool.phase("theirs")] == ["settling"] * 2)

    await running.kill()
    await pool.objects.delete(made)
    await running.crash_and_restart()
    await eventually(lambda: [pool.phase("ours"), pool.phase("theirs")] == [None] * 2)
    assert pool.cordoned == ["theirs"]


async def test_a_dry_run_announces_each_drain_once_and_writes_nothing(pool, jobtide):
    await add_mixed_nodes(pool)
    made = await pool.add_policy()
    before = dict(pool.nodes)

    await jobtide.start("--dry-run", "--namespace", pool.namespace)
    await eventually(lambda: len(jobtide.decisions("node.remove")) == 2, timeout=30)
    await asyncio.sleep(1.5)
    assert sorted(step[:2] for step in story(jobtide, pool)) == [
        ("node.cordon", "empty"),
        ("node.cordon", "movable"),
        ("node.drain", "movable"),
        ("node.remove", "empty"),
        ("node.remove", "movable"),
    ]
    assert (pool.nodes, pool.evicted, await pool.api.get(path_of(made))) == (before, [], made)


@pytest.mark.parametrize(
    "entry", [{"order": -1}, {"order": 1.5}, {"order": "1"}, {"name": "PodFitsAnywhere"}]
)
async def test_the_api_server_refuses_a_bad_predicate(pool, entry):
    with pytest.raises(ApiError, match=r"spec\.predicates\[0\]"):
        await pool.objects.create(policy(predicates=[{"name": "PodFitsResources"} | entry]))
