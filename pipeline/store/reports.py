"""How reports from a broker change the store. Anyone on the topic can send them, so all here is bounded."""

from collections import OrderedDict
from collections.abc import Iterable, Iterator
from typing import TypeVar

from jobtide.pipeline.events.cluster import PodChanged
from jobtide.pipeline.events.queues import Reading
from jobtide.pipeline.events.reports import ClaimReported, DepthReported, PodReported, ReportsChanged
from jobtide.pipeline.records.scaled_job import ScaledJobRecord
from jobtide.pipeline.records.workload import PodRecord
from jobtide.pipeline.store.job import JobChange
from jobtide.pipeline.store.scaled_job import READ, Touched
from jobtide.pipeline.store.store import Listener, Store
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
    for queue, listener in _listeners(before):
        store.listeners[queue].remove(listener)
        if not store.listeners[queue]:
            del store.listeners[queue]
    for queue, listener in _listeners(record):
        store.listeners.setdefault(queue, []).append(listener)
        _tell(store, [listener], store.depths.get(queue))


def _listeners(record: ScaledJobRecord | None) -> Iterator[tuple[str, Listener]]:
    if record:
        reported = (each for each in record.rules.triggers if each.reported)
        yield from ((f"{record.namespace}/{each.queue}", (record.uid, each.key)) for each in reported)


def _tell(store: Store, listeners: Iterable[Listener], reading: Reading | None) -> Touched:
    touched: Touched = {}
    for uid, key in listeners:
        state, touched[uid] = store.scaled_jobs[uid], READ
        trigger = state.triggers[key]
        trigger.problem = store.reports_problem
        if reading and reading.asked_at >= trigger.heard_at:
            trigger.reading, trigger.heard_at = reading, reading.asked_at
        state.sum_up_readings()
    return touched


def reports_changed(store: Store, event: ReportsChanged) -> Touched:
    store.reports_problem = event.problem
    told = (_tell(store, listeners, store.depths.get(queue)) for queue, listeners in store.listeners.items())
    return {uid: READ for touched in told for uid in touched}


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
    return _tell(store, store.listeners.get(key, ()), reading)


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
