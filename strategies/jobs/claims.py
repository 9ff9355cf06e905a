"""The ledger of claims: which Jobs have taken their work.

Every Job starts with room for one Job's worth of messages, and `exact` creates Jobs for the messages
that exceed all the room there is. So what matters is the total, not whose room is whose:

- A take, which is anonymous (see `evidence`), is booked on the oldest running Job with room.
- A Job that turns out to have had work, because it says so or succeeds, though nothing was booked on it,
  swaps with the youngest guess.
- Room that stays unused while messages wait is written off (see `write_off`).
- Claims belong to one attempt. When a pod fails, its Job has room again.

Under `parallelismMode: fit`, read "seat" for "Job" (see `seats`).
"""

import math

from jobtide.pipeline.stage import Turn
from jobtide.pipeline.store.job import (
    COMPLETE,
    ENDING,
    FAILED,
    FINISHED,
    PENDING,
    RUNNING,
    STARTING,
    JobChange,
    JobState,
    Phase,
)
from jobtide.pipeline.store.ledger import Entry, Ledger, Opening
from jobtide.strategies.jobs import backoff, sampled
from jobtide.strategies.jobs.evidence import PAIRING_S, count_takes
from jobtide.strategies.jobs.measure import reports_reach
from jobtide.strategies.jobs.seats import seat_changes
from jobtide.strategies.jobs.stalled import bench_overdue
from jobtide.strategies.jobs.write_off import add_doubt, bound_doubt, learn_boot, start_doubting, write_off

HOLD_S = 2.0  # how far the Pod watch may be behind the broker
_OWED_S = 2 * PAIRING_S
_TEMPLATES_MAX = 8


def keep_ledger(turn: Turn) -> None:
    state = turn.state
    ledger = state.ledger
    if turn.changes:
        for change in seat_changes(turn) if ledger.by_seat else turn.changes:
            _follow_job(turn, change)
    for trigger in state.triggers.values():
        if trigger.reading is not trigger.counted or trigger.subscribed:
            _take_in_readings(turn)
            break
    if not state.triggers:
        _run_waiting_clock(turn, resumed=False)
    if ledger.held or ledger.owed:
        _expire(turn)
    if ledger.open and ledger.waiting_since is not None:
        write_off(turn)
    if ledger.retrying:
        bench_overdue(turn)


def has_reported(turn: Turn, job: JobState) -> bool:
    condition = turn.rules.claimed_when
    return job.claim_reported or any(
        condition in pod.conditions and pod.phase == "Running" and not pod.deleting
        for pod in job.pods.values()
    )


def _follow_job(turn: Turn, change: JobChange) -> None:
    job, before, ledger = change.job, change.before, turn.state.ledger
    if before in FINISHED:
        return
    if job.phase is not before and job.phase not in PENDING and job.phase is not RUNNING:
        _job_ended(turn, job, before)
        return
    if job.succeeded or job.phase is ENDING:
        return
    if before is RUNNING and (change.restarted or job.phase is not before):
        ledger.forget(job.name)
        sampled.note_end(turn)
        job.claim_reported, job.lost_attempt_at = False, turn.now
        # A Job that fails on a template since replaced is no help to waiting messages.
        job.benched = job.template != turn.rules.template
        if not job.benched:
            ledger.set_room(job.name, ledger.capacity)
            ledger.retrying[job.name] = turn.now
        turn.state.measuring.fresh_after = turn.now
    if job.phase is RUNNING and job.benched:
        job.benched = False
        ledger.set_room(job.name, ledger.capacity)
    if job.phase is RUNNING and job.name in ledger.room and job.name not in ledger.open:
        _job_started(turn, job)
    if change.claimed or (turn.rules.claimed_when and not job.claim_reported and has_reported(turn, job)):
        job.claim_reported = ledger.reports_seen = True
        if not change.claimed and job.template not in ledger.signalling:
            ledger.signalling = [*ledger.signalling[-_TEMPLATES_MAX:], job.template]
        _confirm(turn, job, ended=False)


def _job_started(turn: Turn, job: JobState) -> None:
    ledger = turn.state.ledger
    ledger.retrying.pop(job.name, None)
    alone = not ledger.open and (ledger.waiting_since is not None or bool(ledger.held))
    if alone and ledger.stopwatch is None and job.template == ledger.boot_template:
        ledger.stopwatch = (job.name, turn.now)
    ledger.open[job.name] = Opening(turn.now, ledger.waited_until(turn.now))
    if ledger.held:
        _book(turn, _draw(ledger.held, ledger.room[job.name]))
        _close_partial_if_empty(ledger)


