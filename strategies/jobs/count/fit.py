"""Under `parallelismMode: fit`, a Job's room follows its pods.

The Job has a worker for each pod that must succeed. To the ledger a worker is a Job with one pod: it has
room, starts, claims and ends by itself, and has room again when its pod fails and the next takes over.
"""

from collections.abc import Iterator

from jobtide.pipeline.records.workload import PodRecord
from jobtide.pipeline.stage import Turn
from jobtide.pipeline.store.job import JobChange, JobState
from jobtide.pipeline.store.scaled_job import ScaledJobState


def workers_needed(job: JobState) -> int:
    """For a Job that this process didn't make. Pods that have succeeded may have been collected."""
    if job.record is None:
        return 1
    visible = sum(pod.phase == "Succeeded" for pod in job.pods.values())
    return job.record.parallelism - max(job.record.succeeded_pods - visible, 0)


def open_workers(state: ScaledJobState, job: JobState, count: int) -> None:
    state.add_workers(job, count)
    for worker in () if job.record and job.record.dispatched_by else job.workers:
        state.ledger.set_room(worker.name, state.ledger.capacity)


def worker_changes(turn: Turn) -> Iterator[JobChange]:
    """What this turn's changes of Jobs mean for their workers."""
    state = turn.state
    for change in turn.changes:
        job = change.job
        if not job.workers:
            if job.is_over:
                yield change
                continue
            open_workers(state, job, workers_needed(job))
        # A report names its Job, which says whose it is only where there is one worker.
        only = job.workers[0] if len(job.workers) == 1 else None
        if only and change.claimed:
            yield JobChange(only, only.life, claimed=True)
        yield from move_workers(turn, job)
        if only:
            job.claim_reported, job.lost_attempt_at = only.claim_reported, only.lost_attempt_at
        if job.is_over:
            job.blamed = True  # through its workers
            state.remove_workers(job)


def move_workers(turn: Turn, job: JobState) -> list[JobChange]:
    """Bring the workers in line with the Job's record and pods."""
    placed = {uid for worker in job.workers for uid in worker.pods}
    newcomers = [pod for uid, pod in reversed(job.pods.items()) if uid not in placed and not _is_lost(pod)]
    follows_record = job.is_over or bool(job.record and job.record.managed_elsewhere)
    changes = []
    for worker in job.workers:
        if worker.succeeded:
            continue
        before = next(iter(worker.pods.values()), None)
        pod = job.pods.get(before.uid) if before else None
        if newcomers and (pod is None or _is_lost(pod)):
            pod = newcomers.pop()
        worker.template = job.template
        if pod is before and not follows_record:
            continue
        worker.pods = {pod.uid: pod} if pod else {}
        worker.succeeded = pod is not None and pod.phase == "Succeeded"
        worker.disrupted, worker.failures = job.disrupted, job.failures
        if follows_record:
            worker.record, worker.deleted, worker.dismissed = job.record, job.deleted, job.dismissed
        restarted = bool(before and pod and (before.uid, before.restarts) != (pod.uid, pod.restarts))
        changes.append(JobChange(worker, worker.life, restarted))
        turn.state.count_worker(worker, -1)
        worker.move_to(worker.observed_life(), turn.now, restarted)
        turn.state.count_worker(worker, 1)
    return changes


def _is_lost(pod: PodRecord) -> bool:
    return pod.phase == "Failed" or (pod.deleting and pod.phase != "Succeeded")
