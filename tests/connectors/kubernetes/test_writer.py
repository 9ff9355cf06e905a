import asyncio
import itertools
import time
from contextlib import suppress

import pytest

from jobtide.connectors.kubernetes import limits
from jobtide.connectors.kubernetes.decode import decode_job
from jobtide.connectors.kubernetes.errors import ApiError
from jobtide.connectors.kubernetes.manifests import Catalog
from jobtide.connectors.kubernetes.resources import JOBS, PODS, SCALED_JOBS
from jobtide.connectors.kubernetes.writer import ClusterWriter
from jobtide.pipeline.commands import CreateJob, DeleteJob, ExplainJob, Guard, WriteStatus
from tests.connectors.kubernetes.samples import blueprint_of, job, job_spec, scaled_job
from tests.connectors.kubernetes.webhook import closed_gate
from tests.servers.namespaces import fresh_namespace
from tests.servers.proxy import Proxy
from tests.servers.waiting import eventually

DONE = ("done", "")
SUSPENDED = job_spec() | {"suspend": True}  # It makes no pod, which keeps the cluster quiet.
FLOW_CONTROL = "/apis/flowcontrol.apiserver.k8s.io/v1"


class Desk:
    """Plays the engine towards a writer."""

    def __init__(self, api, client, namespace):
        self._api, self._namespace = api, namespace
        self._ids = itertools.count()
        self.submitted, self.ended = [], []
        self.catalog = Catalog(lambda uid, blueprint: None)
        self.writer = ClusterWriter(client, self.catalog, self.ended.append, time.time)

    async def apply(self, name="resize", namespace=None, template=SUSPENDED):
        path = SCALED_JOBS.path(namespace or self._namespace)
        blueprint = blueprint_of(await self._api.post(path, scaled_job(name, jobTargetRef=template)))
        self.catalog.put(blueprint.record.uid, blueprint)
        return blueprint.record

    def submit(self, kind, record, *args, **kwargs):
        command = kind(next(self._ids), record.uid, record.namespace, *args, **kwargs)
        self.writer.submit(command)
        assert command.id not in [event.command for event in self.ended]
        self.submitted.append(command.id)
        return command.id

    async def outcome(self, command):
        (event,) = await eventually(
            lambda: [each for each in self.ended if each.command == command], interval=0.005
        )
        self.message = event.message
        return event.result, event.reason

    async def do(self, *args, **kwargs):
        return await self.outcome(self.submit(*args, **kwargs))


@pytest.fixture
async def desk_for(api, namespace, connect):  # `connect`, so that the clients outlast the writers.
    desks = []

    def desk_for(client):
        desks.append(Desk(api, client, namespace))
        return desks[-1]

    yield desk_for
    for desk in desks:
        await desk.writer.drain(0)
        assert sorted(event.command for event in desk.ended) == desk.submitted, "one outcome for each command"


@pytest.fixture
def desk(desk_for, client):
    return desk_for(client)


@pytest.fixture
def job_names(api, namespace):
    async def job_names():
        return [item["metadata"]["name"] for item in (await api.get(JOBS.path(namespace)))["items"]]

    return job_names


@pytest.fixture
def set_quota(api, namespace):
    async def set_quota(resource, limit):
        path, hard = f"/api/v1/namespaces/{namespace}/resourcequotas", {resource: str(limit)}
        await api.post(path, {"metadata": {"name": "cap"}, "spec": {"hard": hard}})

        async def is_counted():
            return (await api.get(f"{path}/cap"))["status"].get("used")

        await eventually(is_counted)

    return set_quota


def guard(manifest, **overrides):
    metadata = manifest["metadata"]
    return Guard(
        **{"name": metadata["name"], "uid": metadata["uid"], "version": metadata["resourceVersion"]}
        | overrides
    )


async def test_a_job_is_created_once_however_often_it_is_asked_for(desk, api, namespace, job_names):
    record = await desk.apply("long." * 40 + "name")
    for retry in (False, False, True):
        assert await desk.do(CreateJob, record, "a", retry=retry) == DONE
    assert await job_names() == ["a"]
    made = decode_job(await api.get(JOBS.path(namespace, "a")))
    assert (made.scaled_job, made.template) == (record.uid, record.rules.template)