def _job_ended(turn: Turn, job: JobState, before: Phase) -> None:
    ledger = turn.state.ledger
    turn.state.measuring.fresh_after = turn.now
    if before is not ENDING and (job.succeeded or before is RUNNING):
        sampled.note_end(turn)
    failure = job.record.failure if job.record else ""
    if failure or job.phase is FAILED:
        if not (job.blamed or job.dismissed) and (failure == "DeadlineExceeded" or not job.disrupted):
            backoff.note_failure(turn, turn.now - job.known_since)
        job.blamed = True
    elif before is not ENDING and (job.succeeded or job.phase is COMPLETE):
        started_at = job.known_since if job.started_at is None else job.started_at
        unclaimed = job.name in ledger.open or job.name in ledger.room
        found_none = ledger.waiting_since is None or ledger.waiting_since > started_at
        if unclaimed and job.name not in ledger.guessed and found_none and not ledger.held:
            backoff.note_idle_exit(turn, started_at)
        elif _confirm(turn, job, ended=True):
            backoff.note_success(turn)
    _hold_back(turn, job)
    ledger.forget(job.name)


def _hold_back(turn: Turn, job: JobState) -> None:
    """A stale reading may still show the messages that the Job took with the room it seems to have left."""
    ledger = turn.state.ledger
    if job.name in ledger.room and (job.succeeded or job.started_at is not None) and turn.state.stale:
        ledger.owed.append(Entry(ledger.room[job.name], turn.now + _OWED_S))


def _confirm(turn: Turn, job: JobState, *, ended: bool) -> bool:
    """The Job has had its work. Returns whether a take is known that could be its own."""
    ledger = turn.state.ledger
    unbooked = job.name in ledger.room and job.name not in ledger.guessed
    if unbooked and not ended and ledger.stopwatch and ledger.stopwatch[0] == job.name:
        learn_boot(ledger, turn.now)
    if not unbooked:
        _hold_back(turn, job)
    ledger.forget(job.name)
    turn.state.measuring.fresh_after = turn.now
    if not unbooked or _draw(ledger.held, ledger.capacity):
        return True
    youngest = next(reversed(ledger.guessed), None)
    if youngest and ledger.guessed[youngest] >= (job.started_at or job.known_since):
        del ledger.guessed[youngest]
        ledger.set_room(youngest, ledger.capacity)
        ledger.open[youngest] = Opening(turn.now, ledger.waited_until(turn.now))
        ledger.open.move_to_end(youngest, last=False)
        return True
    # Stale readings miss too many takes for a Job to be blamed for one.
    trusted = turn.state.stale
    ledger.owed.append(Entry(ledger.capacity, turn.now + _OWED_S, ended and not trusted))
    return trusted


def _take_in_readings(turn: Turn) -> None:
    state = turn.state
    ledger = state.ledger
    changed = resumed = False
    for record in turn.rules.triggers:
        trigger = state.triggers[record.key]
        before, reading = trigger.counted, trigger.reading
        if trigger.subscribed and turn.rules.claimed_when and ledger.reports_seen:
            trigger.subscribed = 0  # each will say when it is full
        elif trigger.subscribed:  # Only a Job that is up, or may be without our knowing, can be one.
            may_be_up = len(ledger.open) + state.count_workers(STARTING)
            trigger.subscribed = min(trigger.subscribed, may_be_up)
        if reading is before or (reading and reading.repeats(before)):
            continue
        if before is None and reading and reading.stale and sampled.predates_books(turn, trigger, reading):
            continue
        changed, trigger.counted, trigger.usable_from = True, reading, None
        if reading is None:
            continue
        if before is None or reading.gap_s is None:
            resumed = True
            trigger.unpaired.clear()
            busy = state.count_workers(RUNNING) - len(ledger.open)
            trigger.subscribed = max(min(reading.consumers - busy, len(ledger.open)), 0)
            continue
        takes = count_takes(trigger, before, reading, turn.now)
        if takes.seen:
            _take(turn, takes.seen * record.weight)
        if takes.unannounced and ledger.waiting_since is not None:
            hidden_jobs = takes.hidden * record.weight / ledger.capacity
            # Seconds lie between stale counts, so any running Job may have taken, unless acks would show it.
            add_doubt(ledger, len(ledger.open) if reading.stale and not reading.unacked else hidden_jobs)
    if resumed:
        _recount(turn)
    if changed:
        _check_unacked(turn, resumed)
        _run_waiting_clock(turn, resumed)


