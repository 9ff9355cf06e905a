import asyncio
import json
import time

import pytest

from jobtide.connectors.kubernetes import source as source_module
from jobtide.connectors.kubernetes.manifests import Catalog
from jobtide.connectors.kubernetes.resources import JOBS, PODS, SCALED_JOB_LABEL, SCALED_JOBS
from jobtide.connectors.kubernetes.source import ClusterSource
from jobtide.pipeline.events.cluster import (
    JobChanged,
    JobDeleted,
    Listed,
    PodChanged,
    PodDeleted,
    ScaledJobChanged,
    ScaledJobDeleted,
)
from tests.connectors.kubernetes.samples import job, owned_by, scaled_job, trigger
from tests.servers.namespaces import fresh_namespace
from tests.servers.waiting import eventually


class Heard:
    def __init__(self):
        self.events = []
        self.changes = []  # each with how many events came before it
        self.catalog = Catalog(lambda uid, blueprint: self.changes.append((blueprint, len(self.events))))

    def of(self, kind):
        return [event for event in self.events if isinstance(event, kind)]

    def names(self, kind):
        return [event.record.name for event in self.of(kind)]


@pytest.fixture
def listen(client, background):
    async def listen(*namespaces):
        heard = Heard()
        source = ClusterSource(client, namespaces, heard.events.append, time.time, heard.catalog)
        assert source.problem
        background(source.run())
        await eventually(lambda: source.problem is None)
        return heard

    return listen


async def test_each_kind_is_listed_once_after_all_its_namespaces(listen, api, namespace):
    async with fresh_namespace(api) as second, fresh_namespace(api) as unwatched:
        for each in (namespace, second, unwatched):
            await api.post(SCALED_JOBS.path(each), scaled_job())
        heard = await listen(namespace, second, second)
        everywhere = await listen()
    assert sorted(event.kind for event in heard.of(Listed)) == ["jobs", "pods", "scaledjobs"]
    *before, last = [event for event in heard.events if getattr(event, "kind", "") not in ("jobs", "pods")]
    assert sorted(event.record.namespace for event in before) == sorted((namespace, second))
    assert last.kind == "scaledjobs"
    assert unwatched in {event.record.namespace for event in everywhere.of(ScaledJobChanged)}


async def test_only_a_new_generation_or_a_pause_is_an_event(listen, api, namespace):
    heard = await listen(namespace)
    uid = (await api.post(SCALED_JOBS.path(namespace), scaled_job()))["metadata"]["uid"]
    path = SCALED_JOBS.path(namespace, "resize")
    first = await eventually(lambda: heard.catalog.get(uid))
    assert b"team" not in heard.catalog.job_manifest(uid).named("a")

    await api.patch(f"{path}/status", {"status": {"waiting": 3}})
    await api.post(SCALED_JOBS.path(namespace), scaled_job("marker"))
    await eventually(lambda: "marker" in heard.names(ScaledJobChanged))
    assert heard.catalog.get(uid) is first

    await api.patch(path, {"metadata": {"labels": {"team": "images"}}})
    await eventually(lambda: heard.catalog.get(uid).labels == {"team": "images"})
    assert b"team" in heard.catalog.job_manifest(uid).named("a")

    await api.patch(path, {"metadata": {"annotations": {"jobtide.dev/paused": "true"}}})
    await api.patch(path, {"spec": {"maxReplicaCount": 5}})
    await eventually(lambda: heard.catalog.get(uid).record.generation == 2)
    records = [event.record for event in heard.of(ScaledJobChanged) if event.record.uid == uid]
    assert [(each.generation, each.paused) for each in records] == [(1, False), (1, True), (2, True)]
    assert len(heard.changes) == 4


async def test_the_catalog_drops_an_invalid_or_deleting_scaled_job_before_the_event(listen, api, namespace):
    heard = await listen(namespace)
    path = SCALED_JOBS.path(namespace, "resize")
    await api.post(SCALED_JOBS.path(namespace), scaled_job(metadata={"finalizers": ["jobtide.test/hold"]}))
    await api.patch(path, {"spec": {"triggers": [trigger(type="pigeon")]}})
    await api.patch(path, {"spec": {"triggers": [trigger()]}})
    await api.delete(path)
    (deleted,) = await eventually(lambda: heard.of(ScaledJobDeleted))
    await api.patch(path, {"metadata": {"finalizers": None}})
    await api.post(SCALED_JOBS.path(namespace), scaled_job())
    await eventually(lambda: len(heard.of(ScaledJobChanged)) == 4)

    assert heard.of(ScaledJobChanged)[1].record.problem.reason == "InvalidSpec"
    assert heard.of(ScaledJobDeleted) == [deleted]
    assert heard.catalog.get(deleted.uid) is None
    changes = [(blueprint is not None, events_before) for blueprint, events_before in heard.changes]
    assert changes == [(True, 3), (False, 4), (True, 5), (False, 6), (True, 7)]