async def test_a_name_that_another_has_is_taken(desk, api, namespace):
    record, rival = await desk.apply(), await desk.apply("rival")
    await api.post(JOBS.path(namespace), job("stray", suspend=True))
    assert await desk.do(CreateJob, rival, "rivals") == DONE
    for name in ("stray", "rivals"):
        assert await desk.do(CreateJob, record, name) == ("refused", "NameTaken")


@pytest.mark.parametrize(
    ("container", "words"), [({"image": ""}, "image: Required"), ({"env": "A"}, "unmarshal")]
)
async def test_a_refused_template_comes_with_the_servers_words(desk, container, words):
    record = await desk.apply(template=job_spec(**container))
    assert await desk.do(CreateJob, record, "a") == ("refused", "InvalidTemplate")
    assert words in desk.message


async def test_a_misplaced_field_is_logged_once_and_stops_nothing(desk, caplog):
    record = await desk.apply(template=SUSPENDED | {"restartPolicy": "Never"})
    assert [await desk.do(CreateJob, record, name) for name in "ab"] == [DONE, DONE]
    assert caplog.text.count('unknown field "spec.restartPolicy"') == 1


async def test_parallel_creates_fill_a_quota_and_a_retry_finds_its_job(desk, set_quota, job_names):
    record = await desk.apply()
    await set_quota("count/jobs.batch", 3)
    commands = {f"j{number}": desk.submit(CreateJob, record, f"j{number}") for number in range(12)}
    outcomes = {name: await desk.outcome(command) for name, command in commands.items()}
    assert set(outcomes.values()) <= {DONE, ("refused", "QuotaExceeded"), ("unknown", "Conflict")}
    for name in commands:
        outcomes[name] = await desk.do(CreateJob, record, name, retry=True)
    made = await job_names()
    assert len(made) == 3
    assert outcomes == {name: DONE if name in made else ("refused", "QuotaExceeded") for name in commands}


async def test_the_least_rights_do_and_a_retry_that_cannot_look_is_unknown(desk_for, account):
    desk = desk_for(account.client)
    record = await desk.apply()
    assert await desk.do(CreateJob, record, "a") == ("refused", "Forbidden")
    assert await desk.do(CreateJob, record, "a", retry=True) == ("unknown", "Forbidden")
    await account.grant("batch", "jobs", "get")
    assert await desk.do(CreateJob, record, "a", retry=True) == ("refused", "Forbidden")
    await account.grant("batch", "jobs", "create")
    assert await desk.do(CreateJob, record, "a", retry=True) == DONE


class ReplyLosingProxy(Proxy):
    loses_replies = False

    async def _pump(self, reader, writer):
        towards_client = writer.get_extra_info("sockname")[1] == self.port
        with suppress(OSError):
            while (data := await reader.read(65536)) and not (towards_client and self.loses_replies):
                writer.write(data)
        writer.close()


async def test_a_lost_reply_is_unknown_and_its_retry_is_done(cluster, connect, desk_for, job_names):
    async with ReplyLosingProxy(cluster.port) as proxy:
        desk = desk_for(await connect(server=proxy.reroute(cluster.url)))
        record = await desk.apply()
        assert await desk.do(CreateJob, record, "a") == DONE
        proxy.loses_replies = True
        assert await desk.do(CreateJob, record, "b") == ("unknown", "Unreachable")
        assert await job_names() == ["a", "b"]
        proxy.loses_replies = False
        desk.catalog.put(record.uid, None)
        assert await desk.do(CreateJob, record, "b", retry=True) == DONE
        assert await desk.do(CreateJob, record, "c", retry=True) == ("refused", "Gone")


async def test_a_slow_namespace_holds_up_nothing_else(desk, api, namespace):
    slow, paused, deleted = [await desk.apply(name) for name in ("slow", "paused", "deleted")]
    async with closed_gate(api, namespace) as gate, fresh_namespace(api) as elsewhere:
        creates = [desk.submit(CreateJob, slow, f"j{number}") for number in range(18)]
        overtaken = [desk.submit(CreateJob, record, record.name) for record in (paused, deleted)]
        await eventually(lambda: len(gate.held) >= 16)
        assert await desk.do(CreateJob, await desk.apply(namespace=elsewhere), "a") == DONE
        assert await desk.do(WriteStatus, slow, "slow", {"pending": 18}) == DONE
        assert len(gate.held) == 16

        pause = {"metadata": {"annotations": {"jobtide.dev/paused": "true"}}}
        desk.catalog.put(
            paused.uid, blueprint_of(await api.patch(SCALED_JOBS.path(namespace, "paused"), pause))
        )
        desk.catalog.put(deleted.uid, None)
        gate.open()
        await desk.writer.drain(30)
        assert {await desk.outcome(each) for each in creates} == {DONE}
        assert [await desk.outcome(each) for each in overtaken] == [
            ("refused", "Paused"),
            ("refused", "Gone"),
        ]
        assert len(gate.held) == 18


