"""`jobtide status`, `jobtide explain` and the metrics, beside one `jobtide run` on the real servers."""

import asyncio
import os
import sys

import orjson
import pytest
import yaml
from prometheus_client.parser import text_string_to_metric_families

from jobtide.cli import main
from tests.connectors.kubernetes.conftest import Account
from tests.e2e.scaled_jobs import rabbit_trigger
from tests.monitoring.names import missing_from
from tests.servers.waiting import eventually

SUSPENDED = {"suspend": True, "template": {"spec": {"containers": [{"name": "main", "image": "app"}]}}}
STEERING = "gone\x1b[2J\x9b31m"


@pytest.fixture
def ask(cluster, monkeypatch, capsys):
    """In this process, which spares each call the imports."""

    async def run(*arguments, kubeconfig=cluster.kubeconfig):
        monkeypatch.setitem(os.environ, "KUBECONFIG", str(kubeconfig))
        monkeypatch.setattr(sys, "argv", ["jobtide", *arguments])

        def call():
            with pytest.raises(SystemExit) as ended:
                main()
            return ended.value.code or 0

        code = await asyncio.to_thread(call)
        output, errors = capsys.readouterr()
        assert (output + errors).replace("\n", "").isprintable()
        return code, output, errors

    return run


@pytest.fixture
async def tenant(cluster, api, namespace, tmp_path):
    """The kubeconfig of a user who may read the ScaledJobs of one namespace, and nothing else."""
    accounts = f"/api/v1/namespaces/{namespace}/serviceaccounts"
    await api.post(accounts, {"metadata": {"name": Account.name}})
    await Account(api, namespace, None).grant("jobtide.dev", "scaledjobs", "list", "get")
    issued = await api.post(f"{accounts}/{Account.name}/token", {"spec": {}})
    config = yaml.safe_load(cluster.kubeconfig.read_text())
    config["users"][0]["user"] = {"token": issued["status"]["token"]}
    config["contexts"][0]["context"]["namespace"] = namespace
    (tmp_path / "tenant").write_text(yaml.safe_dump(config))
    return tmp_path / "tenant"


def said(output):
    return [" ".join(line.split()) for line in output.splitlines()]