async def test_a_job_and_its_pod_are_followed_to_their_end(listen, api, namespace):
    heard = await listen(namespace)
    owner = await api.post(SCALED_JOBS.path(namespace), scaled_job())
    made = await api.post(JOBS.path(namespace), job("ours", owned_by(owner)))
    pod = (await eventually(lambda: heard.of(PodChanged)))[0].record
    assert (pod.job, pod.job_uid, pod.phase) == ("ours", made["metadata"]["uid"], "Pending")

    await api.patch(f"{PODS.path(namespace, pod.name)}/status", {"status": {"phase": "Succeeded"}})
    await eventually(lambda: heard.of(JobChanged)[-1].record.ended)
    record = heard.of(JobChanged)[-1].record
    assert (record.scaled_job, record.ended, record.ended_pods) == (owner["metadata"]["uid"], "Complete", 1)
    assert record.ended_at > 0

    await api.delete(JOBS.path(namespace, "ours"), propagationPolicy="Background")
    await api.delete(PODS.path(namespace))
    await eventually(lambda: heard.of(JobDeleted) and heard.of(PodDeleted))
    assert heard.of(PodDeleted)[0].record.phase == "Succeeded"


async def test_a_job_counts_only_while_it_has_our_owner_and_label(listen, api, namespace):
    heard = await listen(namespace)
    owner, other = [await api.post(SCALED_JOBS.path(namespace), scaled_job(name)) for name in "ab"]
    await api.post(JOBS.path(namespace), job("stray", suspend=True))
    edits = {
        "orphaned": {"ownerReferences": None},
        "unlabelled": {"labels": {SCALED_JOB_LABEL: None, "other": "label"}},
        "adopted": {"ownerReferences": owned_by(other)},
    }
    for name, metadata in edits.items():
        await api.post(JOBS.path(namespace), job(name, owned_by(owner), suspend=True))
        await api.patch(JOBS.path(namespace, name), {"metadata": metadata})
    await eventually(
        lambda: any(each.record.scaled_job == other["metadata"]["uid"] for each in heard.of(JobChanged))
    )
    assert heard.names(JobDeleted) == list(edits)
    assert {event.record.scaled_job for event in heard.of(JobDeleted)} == {owner["metadata"]["uid"]}
    assert "stray" not in heard.names(JobChanged)


async def test_a_scaled_job_nested_too_deeply_to_parse_stops_no_list(listen, client, api, namespace):
    manifest = scaled_job("deep")
    manifest["spec"]["jobTargetRef"]["extra"] = "HERE"
    body = json.dumps(manifest).replace('"HERE"', "[" * 1500 + "]" * 1500)
    await client.write("POST", SCALED_JOBS.path(namespace), body.encode)
    try:
        await api.post(SCALED_JOBS.path(namespace), scaled_job("plain"))
        assert (await listen(namespace)).names(ScaledJobChanged) == ["deep", "plain"]
    finally:
        await client.write("DELETE", SCALED_JOBS.path(namespace, "deep"), {})


async def test_an_object_that_breaks_its_reader_stops_no_watch(listen, api, namespace, monkeypatch, caplog):
    def breaking(read):
        return lambda manifest: {}["hunter2"] if manifest["metadata"]["name"] == "odd" else read(manifest)

    for reader in ("read_scaled_job", "decode_job"):
        monkeypatch.setattr(source_module, reader, breaking(getattr(source_module, reader)))
    heard = await listen(namespace)
    for name in ("odd", "plain"):
        owner = await api.post(SCALED_JOBS.path(namespace), scaled_job(name))
        await api.post(JOBS.path(namespace), job(name, owned_by(owner), suspend=True))
    await eventually(lambda: heard.of(JobChanged) and len(heard.of(ScaledJobChanged)) == 2)
    assert [bool(event.record.problem) for event in heard.of(ScaledJobChanged)] == [True, False]
    assert set(heard.names(JobChanged)) == {"plain"}
    assert f"Can't read jobs {namespace}/odd" in caplog.text
    assert "hunter2" not in caplog.text


async def test_a_standby_takes_over_only_when_its_watches_have_caught_up(client, api, namespace, background):
    heard = Heard()
    source = ClusterSource(client, [namespace], heard.events.append, time.time, heard.catalog, standby=True)
    owner = await api.post(SCALED_JOBS.path(namespace), scaled_job("warm"))
    watching = asyncio.create_task(source.run())
    await eventually(lambda: source.problem is None)
    watching.cancel()
    await api.post(JOBS.path(namespace), job("last", owned_by(owner)))

    leading = asyncio.create_task(source.lead())
    await asyncio.sleep(0.5)
    assert (heard.events, leading.done()) == ([], False)
    background(source.run())
    await leading

    assert heard.names(JobChanged)[0] == "last"
    assert heard.names(ScaledJobChanged) == ["warm"]
    assert len(heard.of(Listed)) == 3