async def test_a_429_is_unknown_once_its_wait_is_over(desk_for, account, api, namespace):
    desk = desk_for(account.client)
    record = await desk.apply()
    await account.grant("batch", "jobs", "create")
    # With no seats the level still admits one request at a time, and the gate keeps that one inside.
    limited = {"nominalConcurrencyShares": 0, "borrowingLimitPercent": 0, "limitResponse": {"type": "Reject"}}
    everything = {key: ["*"] for key in ("verbs", "apiGroups", "resources", "namespaces")}
    subject = {"kind": "ServiceAccount", "serviceAccount": {"name": account.name, "namespace": namespace}}
    specs = {
        "prioritylevelconfigurations": {"type": "Limited", "limited": limited},
        "flowschemas": {
            "priorityLevelConfiguration": {"name": namespace},
            "rules": [{"subjects": [subject], "resourceRules": [everything]}],
        },
    }
    for plural, spec in specs.items():
        await api.post(f"{FLOW_CONTROL}/{plural}", {"metadata": {"name": namespace}, "spec": spec})

    async def is_in_force():
        return (await api.get(f"{FLOW_CONTROL}/flowschemas/{namespace}"))["status"].get("conditions")

    try:
        await eventually(is_in_force)
        async with closed_gate(api, namespace) as gate:
            desk.submit(CreateJob, record, "a")
            await eventually(lambda: gate.held or desk.ended)
            asked_at = time.monotonic()
            assert await desk.do(CreateJob, record, "b") == ("unknown", "Throttled")
            assert time.monotonic() - asked_at >= 1  # the least Retry-After there is
    finally:
        for plural in specs:
            await api.delete(f"{FLOW_CONTROL}/{plural}/{namespace}")


async def test_drain_gives_up_on_what_is_stuck_or_has_not_begun(desk_for, proxied_client, proxy):
    desk = desk_for(proxied_client)
    record = await desk.apply()
    proxy.freeze()
    for number in range(20):
        desk.submit(CreateJob, record, f"j{number}")
    await desk.writer.drain(0.05)
    assert [(event.result, event.reason) for event in desk.ended] == [("unknown", "Cancelled")] * 20


async def test_a_full_queue_turns_requests_away(monkeypatch):
    monkeypatch.setattr(limits, "WAITING_MAX", 1)
    limit = limits.RequestLimits()
    a, b = (limits.Flow(("GET", "events"), name) for name in "ab")
    async with asyncio.timeout(15), limit.turn(a), limit.turn(b):
        waiting = asyncio.create_task(limit.turn(a).__aenter__())
        await asyncio.sleep(0)
        with pytest.raises(ApiError, match="already wait in a"):
            async with limit.turn(a):
                pytest.fail("it got a turn")
        waiting.cancel()


async def test_a_job_is_deleted_only_while_its_pod_is_unchanged(desk, api, namespace, job_names):
    record = await desk.apply(template=job_spec())
    await desk.do(CreateJob, record, "a")
    target = guard(await api.get(JOBS.path(namespace, "a")), version="")

    async def settled_pods():  # The scheduler writes once, to say that there is no node.
        pods = (await api.get(PODS.path(namespace)))["items"]
        return [pod for pod in pods if pod["status"].get("conditions")]

    (seen,) = await eventually(settled_pods)
    path = PODS.path(namespace, seen["metadata"]["name"])
    await api.patch(path, {"metadata": {"labels": {"changed": "yes"}}})
    for stale in (guard(seen), guard(seen, name="absent"), guard(await api.get(path), uid="other")):
        assert await desk.do(DeleteJob, record, target, (stale,)) == ("refused", "Changed")
    assert await job_names() == ["a"]
    assert "deletionTimestamp" not in (await api.get(path))["metadata"]

    async def deleted():
        return await desk.do(DeleteJob, record, target, (guard(await api.get(path)),)) == DONE

    await eventually(deleted)
    assert await job_names() == []