async def test_an_operator_finds_out_why(
    pool, jobtide, scaled_jobs, namespace, rabbitmq, queues, ask, tenant
):
    queue = await queues.declare()
    await queues.publish(queue, 5)
    trigger = rabbit_trigger(rabbitmq.url, queue, value=2)
    missing = rabbit_trigger(rabbitmq.url, queue, queueName=STEERING, exchange="")
    twin, full = pool.full("idle"), f"{namespace}/full"
    await scaled_jobs.apply("full", SUSPENDED, trigger, maxReplicaCount=2)
    await scaled_jobs.apply("broken", SUSPENDED, missing)
    await scaled_jobs.apply("refused", SUSPENDED | {"backoffLimit": -1}, trigger)
    await scaled_jobs.apply(twin, SUSPENDED, missing)
    await pool.add_nodes("idle", "kept")
    await pool.objects.create(pool.pod("bare", "kept"))
    await pool.add_policy(unneededTime="1h")

    assert "Now NoStatus: no controller has written its status" in said((await ask("explain", full))[1])[1]
    assert "no controller is acting on its policy" in (await ask("explain", f"node/{twin}"))[1]

    streams = [f"--{flag}={rabbitmq.url}?exchange={namespace}-{flag}" for flag in ("events", "decisions")]
    others = ("--leader-elect", f"--lease-name={namespace}", "--keda=shadow", f"--record={tenant}.jsonl")
    await jobtide.start("--namespace", namespace, *streams, *others)
    await scaled_jobs.until_status("full", activity="AtMaximum", podless=2)
    await scaled_jobs.until_reason("broken", "QueueNotFound")
    await scaled_jobs.until_reason("refused", "InvalidTemplate")

    code, output, errors = await ask("explain", "full", "-n", namespace)
    assert (code, errors) == (0, "")
    assert {
        "Now AtMaximum: 2 unfinished (2 without a pod), and maxReplicaCount is 2",
        f"Readings rabbitmq {queue.name}: 5 waiting",
        "Jobs 2 unfinished: 2 without a pod; 2 without work yet",
        "(5 waiting - 0 that earlier Jobs had room for) / 2 a Job, rounded up = 3 needed",
        "maxReplicaCount 2 - 0 unfinished = room for 2",
        "so create 2",
    } <= set(said(output))
    assert f"holds the Lease default/{namespace}" in output
    output = (await ask("explain", f"{namespace}/broken", "-o", "json"))[1]
    answer = orjson.loads(output)
    assert (answer["reason"], answer["triggers"][0]["queue"]) == ("DepthUnknown", STEERING)

    async def node_has_its_timer():
        answer = orjson.loads((await ask("explain", f"node/{twin}", "-o", "json"))[1])
        assert (answer["reason"], answer["simulation"]["reason"]) == ("UnneededTime", "Empty")
        return True

    await eventually(node_has_its_timer)
    assert said((await ask("explain", pool.full("kept")))[1])[1].startswith("Now NotReplicated: pod")
    rows = [line.split() for line in (await ask("status"))[1].splitlines()]
    assert [namespace, "full", "True", "5", "2", "0", "2", "AtMaximum"] in [row[:8] for row in rows]
    assert [namespace, "True", "2", "1", "0", "0", "0", "Ready"] in rows

    for arguments, code, words in (
        (
            [twin],
            2,
            f"{twin} is ambiguous; name {' or '.join(sorted([f'node/{twin}', f'{namespace}/{twin}']))}",
        ),
        (["brokn", "-n", namespace], 1, f"in namespace {namespace}; did you mean {namespace}/broken"),
        (["elsewhere/full"], 1, f"did you mean {full}"),
        ([f"node/{twin}x"], 1, f"no node is named {twin}x; did you mean node/{twin}"),
        ([full, "-n", "elsewhere"], 2, "isn't in namespace elsewhere"),
        (["a/b/c"], 2, "must be a namespace's name"),
    ):
        found, output, errors = await ask("explain", *arguments)
        assert (found, output, errors.count("\n"), words in errors) == (code, "", 1, True), errors

    code, output, errors = await ask("status", kubeconfig=tenant)
    assert (code, output.count(namespace + " ")) == (0, 4)
    assert f"this is namespace {namespace} alone" in errors
    assert "you may not read its Lease" in output
    assert "AtMaximum" in (await ask("explain", "full", kubeconfig=tenant))[1]
    for arguments in (("explain", f"node/{twin}"), ("status", "-n", "default")):
        code, _, errors = await ask(*arguments, kubeconfig=tenant)
        assert (code, "is forbidden" in errors) == (1, True)

    async def serves_every_metric():
        text = (await jobtide.get("/metrics"))[1]
        assert missing_from(list(text_string_to_metric_families(text))) == []
        return True

    trigger = rabbit_trigger(rabbitmq.url, await queues.declare())
    await scaled_jobs.apply("warm", SUSPENDED, trigger, dispatch={}, targetWait="5s")
    await scaled_jobs.until_status("warm", waiting=0)
    await eventually(serves_every_metric)

    # An edit that nobody sees is told of.
    assert await jobtide.stop() == 0
    await scaled_jobs.patch("full", spec={"maxReplicaCount": 1})
    await scaled_jobs.patch("broken", metadata={"annotations": {"jobtide.dev/paused": "true"}})
    answer = orjson.loads((await ask("status", "-n", namespace, "-o", "json"))[1])
    stale = [each["name"] for each in answer["scaledJobs"] if each["stale"]]
    states = {each["lease"]: each["state"] for each in answer["leases"]}
    assert (stale, states[f"default/{namespace}"]) == (["broken", "full"], "released")
