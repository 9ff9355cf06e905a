"""The ledger: which Jobs can still take work.

Every Job starts with room for one Job's worth of messages, and `exact` creates Jobs for the messages
that exceed all the room there is. So what matters is the total, not whose room is whose:

- A take is anonymous, and is booked on the oldest Job that has room and could have made it.
- A Job that turns out to have had work, because it says so or succeeds, though nothing was booked on it,
  swaps with the youngest guess.
- Room counts for as long as `Life.takes` says, and is written off after that.
- Claims belong to one attempt. When a pod fails, its Job has room again.

Under `parallelismMode: fit`, read "worker" for "Job" (see `fit`).
"""

from bisect import bisect_right
from collections import OrderedDict
from collections.abc import Callable

from jobtide.pipeline.records.scaled_job import SavedStatus
from jobtide.pipeline.stage import Result, Turn, wakes_on
from jobtide.pipeline.store.job import (
    AFTER_A_CRASH,
    COMPLETE,
    ENDING,
    FAILED,
    FINISHED,
    IN_INIT,
    LATER,
    NEVER,
    NOW,
    ONCE_STARTED,
    JobChange,
    JobState,
    Life,
)
from jobtide.pipeline.store.ledger import Entry, Ledger, Opening
from jobtide.strategies.jobs.count import fit, in_flight, reports
from jobtide.strategies.jobs.count.estimator import Estimator
from jobtide.strategies.jobs.measure import is_sampled, partitions_are_held, readings_reach
from jobtide.strategies.jobs.naming import job_number, name_prefix

HOLD_S = 2.0  # how far the Pod watch may be behind the broker, and a Job's failure behind its pod's
_OWED_S = 0.5  # how far the broker's counts may be behind a worker's word
_STILL_S = 30.0
_UNOWNED_MAX = 1000
_DOWN = (Life.BETWEEN_PODS, Life.RESTARTING, Life.FAILING, Life.CRASHED)


@wakes_on("job", "node")
def follow_jobs(turn: Turn) -> None:
    state = turn.state
    ledger = state.ledger
    if state.edited:
        _follow_edit(turn)
    if turn.changes:
        for change in fit.worker_changes(turn) if ledger.by_pod else turn.changes:
            _follow_job(turn, change)


def _follow_job(turn: Turn, change: JobChange) -> None:
    job, before, ledger = change.job, change.before, turn.state.ledger
    life = job.life
    if life.takes is NEVER:
        if life.phase is not before.phase and before.phase not in FINISHED:
            _job_ended(turn, job, before)
        return
    if job.succeeded:
        return
    if change.new:
        _give_room(turn, job)
    if life is not before or change.restarted:
        if life.takes is NOW and before.takes is IN_INIT:
            job.claimed_in_init = job.name in ledger.guessed or job.claim_reported
        if before not in _DOWN and (change.restarted or life in _DOWN or (before.is_up and not life.is_up)):
            _attempt_lost(turn, job, before)
        elif job.written_off and _gets_further(turn, job, before):
            _give_room(turn, job)
    if job.name in ledger.room:
        _file(turn, job)
    if change.claimed or (
        turn.rules.claimed_when and not job.claim_reported and reports.shows_claim(turn, job)
    ):
        job.claim_reported = True
        reports.note_claim(turn, job, by_condition=not change.claimed)
        if job.name not in ledger.guessed:
            turn.results.append(Result("reported", job.name))
        _confirm(turn, job, ended=False)


def _give_room(turn: Turn, job: JobState) -> None:
    # A dispatched Job has its message, whatever the spec says now.
    if not (job.message or (job.record and job.record.dispatched_by)):
        job.written_off = False
        turn.state.ledger.set_room(job.name, turn.state.ledger.capacity)


def _gets_further(turn: Turn, job: JobState, before: Life) -> bool:
    if job.life.is_fault:
        return False
    is_current = job.template == turn.rules.template
    return job.life.is_up or (is_current and before in _DOWN and job.life not in _DOWN)


def _file(turn: Turn, job: JobState) -> None:
    """Put a Job with room among those that can take work when it can."""
    ledger, name, takes = turn.state.ledger, job.name, job.life.takes
    if takes is LATER:
        ledger.unfile(name)
    elif takes is ONCE_STARTED or takes is AFTER_A_CRASH:
        clock = ledger.starting if takes is ONCE_STARTED else ledger.crashed
        if name not in clock:
            ledger.unfile(name)
            clock[name] = turn.now
    elif name not in (takers := ledger.open if takes is NOW else ledger.initializing):
        ledger.unfile(name)
        takers[name] = ledger.opening(turn.now)
        turn.results.append(Result("started", name))
        if ledger.held:
            book(turn, _draw(ledger.held, ledger.room[name]))
            close_partial(ledger)


