"""Opening a ScaledJob's books: from its Jobs, and from the status that the last process wrote."""

from bisect import bisect_right

from pipeline.records.scaled_job import SavedStatus
from pipeline.stage import Turn
from pipeline.store.job import PENDING, JobChange, Phase
from pipeline.store.ledger import Opening
from strategies.jobs.claims import has_reported
from strategies.jobs.naming import job_number, name_prefix


def open_books(turn: Turn) -> None:
    ledger, rules = turn.state.ledger, turn.rules
    if turn.record.problem and ledger.capacity:
        return  # an invalid spec says nothing of capacity or template
    if not ledger.capacity:
        _restore(turn)
    elif ledger.capacity != rules.capacity:
        for name, room in list(ledger.room.items()):
            ledger.set_room(name, rules.capacity if room == ledger.capacity else 0)
        ledger.capacity, ledger.held, ledger.owed = rules.capacity, [], []
    if ledger.claimed_when != rules.claimed_when:
        ledger.claimed_when, ledger.signalling = rules.claimed_when, []
        running = turn.state.by_phase[Phase.RUNNING]
        turn.changes += [JobChange(turn.state.jobs[name], Phase.RUNNING) for name in running]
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
    for number, name in sorted((job_number(prefix, name) or 0, name) for name in state.jobs):
        job = state.jobs[name]
        if job.phase in PENDING and not job.succeeded:
            # Without a Pod watch, a Job looks pending until its pod is reported again.
            unreported = not turn.store.pod_watch and not job.pods
            if not job.claim_reported and not (unreported and _had_claimed(saved, number)):
                ledger.set_room(name, ledger.capacity)
                if any(pod.phase != "Pending" or pod.deleting for pod in job.pods.values()):
                    ledger.retrying[name] = turn.now
        elif job.phase is not Phase.RUNNING or job.succeeded:
            continue
        elif has_reported(turn, job):
            job.claim_reported = ledger.reports_seen = True
        elif not _had_claimed(saved, number):
            ledger.set_room(name, ledger.capacity)
            ledger.open[name] = Opening(turn.now, 0.0)


def _had_claimed(saved: SavedStatus, number: int) -> bool:
    index = bisect_right(saved.unclaimed, number, key=lambda numbers: numbers[0])
    return 0 < number <= saved.sequence and not (index and number <= saved.unclaimed[index - 1][1])
