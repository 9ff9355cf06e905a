import asyncio
from types import SimpleNamespace

import pytest

from jobtide.connectors.kubernetes import watch as watch_module
from jobtide.connectors.kubernetes.errors import ApiError
from jobtide.connectors.kubernetes.resources import SCALED_JOBS, Resource
from jobtide.connectors.kubernetes.watch import Watch
from jobtide.pipeline.specs.crd import crds
from tests.connectors.kubernetes.samples import scaled_job
from tests.servers.namespaces import fresh_namespace
from tests.servers.waiting import eventually

CRDS = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"


class Diary:
    def __init__(self):
        self.entries = []

    def changed(self, manifest):
        self.entries.append(("changed", manifest["metadata"]["uid"]))

    def deleted(self, uid, last):
        self.entries.append(("deleted" if last else "vanished", uid))

    def listed(self):
        self.entries.append("listed")


@pytest.fixture(autouse=True)
def quick_retries(monkeypatch):
    monkeypatch.setattr(watch_module, "BACKOFF_MAX_S", 0.1)


@pytest.fixture
def start(namespace, background):
    def start(client, resource=SCALED_JOBS):
        diary = Diary()
        watch = Watch(client, resource, diary, namespace=namespace)
        background(watch.run())
        return watch, diary.entries

    return start


@pytest.fixture
def make(api, namespace):
    async def make(name):
        return (await api.post(SCALED_JOBS.path(namespace), scaled_job(name)))["metadata"]["uid"]

    return make


async def test_all_pages_come_before_listed_and_changes_after(
    client, start, make, api, namespace, monkeypatch
):
    monkeypatch.setattr("jobtide.connectors.kubernetes.client.PAGE_SIZE", 2)
    uids = [await make(name) for name in "abcde"]
    watch, entries = start(client)
    assert watch.problem == f"still listing scaledjobs in {namespace}"
    await eventually(lambda: watch.problem is None)
    await api.delete(SCALED_JOBS.path(namespace, "a"))
    await eventually(lambda: len(entries) == 7)
    assert entries == [*(("changed", uid) for uid in uids), "listed", ("deleted", uids[0])]


async def test_a_cut_watch_resumes_without_a_list(proxied_client, proxy, start, make, api, namespace, caplog):
    await make("stays")
    watch, entries = start(proxied_client)
    await eventually(lambda: watch.problem is None)
    await proxy.down()
    await eventually(lambda: "can't reach the API server" in (watch.problem or ""))
    brief = await make("brief")
    await api.delete(SCALED_JOBS.path(namespace, "brief"))
    await proxy.up()
    await eventually(lambda: len(entries) == 4)
    assert entries[2:] == [("changed", brief), ("deleted", brief)]
    assert watch.problem is None
    assert caplog.text.count("can't watch") == 1


async def test_a_watch_that_the_server_ends_goes_on_from_its_bookmark(
    client, start, make, api, monkeypatch, caplog
):
    monkeypatch.setattr(watch_module, "WATCH_SECONDS", (3, 3))  # The bookmark comes 2 s before the end.
    versions, stream = [], client.stream

    def noting_stream(path, query, *rest, **options):
        if "watch" in query:
            versions.append(int(query["resourceVersion"]))
        return stream(path, query, *rest, **options)

    monkeypatch.setattr(client, "stream", noting_stream)
    _, entries = start(client)
    await eventually(lambda: versions)
    async with fresh_namespace(api) as elsewhere:
        await api.post(SCALED_JOBS.path(elsewhere), scaled_job())
    await eventually(lambda: versions[-1] > versions[0])
    later = await make("later")
    await eventually(lambda: len(entries) == 2)
    assert entries == ["listed", ("changed", later)]
    assert "can't watch" not in caplog.text


async def test_after_a_410_missed_deletions_are_made_up(proxied_client, proxy, start, make, api, namespace):
    gone, reborn, stays = [await make(name) for name in ("gone", "reborn", "stays")]
    watch, entries = start(proxied_client)
    await eventually(lambda: watch.problem is None)
    await proxy.down()
    await eventually(lambda: watch.problem)
    for name in ("gone", "reborn"):
        await api.delete(SCALED_JOBS.path(namespace, name))
    namesake = await make("reborn")
    watch._version = "1"  # as after a long outage: older than anything the server remembers
    entries.clear()
    await proxy.up()
    await eventually(lambda: ("vanished", gone) in entries)
    assert entries == [("vanished", reborn), ("changed", namesake), ("changed", stays), ("vanished", gone)]
    await eventually(lambda: watch.problem is None)