def _attempt_lost(turn: Turn, job: JobState, before: Life) -> None:
    state = turn.state
    if not job.disrupted:
        _note_crash(turn, job)
    pods = job.live_pods
    if any(pod.others_run or (pod.init_ran and job.claimed_in_init) for pod in pods if not pod.deleting):
        return  # what it has claimed may well be in that pod still
    state.ledger.forget(job.name)
    if before.is_up:
        in_flight.note_stop(turn)
    job.claim_reported = job.claimed_in_init = False
    job.lost_attempt_at = state.fresh_after = turn.now
    # A Job that fails on a template since replaced is no help to waiting messages.
    job.written_off = True
    if job.template == turn.rules.template or job.life.takes is NOW:
        _give_room(turn, job)


def _note_crash(turn: Turn, job: JobState) -> None:
    turn.results.append(Result("crashed", job.name, turn.now - (job.started_at or turn.now)))


def _job_ended(turn: Turn, job: JobState, before: Life) -> None:
    ledger = turn.state.ledger
    turn.state.fresh_after = turn.now
    if before.phase is not ENDING and (job.succeeded or before.is_up):
        in_flight.note_stop(turn)
    failure = job.record.failure if job.record else ""
    if failure or job.phase is FAILED:
        if not (job.blamed or job.dismissed) and (failure == "DeadlineExceeded" or not job.disrupted):
            if before not in _DOWN or job.disrupted:
                _note_crash(turn, job)
            turn.results.append(Result("failed", job.name, turn.now - job.known_since))
        job.blamed = True
    elif before.phase is not ENDING and (job.succeeded or job.phase is COMPLETE):
        started_at = job.known_since if job.started_at is None else job.started_at
        unclaimed = job.name in ledger.room and job.name not in ledger.guessed
        found_none = ledger.waiting_since is None or ledger.waiting_since > started_at
        if unclaimed and found_none and not ledger.held:
            turn.results.append(Result("idle", job.name, turn.now - started_at))
        else:
            reports.note_success(turn, job)
            if _confirm(turn, job, ended=True):
                turn.results.append(Result("succeeded", job.name))
    _hold_back(turn, job)
    ledger.forget(job.name)


def _hold_back(turn: Turn, job: JobState) -> None:
    """A stale reading may still show the messages that the Job took with the room it seems to have left."""
    ledger = turn.state.ledger
    if job.name in ledger.room and (job.succeeded or job.started_at is not None) and turn.state.stale:
        ledger.owed.append(Entry(ledger.room[job.name], turn.now + _OWED_S))


def _confirm(turn: Turn, job: JobState, *, ended: bool) -> bool:
    """The Job has had its work. Returns whether a take is known that could be its own."""
    state = turn.state
    ledger = state.ledger
    unbooked = job.name in ledger.room and job.name not in ledger.guessed
    if not unbooked:
        _hold_back(turn, job)
        if ended and state.partitioned and not (job.name in ledger.guessed or job.claim_reported):
            # It was written off during long work, and the commit that ends that is no other Job's take.
            ledger.owed.append(Entry(ledger.capacity, turn.now + _OWED_S))
    ledger.forget(job.name)
    state.fresh_after = ledger.untouched_since = turn.now
    if not unbooked or _draw(ledger.held, ledger.capacity):
        return True
    youngest = next(reversed(ledger.guessed), None)
    # A start is told of late. If this swap is wrong, the other Job's own report will mend it.
    could_take_from = (job.started_at or job.known_since) - (0.0 if ended else HOLD_S)
    if youngest and ledger.guessed[youngest] >= could_take_from:
        del ledger.guessed[youngest]
        _reopen(turn, state.worker(youngest))
        return True
    ledger.owed.append(Entry(ledger.capacity, turn.now + _OWED_S, job.name if ended else ""))
    return False


def _reopen(turn: Turn, job: JobState) -> None:
    ledger = turn.state.ledger
    ledger.set_room(job.name, ledger.capacity)
    if job.life.is_up:
        takers = ledger.open if job.life.takes is NOW else ledger.initializing
        takers[job.name] = ledger.opening(turn.now)
        takers.move_to_end(job.name, last=False)
    else:
        _file(turn, job)


