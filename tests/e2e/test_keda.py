"""Shadowing KEDA's own ScaledJobs, taking them over, and giving them back."""

import asyncio

import orjson
import pytest

from jobtide import replay
from tests import commands
from tests.e2e.keda import HANDED_OVER, LABEL, PAUSED, KedaScaledJobs, install_keda_crd
from tests.e2e.scaled_jobs import rabbit_trigger
from tests.servers.waiting import eventually
from tests.servers.worker import Worker

ACCURATE = {"scalingStrategy": {"strategy": "accurate"}, "pollingInterval": 600}


@pytest.fixture
async def kedas(cluster, api, namespace):
    install_keda_crd(cluster)
    async with KedaScaledJobs(api, namespace) as made:
        yield made


async def ask(cluster, *arguments):
    kubeconfig = str(cluster.kubeconfig)
    result = await asyncio.to_thread(commands.jobtide, *arguments, "-o", "json", KUBECONFIG=kubeconfig)
    return orjson.loads(result.stdout)


def jobs_decided(jobtide, name, mode):
    creates = [each for each in jobtide.decisions("jobs.create") if each.get("group") == "keda.sh"]
    return sum(len(each["jobs"]) for each in creates if (each["scaledJob"], each["mode"]) == (name, mode))


async def test_shadow_writes_nothing(jobtide, kedas, scaled_jobs, api, namespace, rabbitmq, queues, tmp_path):
    theirs, ours = await queues.declare(), await queues.declare()
    job_spec = Worker(theirs.name).job_spec()
    await kedas.apply("same", job_spec, rabbit_trigger(rabbitmq.url, theirs), **ACCURATE)
    await kedas.annotate("same", HANDED_OVER)  # which only takeover acts on
    await scaled_jobs.apply("same", job_spec, rabbit_trigger(rabbitmq.url, ours))
    before = await api.get(f"{kedas.path}/same")
    await jobtide.start("--namespace", namespace, "--keda", "shadow", "--record", tmp_path / "run.jsonl")

    await queues.publish(theirs, 5)
    await queues.publish(ours, 1)
    await eventually(lambda: jobs_decided(jobtide, "same", "shadow") == 5)
    await scaled_jobs.until_status("same", pending=1)
    assert len((await api.get(kedas.jobs_path))["items"]) == 1

    await kedas.create_jobs("same", 6)

    async def compared():
        metrics = (await jobtide.get("/metrics"))[1]
        for by, count in (("jobtide", 5), ("keda", 6)):
            labels = f'by="{by}",namespace="{namespace}",scaledjob="same"'
            assert f"jobtide_shadow_jobs_total{{{labels}}} {count}.0" in metrics
        return True

    await eventually(compared)
    assert await jobtide.stop() == 0
    (summary,) = jobtide.decisions("shadow.summary")
    assert "jobtide would have made 5 Jobs and KEDA made 6; jobtide was first for 5" in summary["message"]
    assert await api.get(f"{kedas.path}/same") == before
    events = (await api.get(f"/api/v1/namespaces/{namespace}/events"))["items"]
    owners = {each["involvedObject"].get("apiVersion") for each in events}
    assert "jobtide.dev/v1alpha1" in owners
    assert "keda.sh/v1alpha1" not in owners
    assert replay(tmp_path / "run.jsonl").differences == []


async def test_takeover_and_the_way_back(jobtide, cluster, kedas, api, namespace, rabbitmq, queues):
    cases = {"fresh": await queues.declare(), "busy": await queues.declare()}
    fresh, busy = cases.values()
    for name, queue in cases.items():
        trigger = rabbit_trigger(rabbitmq.url, queue)
        await kedas.apply(name, Worker(queue.name).job_spec(), trigger, maxReplicaCount=12, **ACCURATE)
    await kedas.create_jobs("busy", 2)
    await kedas.create_jobs("busy", 1, owned=False)
    await queues.publish(busy, 4)
    await kedas.annotate("fresh", PAUSED)
    kedas_word = {"type": "Paused", "status": "True", "reason": "ScaledJobPaused"}
    await api.patch(f"{kedas.path}/fresh/status", {"status": {"conditions": [kedas_word]}})
    await jobtide.start("--namespace", namespace, "--keda", "takeover")
    await queues.publish(fresh, 5)
    await eventually(lambda: jobs_decided(jobtide, "busy", "shadow") == 1 and jobtide.decisions("jobs.held"))
    await asyncio.sleep(2.5)  # longer than a handover
    assert (kedas.created("fresh"), kedas.created("busy")) == (0, 3)

    for name in cases:
        await kedas.annotate(name, HANDED_OVER)
    await kedas.settles_at("fresh", 5, quiet_s=0.5)
    await queues.publish(fresh, 5)
    await kedas.until_created("fresh", 10)

    async def saved():
        conditions = {each["type"]: each for each in (await kedas.status("fresh"))["conditions"]}
        assert '"sequence":10' in conditions.get("JobtideLedger", {}).get("message", "")
        return conditions

    conditions = await eventually(saved)
    assert (conditions["Paused"], conditions["Ready"]["status"]) == (kedas_word, "True")

    async def explained():
        listed = await ask(cluster, "status", "-n", namespace)
        one = await ask(cluster, "explain", f"{namespace}/fresh")
        assert {each["name"]: each["group"] for each in listed["scaledJobs"]} == dict.fromkeys(
            cases, "keda.sh"
        )
        assert (one["waiting"], one["ready"], one["decisions"][0]["type"]) == (10, True, "jobs.create")
        return True

    await eventually(explained)
    job = (await kedas.jobs("fresh"))[0]
    assert job["metadata"]["annotations"]["scaledjob.keda.sh/generation"] == "1"
    assert not HANDED_OVER.keys() & job["metadata"]["annotations"]
    assert job["metadata"]["ownerReferences"][0]["apiVersion"] == "keda.sh/v1alpha1"
    assert job["spec"]["template"]["metadata"]["labels"][LABEL] == "fresh"

    await jobtide.crash_and_restart()
    await kedas.annotate("busy", dict.fromkeys(HANDED_OVER))
    await queues.publish(fresh, 5)
    await kedas.until_created("fresh", 12)
    await queues.publish(busy, 2)
    await eventually(lambda: jobs_decided(jobtide, "busy", "shadow") == 3)
    assert (kedas.created("fresh"), kedas.created("busy"), len(kedas.unfinished["busy"])) == (12, 4, 4)
    assert not jobtide.decisions("jobs.delete")

    # KEDA's default rollout is immediate, and an edit of the template asks for it.
    await kedas.annotate("busy", HANDED_OVER)
    await eventually(lambda: any(each["scaledJob"] == "busy" for each in jobtide.decisions("jobs.held")[-1:]))
    await kedas.patch("busy", spec={"jobTargetRef": Worker(busy.name).job_spec("worker:2")})
    await eventually(lambda: sum(len(each["jobs"]) for each in jobtide.decisions("jobs.delete")) >= 4)
    assert {each["reason"] for each in jobtide.decisions("jobs.delete")} == {"Rollout"}
