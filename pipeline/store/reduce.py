"""How each event changes the store. Nothing here decides; it only notes what was touched."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from pipeline.events import Event
from pipeline.events.cluster import (
    JobChanged,
    JobDeleted,
    Listed,
    PodChanged,
    PodDeleted,
    ScaledJobChanged,
    ScaledJobDeleted,
)
from pipeline.events.process import CommandEnded, Stopping, Tick
from pipeline.events.queues import QueueFailed, QueueRead
from pipeline.records.workload import PodRecord
from pipeline.store.job import JobChange, JobState
from pipeline.store.scaled_job import ScaledJobState, Sent
from pipeline.store.store import Store
from pipeline.store.trigger import TriggerState


@dataclass(slots=True)
class Touch:
    """What an event did to one ScaledJob, beyond what its state now shows."""

    changes: list[JobChange] = field(default_factory=list)
    outcome: tuple[Sent, CommandEnded] | None = None


Touched = dict[str, Touch]


def reduce(store: Store, event: Event) -> Touched:
    return _REDUCERS[type(event)](store, event)


def _everything(store: Store) -> Touched:
    return {uid: Touch() for uid in store.scaled_jobs}


def _listed(store: Store, event: Listed) -> Touched:
    if event.kind not in store.unlisted:
        return {}
    store.unlisted.remove(event.kind)
    return _everything(store)


def _stopping(store: Store, event: Stopping) -> Touched:
    store.stopping = True
    return _everything(store)


def _state(store: Store, uid: str) -> ScaledJobState:
    return store.scaled_jobs.get(uid) or store.scaled_jobs.setdefault(uid, ScaledJobState())


def _scaled_job_changed(store: Store, event: ScaledJobChanged) -> Touched:
    record = event.record
    state = _state(store, record.uid)
    if state.record and record.generation < state.record.generation:
        return {}
    if state.record is None or state.record.rules.template != record.rules.template:
        state.template_since = store.now
    first, state.record = state.record is None, record
    for job in list(state.jobs.values()) if first else ():
        if job.record and job.record.namespace != record.namespace:
            store.remove_job(record.uid, job.record.namespace, job)
    state.triggers = {
        trigger.key: state.triggers.get(trigger.key) or TriggerState() for trigger in record.rules.triggers
    }
    return {record.uid: Touch()}


def _scaled_job_deleted(store: Store, event: ScaledJobDeleted) -> Touched:
    state = store.scaled_jobs.get(event.uid)
    if state and state.record:
        # No deletion will ever be seen for a Job that may not exist.
        for job in [job for job in state.jobs.values() if job.record is None]:
            store.remove_job(event.uid, state.record.namespace, job)
        state.record = None
        store.drop_if_unused(event.uid)
    return {}


def _job_changed(store: Store, event: JobChanged) -> Touched:
    record = event.record
    state = _state(store, record.scaled_job)
    if state.record and state.record.namespace != record.namespace:
        return {}  # anyone can name an owner, but it can only be in the Job's own namespace
    job = state.jobs.get(record.name)
    if job and job.record and job.record.uid != record.uid:
        state.remove_job(job)
        job = None
    if job is None:
        job = JobState(record.name, store.now, record.template)
        store.add_job(record.scaled_job, record.namespace, job)
        state.ledger.set_room(job.name, state.ledger.capacity)
    job.record = record
    state.settle_create(job.name)
    state.creation.resend.pop(job.name, None)
    for pod in store.strays.pop(f"{record.namespace}/{record.name}", {}).values():
        if pod.job_uid in ("", record.uid):
            _attach(job, pod)
    return {record.scaled_job: Touch([state.refresh_job(job, store.now)])}


def _job_deleted(store: Store, event: JobDeleted) -> Touched:
    record = event.record
    state = store.scaled_jobs.get(record.scaled_job)
    job = state.jobs.get(record.name) if state else None
    if state is None or job is None or (job.record and job.record.uid != record.uid):
        return {}
    # With a TTL of zero, the deletion may be the first word of the Job's end.
    job.record, job.deleted = record, True
    change = state.refresh_job(job, store.now)
    store.remove_job(record.scaled_job, record.namespace, job)
    return {record.scaled_job: Touch([change])}


def _find_job(store: Store, pod: PodRecord) -> tuple[str, JobState] | None:
    owner = store.owners.get(f"{pod.namespace}/{pod.job}")
    if owner is None:
        return None
    job = store.scaled_jobs[owner].jobs[pod.job]
    return None if job.record and pod.job_uid not in ("", job.record.uid) else (owner, job)


def _attach(job: JobState, pod: PodRecord) -> bool:
    """Returns whether the pod's worker has been started anew."""
    known = job.pods.get(pod.uid)
    if known and (
        pod.restarts < known.restarts
        or (pod.phase == "Pending" and known.phase != "Pending")
        or (known.phase in ("Succeeded", "Failed") and pod.phase != known.phase)
    ):
        return False  # older than what is known
    job.pods[pod.uid] = pod
    if pod.phase == "Succeeded":
        job.succeeded = True
    elif known is None or known.phase != "Failed":
        job.disrupted = pod.disrupted or pod.deleting
    return known is not None and pod.restarts > known.restarts