async def test_after_a_410_the_picture_is_not_current_until_the_new_list_is(
    proxied_client, proxy, start, make, monkeypatch
):
    watch, _ = start(proxied_client)
    await eventually(lambda: watch.problem is None)
    gaps, problems, pages = [], [], proxied_client.pages
    watch.on_gap = gaps.append

    def noting_pages(*arguments, **options):
        problems.append((watch.problem, gaps[-1]))
        return pages(*arguments, **options)

    monkeypatch.setattr(proxied_client, "pages", noting_pages)
    await proxy.down()
    await eventually(lambda: watch.problem)  # so that no request or bookmark overtakes the version
    watch._version = "1"
    await proxy.up()
    await eventually(lambda: problems and watch.problem is None and not gaps[-1])
    [(problem, in_gap)] = problems
    assert problem.startswith("still listing scaledjobs") and in_gap


async def test_a_410_that_ends_an_outage_is_followed_by_a_short_pause(monkeypatch):
    monkeypatch.setattr(watch_module, "BACKOFF_MAX_S", 5.0)
    statuses, pauses = [410, *[503] * 8], []

    def refuse(*arguments, **options):
        raise ApiError(statuses.pop(), "", "no")

    async def sleep(seconds):
        pauses.append(seconds)
        if not statuses:
            raise EOFError

    monkeypatch.setattr(watch_module, "asyncio", SimpleNamespace(sleep=sleep))
    watch = Watch(SimpleNamespace(stream=refuse), SCALED_JOBS, Diary())
    watch._version = "1"
    with pytest.raises(EOFError):
        await watch.run()
    assert pauses[-1] <= 0.1 < 2.5 <= pauses[-2]


async def test_catching_up_ends_when_an_optional_crd_goes_meanwhile():
    metadata = {"metadata": {"resourceVersion": "7"}}
    lists = [metadata | {"items": [metadata]}]

    async def pages(*arguments, **options):
        if not lists:
            raise ApiError(404, "", "no")
        yield lists.pop()

    watch = Watch(SimpleNamespace(pages=pages), SCALED_JOBS, Diary(), empty_on=(404,))
    running = asyncio.create_task(watch.run())
    async with asyncio.timeout(10):
        await watch.catch_up()
    running.cancel()
    assert (lists, watch.empty_for) == ([], 404)


async def test_a_missing_right_is_named_once_and_heals(account, start, caplog):
    watch, entries = start(account.client)
    await eventually(lambda: "grant list and watch on scaledjobs" in watch.problem)
    await account.grant("jobtide.dev", "scaledjobs", "list")
    await eventually(lambda: "cannot watch" in watch.problem)
    await account.grant("jobtide.dev", "scaledjobs", "watch")
    await eventually(lambda: watch.problem is None)
    assert entries == ["listed"]
    assert caplog.text.count("can't watch") == 1


async def test_a_missing_crd_is_named_once_and_picked_up_later(client, start, api, caplog):
    watch, entries = start(client, Resource("jobtide.dev", "v1alpha1", "Latecomer", "latecomers"))
    await eventually(lambda: "jobtide crds | kubectl apply -f -" in watch.problem)
    definition = crds()[0]
    definition["metadata"]["name"] = "latecomers.jobtide.dev"
    definition["spec"]["names"] = {"kind": "Latecomer", "plural": "latecomers"}
    await api.post(CRDS, definition)
    try:
        await eventually(lambda: watch.problem is None)
        assert entries == ["listed"]
        assert caplog.text.count("CRD is not installed") == 1
    finally:
        await api.delete(f"{CRDS}/latecomers.jobtide.dev")


async def test_an_optional_kind_without_its_crd_is_empty(client, namespace, background, caplog):
    diary = Diary()
    absent = Resource("absent.example", "v1", "Thing", "things")
    watch = Watch(client, absent, diary, namespace=namespace, empty_on=(404,), missed=True)
    background(watch.run())
    await eventually(lambda: watch.problem is None)
    assert diary.entries == ["listed"]
    assert "The CRD things.absent.example is not installed" in caplog.text
