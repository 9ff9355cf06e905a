"""How word of Jobs and pods changes the store. It may come in any order."""

from jobtide.pipeline.events.cluster import JobChanged, JobDeleted, PodChanged, PodDeleted
from jobtide.pipeline.records.scaled_job import ScaledJobRecord
from jobtide.pipeline.records.workload import JobRecord, PodRecord
from jobtide.pipeline.store.dispatching import Dispatching
from jobtide.pipeline.store.job import FINISHED, RUNNING, JobState, Life
from jobtide.pipeline.store.scaled_job import Cause, Touched
from jobtide.pipeline.store.store import Store

_ENDED = ("Succeeded", "Failed")
_PLAIN_STEPS: dict[tuple[Life, Life], Cause] = {
    **{(life, life): "pod" for life in (Life.UNSCHEDULED, Life.STARTING, Life.RUNNING)},
    (Life.PODLESS, Life.UNSCHEDULED): "pod",
    (Life.UNSCHEDULED, Life.STARTING): "node",
}


def job_changed(store: Store, event: JobChanged) -> Touched:
    record = event.record
    state = store.state_of(record.scaled_job)
    if state.record and state.record.namespace != record.namespace:
        return {}  # anyone can name an owner, but it can only be in the Job's own namespace
    job = state.jobs.get(record.name)
    if job and job.record and job.record.uid != record.uid:
        store.remove_job(record.scaled_job, job.record.namespace, job)
        state, job = store.state_of(record.scaled_job), None
    # A new Job changes the counts, and one that we made ends a refusal, or lets the next creates go.
    matters = (
        job is None or state.creation.refusal or state.creation.is_behind or job.template != record.template
    )
    new = job is None
    if job is None:
        job = JobState(record.name, store.now, record.template)
        store.add_job(record.scaled_job, record.namespace, job)
    if record.dispatched_by:
        matters = True
        state.edited |= state.dispatch is None
        dispatch = state.dispatch = state.dispatch or Dispatching()
        if dispatch.stand_in is None:
            dispatch.stand_in = ScaledJobRecord(record.namespace, record.dispatched_by, record.scaled_job)
    known, job.record, state.stirred = job.record, record, True
    if known and not matters and _is_plain(known) and _is_plain(record):
        return {}  # only its counts of pods have changed, and its life goes by the pods themselves
    store.job_names[record.uid] = record.name
    state.settle_create(job.name)
    state.creation.resend.pop(job.name, None)
    strays = store.strays.pop(f"{record.namespace}/{record.name}", None) if store.strays else None
    for pod in strays.values() if strays else ():
        if pod.job_uid in ("", record.uid):
            _attach(job, pod)
    change = state.refresh_job(job, store.now)
    change.new = new
    if store.early_claims and store.early_claims.pop(f"{record.namespace}/{record.uid}", False):
        change.claimed = job.claim_reported = True
    if matters or change.claimed or job.life is not change.before or record.failure or strays:
        return {record.scaled_job: ("job", (change,), None)}
    return {}


def _is_plain(job: JobRecord) -> bool:
    return not (job.ended or job.failure or job.deleting or job.suspended or job.managed_elsewhere)


def job_deleted(store: Store, event: JobDeleted) -> Touched:
    record = event.record
    state = store.scaled_jobs.get(record.scaled_job)
    job = state.jobs.get(record.name) if state else None
    if state is None or job is None or (job.record and job.record.uid != record.uid):
        return {}
    # With a TTL of zero, the deletion may be the first word of the Job's end.
    job.record, job.deleted = record, True
    matters = job.phase not in FINISHED or state.dispatch
    change = state.refresh_job(job, store.now) if matters else None
    store.remove_job(record.scaled_job, record.namespace, job)
    return {record.scaled_job: ("job", (change,), None)} if change else {}


def find_job(store: Store, pod: PodRecord) -> tuple[str, JobState] | None:
    owner = store.owners.get(f"{pod.namespace}/{pod.job}")
    if owner is None:
        return None
    job = store.scaled_jobs[owner].jobs[pod.job]
    return None if job.record and pod.job_uid not in ("", job.record.uid) else (owner, job)


def _is_older(pod: PodRecord, known: PodRecord) -> bool:
    return (
        pod.as_of < known.as_of
        or pod.restarts < known.restarts
        or (known.deleting and not pod.deleting)
        or (pod.phase == "Pending" and known.phase != "Pending")
        or (known.phase in _ENDED and pod.phase != known.phase)
    )


def _was_healthy(pod: PodRecord) -> bool:
    """Under `OnFailure` it is the Job controller that deletes a pod, when that has crashed too often."""
    return not pod.restarts and not pod.crashed


def _attach(job: JobState, pod: PodRecord) -> bool:
    """Returns whether the pod's worker has been started anew."""
    known = job.pods.get(pod.uid)
    if known and _is_older(pod, known):
        return False
    job.pods[pod.uid] = pod
    if pod.exit_code is not None:
        job.last_exit = pod.exit_code, pod.exit_reason
    if pod.phase == "Succeeded":
        job.succeeded = True
    elif known is None or known.phase != "Failed":
        job.disrupted = pod.disrupted or (pod.deleting and _was_healthy(pod))
        job.failures += pod.phase == "Failed" and not job.disrupted
    return known is not None and pod.restarts > known.restarts


def pod_changed(store: Store, event: PodChanged) -> Touched:
    pod = event.record
    found = find_job(store, pod)
    if found is None:
        strays = store.strays.setdefault(f"{pod.namespace}/{pod.job}", {})
        if pod.uid not in strays or not _is_older(pod, strays[pod.uid]):
            strays[pod.uid] = pod
        return {}
    owner, job = found
    return _pods_changed(store, owner, job, _attach(job, pod))


def _pods_changed(store: Store, owner: str, job: JobState, restarted: bool) -> Touched:
    if job.phase in FINISHED:
        return {}  # no stage looks at its pods any more
    state = store.scaled_jobs[owner]
    change = state.refresh_job(job, store.now, restarted)
    cause = _PLAIN_STEPS.get((change.before, job.life), "job")
    may_claim = job.phase is RUNNING and state.record and state.record.rules.claimed_when
    return {owner: ("job" if restarted or job.workers or may_claim else cause, (change,), None)}


def pod_deleted(store: Store, event: PodDeleted) -> Touched:
    pod = event.record
    if store.strays and (key := f"{pod.namespace}/{pod.job}") in store.strays:
        store.strays[key].pop(pod.uid, None)
        if not store.strays[key]:
            del store.strays[key]
    found = find_job(store, pod)
    if found is None or pod.uid not in found[1].pods:
        return {}
    owner, job = found
    _attach(job, pod)
    if job.pods.pop(pod.uid).phase not in _ENDED and _was_healthy(pod):
        job.disrupted = True
    return _pods_changed(store, owner, job, restarted=False)