def _pod_changed(store: Store, event: PodChanged) -> Touched:
    pod = event.record
    found = _find_job(store, pod)
    if found is None:
        store.strays.setdefault(f"{pod.namespace}/{pod.job}", {})[pod.uid] = pod
        return {}
    owner, job = found
    restarted = _attach(job, pod)
    return {owner: Touch([store.scaled_jobs[owner].refresh_job(job, store.now, restarted=restarted)])}


def _pod_deleted(store: Store, event: PodDeleted) -> Touched:
    pod = event.record
    key = f"{pod.namespace}/{pod.job}"
    if key in store.strays:
        store.strays[key].pop(pod.uid, None)
        if not store.strays[key]:
            del store.strays[key]
    found = _find_job(store, pod)
    if found is None or pod.uid not in found[1].pods:
        return {}
    owner, job = found
    _attach(job, pod)
    if job.pods.pop(pod.uid).phase not in ("Succeeded", "Failed"):
        job.disrupted = True
    return {owner: Touch([store.scaled_jobs[owner].refresh_job(job, store.now)])}


def _trigger(store: Store, event: QueueRead | QueueFailed, as_of: float) -> TriggerState | None:
    state = store.scaled_jobs.get(event.scaled_job)
    trigger = state.triggers.get(event.trigger) if state else None
    if trigger is None or as_of < trigger.heard_at:
        return None
    trigger.heard_at = as_of
    return trigger


def _queue_read(store: Store, event: QueueRead) -> Touched:
    trigger = _trigger(store, event, event.reading.asked_at)
    if trigger is None or trigger.reading == event.reading:
        return {}
    trigger.reading, trigger.problem, trigger.warning = event.reading, None, event.warning
    return {event.scaled_job: Touch()}


def _queue_failed(store: Store, event: QueueFailed) -> Touched:
    trigger = _trigger(store, event, event.time)
    if trigger is None:
        return {}
    trigger.reading, trigger.problem, trigger.warning = None, event.problem, None
    return {event.scaled_job: Touch()}


def _command_ended(store: Store, event: CommandEnded) -> Touched:
    state = store.scaled_jobs.get(event.scaled_job)
    sent = state.sent.pop(event.command, None) if state else None
    if sent is None or sent.kind == "measure":  # its reading follows as an event of its own
        return {}
    return {event.scaled_job: Touch(outcome=(sent, event))}


_REDUCERS: dict[type, Callable[[Store, Any], Touched]] = {
    Listed: _listed,
    ScaledJobChanged: _scaled_job_changed,
    ScaledJobDeleted: _scaled_job_deleted,
    JobChanged: _job_changed,
    JobDeleted: _job_deleted,
    PodChanged: _pod_changed,
    PodDeleted: _pod_deleted,
    QueueRead: _queue_read,
    QueueFailed: _queue_failed,
    CommandEnded: _command_ended,
    Stopping: _stopping,
    Tick: lambda store, event: {},
}
