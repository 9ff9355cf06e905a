"""Opening a ScaledJob's books: from its Jobs, and from the status that the last process wrote."""

from bisect import bisect_right
from collections.abc import Callable

from jobtide.pipeline.records.scaled_job import SavedStatus
from jobtide.pipeline.stage import Turn
from jobtide.pipeline.store.job import PENDING, RUNNING, JobChange, JobState
from jobtide.pipeline.store.ledger import Opening
from jobtide.strategies.jobs.claims import has_reported
from jobtide.strategies.jobs.naming import job_number, name_prefix
from jobtide.strategies.jobs.seats import move_seats, seats_needed


def open_books(turn: Turn) -> None:
    ledger, rules = turn.state.ledger, turn.rules
    turn.rest(open_books)  # once for each record is enough
    if turn.record.problem and ledger.capacity:
        return  # an invalid spec says nothing of capacity or template
    if not ledger.capacity:
        _restore(turn)
    elif ledger.capacity != rules.capacity:
        for name, room in list(ledger.room.items()):
            ledger.set_room(name, rules.capacity if room == ledger.capacity else 0)
        ledger.capacity, ledger.held, ledger.owed = rules.capacity, [], []
    if ledger.by_seat != bool(rules.fit_pods_max):
        _change_parallelism_mode(turn)
    if ledger.claimed_when != rules.claimed_when:
        ledger.claimed_when, ledger.signalling = rules.claimed_when, []
        running = turn.state.by_phase[RUNNING]
        turn.changes += [JobChange(turn.state.jobs[name], RUNNING) for name in running]
    if ledger.boot_template != rules.template:
        ledger.boot_template, ledger.boot_s, ledger.stopwatch = rules.template, None, None


def _restore(turn: Turn) -> None:
    state, saved = turn.state, turn.record.saved
    ledger = state.ledger
    ledger.capacity = turn.rules.capacity
    ledger.boot_s, ledger.boot_template = saved.boot_s, saved.template
    # Numbers above this are tried from the lowest, since a create of the last process may still land.
    state.creation.sequence = saved.sequence
    prefix = name_prefix(turn.record)
    _open_rooms(turn, lambda name: _had_claimed(saved, job_number(prefix, name) or 0))
    # Claims that were reported while the cluster was being listed.
    turn.changes += [JobChange(job, job.phase) for job in state.jobs.values() if job.claim_reported]


def _change_parallelism_mode(turn: Turn) -> None:
    state = turn.state
    unclaimed = {name.partition("/")[0] for name in state.ledger.room}
    for job in state.jobs.values():
        state.ledger.forget(job.name)
        state.remove_seats(job)
    _open_rooms(turn, lambda name: name not in unclaimed)


def _open_rooms(turn: Turn, had_claimed: Callable[[str], bool]) -> None:
    state, prefix = turn.state, name_prefix(turn.record)
    state.ledger.by_seat = bool(turn.rules.fit_pods_max)
    for _, name in sorted((job_number(prefix, name) or 0, name) for name in state.jobs):
        job = state.jobs[name]
        if state.ledger.by_seat and not job.is_over:
            state.add_seats(job, seats_needed(job))
            move_seats(turn, job)
        for worker in job.seats if state.ledger.by_seat else (job,):
            _open_room(turn, worker, had_claimed(name))


def _open_room(turn: Turn, job: JobState, had_claimed: bool) -> None:
    ledger = turn.state.ledger
    if job.phase in PENDING and not job.succeeded:
        # Without a Pod watch, a Job looks pending until its pod is reported again.
        unreported = not turn.store.pod_watch and not job.pods
        if not job.claim_reported and not (unreported and had_claimed):
            ledger.set_room(job.name, ledger.capacity)
            if any(pod.phase != "Pending" or pod.deleting for pod in job.pods.values()):
                ledger.retrying[job.name] = turn.now
    elif job.phase is not RUNNING or job.succeeded:
        return
    elif has_reported(turn, job):
        job.claim_reported = ledger.reports_seen = True
    elif not had_claimed:
        ledger.set_room(job.name, ledger.capacity)
        ledger.open[job.name] = Opening(turn.now, ledger.waited_until(turn.now))


def _had_claimed(saved: SavedStatus, number: int) -> bool:
    index = bisect_right(saved.unclaimed, number, key=lambda numbers: numbers[0])
    return 0 < number <= saved.sequence and not (index and number <= saved.unclaimed[index - 1][1])
