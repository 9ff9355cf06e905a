"""How reports from a broker change the store. Anyone on the topic can send them, so all here is bounded."""

from collections import OrderedDict
from typing import TypeVar

from jobtide.pipeline.events.cluster import PodChanged
from jobtide.pipeline.events.queues import Reading
from jobtide.pipeline.events.reports import ClaimReported, DepthReported, PodReported, ReportsChanged
from jobtide.pipeline.records.scaled_job import ScaledJobRecord
from jobtide.pipeline.records.workload import PodRecord
from jobtide.pipeline.store.job import JobChange
from jobtide.pipeline.store.scaled_job import READ, Touched
from jobtide.pipeline.store.store import Store
from jobtide.pipeline.store.workloads import find_job, pod_changed

UNMATCHED_MAX = 10_000  # of each kind, kept for a ScaledJob or Job that may yet be seen; the oldest go
PODS_OF_A_JOB_MAX = 1000
_STRAYS_OF_A_JOB_MAX = 10

Value = TypeVar("Value")


def _keep(entries: OrderedDict[str, Value], key: str, value: Value) -> None:
    entries[key] = value
    entries.move_to_end(key)
    if len(entries) > UNMATCHED_MAX:
        entries.popitem(last=False)


def listen(store: Store, before: ScaledJobRecord | None, record: ScaledJobRecord | None) -> None:
    """Move a ScaledJob from the queues that it listened to, to those that it does now."""
    for key in _reported_queues(before):
        assert before
        store.listeners[key].remove(before.uid)
        if not store.listeners[key]:
            del store.listeners[key]
    for key in _reported_queues(record):
        assert record
        store.listeners.setdefault(key, []).append(record.uid)
        _tell(store, record.uid, key)


def _reported_queues(record: ScaledJobRecord | None) -> list[str]:
    if record is None:
        return []
    return [f"{record.namespace}/{each.queue}" for each in record.rules.triggers if each.reported]


def _tell(store: Store, uid: str, key: str) -> None:
    state = store.scaled_jobs[uid]
    assert state.record
    reading, name = store.depths.get(key), key.partition("/")[2]
    for record in state.record.rules.triggers:
        if record.reported and record.queue == name:
            trigger = state.triggers[record.key]
            trigger.problem = store.reports_problem
            if reading and reading.asked_at >= trigger.heard_at:
                trigger.reading, trigger.heard_at = reading, reading.asked_at
    state.sum_up_readings()


def _tell_all(store: Store, keys: list[str]) -> Touched:
    touched: Touched = {}
    for key in keys:
        for uid in store.listeners.get(key, ()):
            _tell(store, uid, key)
            touched[uid] = READ
    return touched


def reports_changed(store: Store, event: ReportsChanged) -> Touched:
    store.reports_problem = event.problem
    return _tell_all(store, list(store.listeners))


def depth_reported(store: Store, event: DepthReported) -> Touched:
    key = f"{event.namespace}/{event.queue}"
    before = store.depths.get(key)
    if before and event.as_of < before.asked_at:
        return {}
    gap_s = event.as_of - before.asked_at if before else None
    if before and (event.published or 0) < (before.arrivals or 0):
        gap_s = None  # its sender has begun to count anew
    reading = Reading(
        event.as_of, event.ready, event.consumers or 0, event.published, gap_s, None, event.unacked
    )
    _keep(store.depths, key, reading)
    return _tell_all(store, [key])


def pod_reported(store: Store, event: PodReported) -> Touched:
    if store.pod_watch:
        return {}  # it wins
    # A deleted pod stays on record, so that a late report can't bring it back.
    pod = PodRecord(
        event.namespace,
        event.name,
        event.uid,
        event.job,
        event.phase,
        node=event.node,
        conditions=event.conditions,
        restarts=event.restarts,
        disrupted="DisruptionTarget" in event.conditions,
        deleting=event.deleted,
        as_of=event.as_of,
    )
    found = find_job(store, pod)
    known = found[1].pods if found else store.strays.get(f"{pod.namespace}/{pod.job}", {})
    if pod.uid not in known and len(known) >= (PODS_OF_A_JOB_MAX if found else _STRAYS_OF_A_JOB_MAX):
        return {}
    touched = pod_changed(store, PodChanged(event.time, pod))
    if len(store.strays) > UNMATCHED_MAX:
        store.strays.popitem(last=False)
    return touched


def claim_reported(store: Store, event: ClaimReported) -> Touched:
    name = store.job_names.get(event.job_uid, "")
    owner = store.owners.get(f"{event.namespace}/{name}")
    job = store.scaled_jobs[owner].jobs[name] if owner else None
    if owner is None or job is None or job.record is None or job.record.uid != event.job_uid:
        _keep(store.early_claims, f"{event.namespace}/{event.job_uid}", True)
        return {}
    if job.claim_reported or event.as_of < job.lost_attempt_at:
        return {}
    job.claim_reported = True
    return {owner: ("job", (JobChange(job, job.life, claimed=True),), None)}