def _check_unacked(turn: Turn, resumed: bool) -> None:
    for record in turn.rules.triggers:
        trigger = turn.state.triggers[record.key]
        if trigger.counted and trigger.counted.unacked is not None and not record.reported:
            amount = sampled.unexplained_unacked(turn, trigger, record.weight)
            trigger.foreign += amount if resumed else _book(turn, amount)


def _recount(turn: Turn) -> None:
    """After a time without readings: Jobs were made for messages, so room beyond them has been used."""
    state, ledger = turn.state, turn.state.ledger
    demand = 0
    for record in turn.rules.triggers:
        reading = state.triggers[record.key].reading
        if reading is None:
            return
        demand += reading.ready * record.weight
    if turn.rules.buffer:
        demand += turn.rules.jobs_min * ledger.capacity
    beyond_minimum = (state.staying_workers - turn.rules.jobs_min) * ledger.capacity
    used = max(min(ledger.room_total - demand, beyond_minimum), 0)
    ledger.stopwatch = None
    booked = math.ceil((used - _book(turn, used)) / ledger.capacity)
    for trigger in state.triggers.values():
        trigger.subscribed = max(trigger.subscribed - booked, 0)


def _run_waiting_clock(turn: Turn, resumed: bool) -> None:
    ledger, waiting = turn.state.ledger, turn.state.waiting
    if waiting:
        if ledger.waiting_since is None or resumed:
            start_doubting(turn, resumed)
        if ledger.waiting_since is None:
            ledger.waiting_since = turn.now
        return
    if ledger.waiting_since is not None:
        ledger.waited_s = ledger.waited_until(turn.now)
        ledger.waiting_since, ledger.emptied_at, ledger.stopwatch = None, turn.now, None
    _close_partial_if_empty(ledger)


def _close_partial_if_empty(ledger: Ledger) -> None:
    """A worker that found fewer messages than it has room for gets on with those."""
    if ledger.partial and ledger.waiting_since is None:
        if ledger.partial in ledger.guessed:
            ledger.set_room(ledger.partial, 0)
        ledger.partial = ""


def _take(turn: Turn, amount: int) -> None:
    ledger = turn.state.ledger
    if ledger.owed:
        if ledger.owed[0].ended:
            backoff.note_success(turn)
        ledger.owed[0].ended = False
        amount -= _draw(ledger.owed, amount)
    rest = _book(turn, amount)
    # No more can be ours than our pending Jobs have room for.
    rest = min(rest, ledger.room_total - sum(entry.amount for entry in ledger.held))
    if rest > 0:
        ledger.held.append(Entry(rest, turn.now + HOLD_S))


def _book(turn: Turn, amount: int) -> int:
    """Fill the oldest running Jobs, and return what none has room for."""
    ledger = turn.state.ledger
    if amount and ledger.stopwatch:
        learn_boot(ledger, turn.now)
    while amount and ledger.open:
        name = next(iter(ledger.open))
        used = min(amount, ledger.room[name])
        amount -= used
        ledger.open[name] = Opening(turn.now, ledger.waited_until(turn.now))
        ledger.set_room(name, ledger.room[name] - used)
        ledger.guessed[name] = turn.now
        ledger.guessed.move_to_end(name)
        ledger.partial = name if name in ledger.room else ""
        if ledger.doubt:
            bound_doubt(turn)
    return amount


def _draw(entries: list[Entry], most: int) -> int:
    drawn = 0
    while entries and drawn < most:
        part = min(entries[0].amount, most - drawn)
        drawn += part
        entries[0].amount -= part
        if not entries[0].amount:
            del entries[0]
    return drawn


def _expire(turn: Turn) -> None:
    ledger = turn.state.ledger
    seen_since = turn.store.pods_seen_since
    while ledger.held and turn.reached(ledger.held[0].expires_at):
        if seen_since is None or turn.now < seen_since + HOLD_S:
            ledger.held[0].expires_at = turn.now + HOLD_S  # its taker may have started unseen
        else:
            # Somebody else consumes too, unless the Pod watch is even further behind.
            ledger.doubt += ledger.held.pop(0).amount / ledger.capacity
    while ledger.owed and turn.reached(ledger.owed[0].expires_at):
        since = ledger.owed[0].expires_at - _OWED_S
        if not reports_reach(turn, since) and not turn.reached(since + turn.rules.claim_timeout_s):
            return
        if ledger.owed.pop(0).ended:
            backoff.note_failure(turn)  # it succeeded, but the queue never moved