def take(turn: Turn, amount: int) -> int:
    """Workers have taken this much. Returns the part that no Job of ours has room for."""
    ledger = turn.state.ledger
    ledger.untouched_since = turn.now
    if ledger.owed:
        for entry in ledger.owed[: -(-amount // ledger.capacity)]:
            if entry.ended:
                turn.results.append(Result("succeeded", entry.ended))
                entry.ended = ""
        amount -= _draw(ledger.owed, amount)
    rest = book(turn, amount)
    if not (rest and ledger.room_total):
        return rest
    if (held := min(rest, ledger.room_total - sum(entry.amount for entry in ledger.held))) <= 0:
        return rest
    ledger.held.append(Entry(held, turn.now + HOLD_S))
    return rest - held


def book(turn: Turn, amount: int) -> int:
    """Fill the oldest Jobs that could have taken it, and return what none has room for.

    Running Jobs come first: had their init containers been the takers, they would have no room left.
    """
    ledger = turn.state.ledger
    while amount and (takers := ledger.open or ledger.initializing):
        name = next(iter(takers))
        used = min(amount, ledger.room[name])
        amount -= used
        turn.results.append(Result("took", name, turn.now - takers[name].time))
        ledger.set_room(name, ledger.room[name] - used)
        ledger.guessed[name] = turn.now
        ledger.guessed.move_to_end(name)
        ledger.partial = ""
        if name in ledger.room:
            ledger.partial, takers[name] = name, ledger.opening(turn.now)
    return amount


def close_partial(ledger: Ledger) -> None:
    """A worker that found fewer messages than it has room for gets on with those."""
    if ledger.partial and ledger.waiting_since is None:
        if ledger.partial in ledger.guessed:
            ledger.set_room(ledger.partial, 0)
        ledger.partial = ""


def _draw(entries: list[Entry], most: int) -> int:
    drawn = 0
    while entries and drawn < most:
        part = min(entries[0].amount, most - drawn)
        drawn += part
        entries[0].amount -= part
        if not entries[0].amount:
            del entries[0]
    return drawn


def expire(turn: Turn) -> int:
    """Give up on takes and claims that have found no counterpart. Returns how much was taken by nobody."""
    ledger, unexplained = turn.state.ledger, 0
    seen_since = turn.store.pods_seen_since
    while ledger.held and turn.reached(ledger.held[0].expires_at):
        if seen_since is None or turn.now < seen_since + HOLD_S:
            ledger.held[0].expires_at = turn.now + HOLD_S  # its taker may have started unseen
        else:
            unexplained += ledger.held.pop(0).amount
    # A watch can be late without a sign, so a Job that succeeds with no take may yet have made one of these.
    if unexplained:
        ledger.unowned.append(Entry(unexplained, turn.now + turn.rules.claim_timeout_s))
    while ledger.unowned and (ledger.unowned[0].expires_at < turn.now or len(ledger.unowned) > _UNOWNED_MAX):
        del ledger.unowned[0]
    while ledger.owed and turn.reached(ledger.owed[0].expires_at):
        since = ledger.owed[0].expires_at - _OWED_S
        if not readings_reach(turn, since) and not turn.reached(since + turn.rules.claim_timeout_s):
            break
        if job := ledger.owed.pop(0).ended:
            if _draw(ledger.unowned, ledger.capacity) or _take_may_be_hidden(turn, since):
                turn.results.append(Result("succeeded", job))
            else:
                turn.results.append(Result("missed" if _others_had_lag(turn, job) else "fruitless", job))
    return unexplained


def _others_had_lag(turn: Turn, name: str) -> bool:
    """They have its partitions still, or have taken from them since the Job started."""
    job, took_at = turn.state.job_of(name), turn.state.parts[Estimator].took_at
    have_taken = job is not None and turn.state.partitioned and took_at > (job.started_at or job.known_since)
    return have_taken or partitions_are_held(turn)


def _take_may_be_hidden(turn: Turn, ended_at: float) -> bool:
    """Samples miss too many takes for a Job to be blamed for one, unless they have long stood still."""
    is_moving = ended_at < turn.state.ledger.moved_at + _STILL_S
    return not turn.state.all_are_read or (is_moving and any(map(is_sampled, turn.state.readings)))


@wakes_on()
def write_off_late(turn: Turn) -> None:
    """Room counts only for so long."""
    state, timeout_s = turn.state, turn.rules.claim_timeout_s
    ledger = state.ledger
    for clock, patience_s in ((ledger.starting, timeout_s), (ledger.crashed, HOLD_S)):
        while clock and turn.reached(clock[name := next(iter(clock))] + patience_s):
            seen_since = turn.now if turn.store.pods_seen_since is None else turn.store.pods_seen_since
            if not state.waiting and not turn.reached(seen_since + HOLD_S):
                break  # it may have started unseen, and no message is the worse for waiting to see
            _write_off(turn, state.worker(name))
    _write_off_unused(turn, ledger.open)
    _write_off_unused(turn, ledger.initializing)


def _write_off_unused(turn: Turn, takers: OrderedDict[str, Opening]) -> None:
    """Either the Job is broken, or its take went unseen. `claimTimeout` of waiting messages settles both."""
    ledger = turn.state.ledger
    while takers and ledger.waiting_since is not None:
        name = next(iter(takers))
        waited_s = ledger.waited_s - takers[name].waited_s
        if not turn.reached(ledger.waiting_since + turn.rules.claim_timeout_s - waited_s):
            return
        turn.results.append(Result("unused", name, turn.now - takers[name].time))
        ledger.set_room(name, 0)


def _write_off(turn: Turn, job: JobState) -> None:
    job.written_off = job.name not in turn.state.ledger.guessed
    turn.state.ledger.set_room(job.name, 0)


def _follow_edit(turn: Turn) -> None:
    state, rules = turn.state, turn.rules
    ledger = state.ledger
    if turn.record.problem and ledger.capacity:
        return  # an invalid spec says nothing of capacity or template
    if not ledger.capacity:
        _restore(turn)
    elif ledger.capacity != rules.capacity:
        for name, room in list(ledger.room.items()):
            ledger.set_room(name, rules.capacity if room == ledger.capacity else 0)
        ledger.capacity, ledger.held, ledger.owed = rules.capacity, [], []
    if ledger.by_pod != bool(rules.fit_pods_max):
        unclaimed = {name.partition("/")[0] for name in ledger.room}
        for job in state.jobs.values():
            ledger.forget(job.name)
            state.remove_workers(job)
        _open_rooms(turn, lambda name: name not in unclaimed)
    if state.unfinished > state.unfinished_by_template.get(rules.template, 0) and not turn.record.problem:
        for job in map(state.worker, list(ledger.room)):
            is_broken = job.life is Life.BLOCKED or (job.lost_attempt_at and job.life.takes is not NOW)
            if is_broken and job.template != rules.template:
                _write_off(turn, job)
    reports.follow_edit(turn)


def _restore(turn: Turn) -> None:
    """From the Jobs, and from the status that the last process wrote."""
    state, saved, prefix = turn.state, turn.record.saved, name_prefix(turn.record)
    state.ledger.capacity, state.ledger.untouched_since = turn.rules.capacity, turn.now
    # Numbers above this are tried from the lowest, since a create of the last process may still land.
    state.creation.sequence = saved.sequence
    _open_rooms(turn, lambda name: _had_claimed(saved, job_number(prefix, name) or 0))
    turn.results.clear()  # they didn't start just now
    # Claims that were reported while the cluster was being listed.
    turn.changes += tuple(JobChange(job, job.life) for job in state.jobs.values() if job.claim_reported)


def _open_rooms(turn: Turn, had_claimed: Callable[[str], bool]) -> None:
    state, prefix = turn.state, name_prefix(turn.record)
    state.ledger.by_pod = bool(turn.rules.fit_pods_max)
    for _, name in sorted((job_number(prefix, name) or 0, name) for name in state.jobs):
        job = state.jobs[name]
        if state.ledger.by_pod and not job.is_over:
            state.add_workers(job, fit.workers_needed(job))
            fit.move_workers(turn, job)
        if not (job.record and job.record.dispatched_by):
            for worker in job.workers if state.ledger.by_pod else (job,):
                _open_room(turn, worker, had_claimed(name))


def _open_room(turn: Turn, job: JobState, had_claimed: bool) -> None:
    if job.life.takes is NEVER or job.succeeded:
        return
    if job.claim_reported or reports.shows_claim(turn, job):
        job.claim_reported = True
        reports.note_claim(turn, job, by_condition=False)
        return
    # Without a Pod watch, a Job looks pending until its pod is reported again.
    is_unreported = not turn.store.pod_watch and not job.pods
    if not (had_claimed and (job.may_hold_work or is_unreported)):
        _give_room(turn, job)
        _file(turn, job)


def _had_claimed(saved: SavedStatus, number: int) -> bool:
    index = bisect_right(saved.unclaimed, number, key=lambda numbers: numbers[0])
    return 0 < number <= saved.sequence and not (index and number <= saved.unclaimed[index - 1][1])