async def test_a_delete_spares_a_changed_job_and_a_namesake(desk, api, namespace, job_names):
    record = await desk.apply()
    await desk.do(CreateJob, record, "a")
    seen = await api.get(JOBS.path(namespace, "a"))
    await api.patch(JOBS.path(namespace, "a"), {"metadata": {"labels": {"changed": "yes"}}})
    assert await desk.do(DeleteJob, record, guard(seen)) == ("refused", "Changed")
    assert await desk.do(DeleteJob, record, guard(seen, uid="earlier", version="")) == DONE
    assert await job_names() == ["a"]
    for _ in range(2):
        assert await desk.do(DeleteJob, record, guard(seen, version="")) == DONE
        assert await job_names() == []


async def test_a_foreground_delete_waits_for_what_the_job_owns(desk, api, namespace):
    record = await desk.apply()
    await desk.do(CreateJob, record, "a")
    path = JOBS.path(namespace, "a")
    target = guard(await api.get(path), version="")
    changes = api.watch(JOBS.path(namespace))
    await anext(changes)
    assert await desk.do(DeleteJob, record, target, foreground=True) == DONE
    async for _, manifest in changes:
        if "deletionTimestamp" in manifest["metadata"]:
            break
    await changes.aclose()
    assert manifest["metadata"]["finalizers"] == ["foregroundDeletion"]


@pytest.mark.parametrize(
    ("resource", "reason", "words"),
    [("pods", "QuotaExceeded", "exceeded quota: cap"), ("cpu", "PodRefused", "must specify cpu")],
)
async def test_a_job_without_a_pod_is_explained(desk, set_quota, api, namespace, resource, reason, words):
    record = await desk.apply(template=job_spec())
    await set_quota(resource, 0)
    await desk.do(CreateJob, record, "a")
    uid = (await api.get(JOBS.path(namespace, "a")))["metadata"]["uid"]

    async def explained():
        return await desk.do(ExplainJob, record, uid) == ("done", reason)

    await eventually(explained)
    assert words in desk.message
    assert (await desk.do(ExplainJob, record, "another-uid"), desk.message) == (DONE, "")


async def test_status_is_merged(desk, api, namespace):
    record = await desk.apply()
    ready = {"type": "Ready", "status": "True"}
    first = {
        "waiting": 3,
        "counting": "Exact",
        "ledger": {"sequence": 1, "bootSeconds": 2.5},
        "running": None,
    }
    second = {"waiting": None, "counting": None, "ledger": {"bootSeconds": None}, "conditions": [ready]}
    path = SCALED_JOBS.path(namespace, "resize")
    assert await desk.do(WriteStatus, record, "resize", first) == DONE
    assert (await api.get(path))["status"] == {key: first[key] for key in ("waiting", "counting", "ledger")}
    assert await desk.do(WriteStatus, record, "resize", second) == DONE
    assert (await api.get(path))["status"] == {"ledger": {"sequence": 1}, "conditions": [ready]}
    assert await desk.do(WriteStatus, record, "resize", {"waiting": "many"}) == ("refused", "Rejected")


async def test_a_status_takes_one_request_from_the_first(desk, api, client, namespace, monkeypatch):
    record, other, requests = await desk.apply(), await desk.apply("other"), []
    send = client._request
    monkeypatch.setattr(client, "_request", lambda *args: requests.append(args[0]) or send(*args))
    for waiting in (1, 2):
        assert await desk.do(WriteStatus, record, "resize", {"waiting": waiting}) == DONE
    assert requests == ["PATCH", "PATCH"]

    # One that came after the ScaledJob was read is still merged into.
    path = SCALED_JOBS.path(namespace, "other")
    await api.patch(f"{path}/status", {"status": {"pending": 4}})
    assert await desk.do(WriteStatus, other, "other", {"waiting": 1}) == DONE
    assert (await api.get(path))["status"] == {"pending": 4, "waiting": 1}


async def test_status_never_lands_on_a_namesake(desk, api, namespace):
    old = await desk.apply()
    await api.delete(SCALED_JOBS.path(namespace, "resize"))
    assert await desk.do(WriteStatus, old, "resize", {"waiting": 1}) == DONE
    new = await desk.apply()
    assert await desk.do(WriteStatus, old, "resize", {"waiting": 1}) == DONE
    assert await desk.do(WriteStatus, new, "resize", {"pending": 2}) == DONE
    assert await desk.do(WriteStatus, old, "resize", {"waiting": 1}) == DONE
    assert (await api.get(SCALED_JOBS.path(namespace, "resize")))["status"] == {"pending": 2}
