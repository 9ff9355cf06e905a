"""Under `parallelismMode: fit`, a Job's room follows its pods.

The Job has a seat for each pod that must succeed. To the ledger a seat is a Job with one pod: it has room,
starts, claims and ends by itself, and has room again when its pod fails and the next sits down.
"""

from collections.abc import Iterator

from jobtide.pipeline.records.workload import PodRecord
from jobtide.pipeline.stage import Turn
from jobtide.pipeline.store.job import RUNNING, JobChange, JobState
from jobtide.pipeline.store.scaled_job import ScaledJobState


def seats_needed(job: JobState) -> int:
    """For a Job that this process didn't make. Pods that have succeeded may have been collected."""
    if job.record is None:
        return 1
    visible = sum(pod.phase == "Succeeded" for pod in job.pods.values())
    return job.record.parallelism - max(job.record.succeeded_pods - visible, 0)


def open_seats(state: ScaledJobState, job: JobState, count: int) -> None:
    state.ledger.forget(job.name)
    state.add_seats(job, count)
    for seat in job.seats:
        state.ledger.set_room(seat.name, state.ledger.capacity)


def seat_changes(turn: Turn) -> Iterator[JobChange]:
    """What this turn's changes of Jobs mean for their seats."""
    state = turn.state
    for change in turn.changes:
        job = change.job
        if not job.seats:
            if job.is_over:
                yield change
                continue
            open_seats(state, job, seats_needed(job))
        # A worker's report names its Job, which says whose it is only where there is one seat.
        only = job.seats[0] if len(job.seats) == 1 else None
        if only and change.claimed:
            yield JobChange(only, only.phase, claimed=True)
        yield from move_seats(turn, job)
        if only:
            job.claim_reported, job.lost_attempt_at = only.claim_reported, only.lost_attempt_at
        if job.is_over:
            job.blamed = True  # through its seats
            state.remove_seats(job)


def move_seats(turn: Turn, job: JobState) -> list[JobChange]:
    """Bring the seats in line with the Job's record and pods."""
    seated = {uid for seat in job.seats for uid in seat.pods}
    newcomers = [pod for uid, pod in reversed(job.pods.items()) if uid not in seated and not _is_lost(pod)]
    changes = []
    for seat in job.seats:
        if seat.succeeded:
            continue
        before = next(iter(seat.pods.values()), None)
        pod = job.pods.get(before.uid) if before else None
        if newcomers and (pod is None or _is_lost(pod)):
            pod = newcomers.pop()
        seat.template = job.template
        if pod is not before or job.is_over:
            restarted = bool(before and pod and (before.uid, before.restarts) != (pod.uid, pod.restarts))
            changes.append(_move(turn, job, seat, pod, restarted))
    return changes


def _move(turn: Turn, job: JobState, seat: JobState, pod: PodRecord | None, restarted: bool) -> JobChange:
    seat.pods = {pod.uid: pod} if pod else {}
    seat.succeeded = pod is not None and pod.phase == "Succeeded"
    if job.is_over:
        seat.record, seat.deleted = job.record, job.deleted
        seat.dismissed, seat.disrupted = job.dismissed, job.disrupted
    before, seat.phase = seat.phase, seat.observed_phase()
    turn.state.seats[before] -= 1
    turn.state.seats[seat.phase] += 1
    if seat.phase is RUNNING and (restarted or before is not RUNNING):
        seat.started_at = turn.now
    return JobChange(seat, before, restarted)


def _is_lost(pod: PodRecord) -> bool:
    return pod.phase == "Failed" or (pod.deleting and pod.phase != "Succeeded")
