import asyncio
import re
import time

import pytest

from jobtide.connectors.kubernetes import recorder as recorder_module
from jobtide.connectors.kubernetes.recorder import EventRecorder
from jobtide.connectors.kubernetes.resources import EVENTS, SCALED_JOBS
from tests.connectors.kubernetes.samples import scaled_job
from tests.servers.waiting import eventually

PATIENT_S = 30


@pytest.fixture
def stored(api, namespace):
    async def stored():
        items = (await api.get(EVENTS.path(namespace)))["items"]
        return sorted((each["reason"], each["count"], each["message"]) for each in items)

    return stored


@pytest.fixture
def record(namespace):
    def record(recorder, reason, message="text", *, name="resize", uid="u", warning=False):
        recorder.record(namespace, name, uid, warning=warning, reason=reason, message=message)

    return record


async def test_repeats_are_one_line_of_kubectl_describe(client, cluster, api, namespace, record):
    uid = (await api.post(SCALED_JOBS.path(namespace), scaled_job()))["metadata"]["uid"]
    recorder = EventRecorder(client, time.time)
    for number in range(3):
        record(recorder, "JobsCreated", f"batch {number}", uid=uid)
    record(recorder, "QuotaExceeded", "no room", uid=uid, warning=True)
    await recorder.flush(PATIENT_S)
    described = cluster.kubectl("describe", "scaledjob", "resize", "--namespace", namespace)
    assert re.search(r"Normal +JobsCreated .*\(x3 over .*\) +jobtide +batch 2\n", described)
    assert re.search(r"Warning +QuotaExceeded .* jobtide +no room\n", described)


async def test_a_series_is_written_no_more_than_once_an_interval(
    client, background, record, stored, monkeypatch
):
    monkeypatch.setattr(recorder_module, "DELAY_S", 0.01)
    monkeypatch.setattr(recorder_module, "INTERVAL_S", 3600)
    recorder = EventRecorder(client, time.time)
    background(recorder.run())
    record(recorder, "A", "first")
    await eventually(stored)
    record(recorder, "A", "second")
    record(recorder, "B")

    async def has_both():
        return len(await stored()) == 2

    await eventually(has_both)
    assert (await stored())[0] == ("A", 1, "first")
    await recorder.flush(PATIENT_S)
    assert (await stored())[0] == ("A", 2, "second")


async def test_a_series_outlives_an_outage_and_its_expired_event(
    proxied_client, proxy, api, namespace, record, stored
):
    recorder = EventRecorder(proxied_client, time.time)
    await proxy.down()
    record(recorder, "A", "first", name="long." * 50 + "a")
    await recorder.flush(PATIENT_S)
    await proxy.up()
    await recorder.flush(PATIENT_S)
    assert await stored() == [("A", 1, "first")]
    await api.delete(EVENTS.path(namespace))
    record(recorder, "A", "second")
    await recorder.flush(PATIENT_S)
    assert await stored() == [("A", 2, "second")]


async def test_the_quietest_series_makes_room(client, record, stored, monkeypatch):
    monkeypatch.setattr(recorder_module, "SERIES_MAX", 2)
    recorder = EventRecorder(client, time.time)
    for reason in "ABAC":
        record(recorder, reason)
    await recorder.flush(PATIENT_S)
    assert await stored() == [("A", 2, "text"), ("C", 1, "text")]


async def test_a_forgotten_scaled_job_is_still_written_and_takes_no_room(client, record, stored, monkeypatch):
    monkeypatch.setattr(recorder_module, "SERIES_MAX", 2)
    recorder = EventRecorder(client, time.time)
    record(recorder, "A", uid="stays")
    record(recorder, "B", uid="goes")
    recorder.forget("goes")
    await recorder.flush(PATIENT_S)
    record(recorder, "C", uid="comes")
    record(recorder, "A", uid="stays")
    await recorder.flush(PATIENT_S)
    assert await stored() == [("A", 2, "text"), ("B", 1, "text"), ("C", 1, "text")]


async def test_forgotten_series_that_wait_to_be_written_are_bounded_too(client, record, stored, monkeypatch):
    monkeypatch.setattr(recorder_module, "SERIES_MAX", 2)
    recorder = EventRecorder(client, time.time)
    for name in "ABC":
        record(recorder, name, uid=name)
        recorder.forget(name)
    await recorder.flush(PATIENT_S)
    assert await stored() == [("B", 1, "text"), ("C", 1, "text")]


async def test_a_missing_right_is_logged_once(account, record, caplog):
    recorder = EventRecorder(account.client, time.time)
    for reason in "AB":
        record(recorder, reason)
        await recorder.flush(PATIENT_S)
    assert caplog.text.count("Can't write Events") == 1


async def test_flush_gives_up_on_a_silent_server(proxied_client, proxy, record, stored):
    recorder = EventRecorder(proxied_client, time.time)
    proxy.freeze()
    record(recorder, "A")
    await asyncio.wait_for(recorder.flush(0.05), PATIENT_S)
    assert await stored() == []


async def test_a_crowd_of_events_waits_its_turn_behind_a_warning(client, record, stored, monkeypatch):
    monkeypatch.setattr(recorder_module, "WRITES_AT_ONCE", 2)
    recorder = EventRecorder(client, time.time)
    for reason in "ABC":
        record(recorder, reason, warning=reason == "C")
    await recorder.flush(PATIENT_S)
    assert [reason for reason, *_ in await stored()] == ["A", "C"]
    await recorder.flush(PATIENT_S)
    assert [reason for reason, *_ in await stored()] == ["A", "B", "C"]
