"""Deleting Jobs: those that have no work and are no longer wanted, those of a rollout, and old history.

A Job is withdrawn only if it surely has no work: `Life` says that it can't have any, or its worker says so
through `claimedWhen`, or it is broken and no message has left the queue since it first ran. A guess in the
ledger can keep a Job, but never condemns one.
"""

from bisect import bisect_right
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import chain
from operator import itemgetter

from jobtide.pipeline.commands import DeleteJob, Guard
from jobtide.pipeline.events.process import CommandEnded
from jobtide.pipeline.stage import Turn, wakes_on
from jobtide.pipeline.store.job import (
    COMPLETE,
    ENDING,
    FAILED,
    FINISHED,
    PENDING,
    STARTING,
    JobState,
    Life,
    life_of_pod,
)
from jobtide.pipeline.store.parts import part
from jobtide.pipeline.store.scaled_job import Sent
from jobtide.strategies.jobs.allocate.limits import level_of
from jobtide.strategies.jobs.count.reports import silence_means_idle
from jobtide.strategies.jobs.measure import is_sampled, readings_are_fresh
from jobtide.strategies.jobs.naming import job_number, name_prefix
from jobtide.strategies.jobs.report.health import is_unstartable
from jobtide.strategies.jobs.warm.pool import standby_size

GRACE_S = 10.0
_SWEEP_INTERVAL_S = 1.0  # a sweep looks at every candidate, so events must not set its pace
_REST_S = 30.0  # more, when the last found nothing and no Job has changed since
_RETRY_S = 5.0
_HISTORY_BATCH_MAX = 1000


@part
@dataclass(slots=True)
class Sweep:
    due_at: float = 0.0
    deletes: int = 0  # in flight
    surplus_since: float | None = None
    cleared: int = 0  # times in a row that overdue Jobs have had to make room


@wakes_on("reading", "job")
def sweep(turn: Turn) -> None:
    state, rules, record, search = turn.state, turn.rules, turn.record, turn.state.parts[Sweep]
    may_be_spare = rules.strategy == "exact" and (state.demand or 0) < state.pending * rules.capacity
    if turn.is_short and not (may_be_spare or search.surplus_since or state.faulty):
        return  # the rest can wait for the whole turn
    if record.paused or record.problem or record.keda == "shadow" or turn.store.stopping:
        search.surplus_since, state.creation.to_replace = None, 0
        return
    outdated = state.unfinished > state.unfinished_by_template.get(rules.template, 0)
    rollout = outdated and rules.rollout_immediate
    if state.staying > state.pending or state.initializing:
        search.cleared = 0
    overdue = state.pending != 0 and _some_are_overdue(turn)
    broken = overdue or (outdated and bool(state.faulty))
    withdrawal = rules.strategy == "exact" and _withdrawal_is_due(turn, search, outdated)
    history = (
        len(state.by_phase[COMPLETE]) > rules.successful_kept
        or len(state.by_phase[FAILED]) > rules.failed_kept
    )
    if not withdrawal:
        state.creation.to_replace = 0
        if not (rollout or history or broken):
            state.stirred = True
            return
    if state.edited and broken:
        search.due_at, state.stirred = min(search.due_at, turn.now), True
    if not state.stirred:
        lately_edited = search.due_at <= state.template_since + GRACE_S + _SWEEP_INTERVAL_S
        state.stirred = lately_edited or overdue
    if search.deletes or not turn.reached(search.due_at if state.stirred else search.due_at + _REST_S):
        return
    if rollout:
        _roll_out(turn)
    else:
        if broken:
            _replace_broken(turn, search)
        if withdrawal and not search.deletes:
            _withdraw(turn, search)
    if history:
        _trim_history(turn)
    search.due_at, state.stirred = turn.now + _SWEEP_INTERVAL_S, overdue or bool(state.creation.to_replace)
    turn.reached(search.due_at if state.stirred else search.due_at + _REST_S)


def _roll_out(turn: Turn) -> None:
    jobs = [
        job
        for job in turn.state.jobs.values()
        if job.phase not in FINISHED and job.phase is not ENDING and _is_outdated(turn, job)
    ]
    message = "the template has changed, and rollout.strategy is immediate"
    delete_jobs(turn, jobs, "Rollout", message, {"template": turn.rules.template})


def _some_are_overdue(turn: Turn) -> bool:
    """Whether there are Jobs on nodes that are no longer counted on, while their successors are wanted."""
    state = turn.state
    on_nodes = state.by_phase[STARTING]
    if not on_nodes or turn.rules.strategy != "exact" or not (state.waiting or turn.rules.buffer):
        return False
    ledger = state.ledger
    return state.count_workers(STARTING) > len(ledger.starting) + len(ledger.crashed) + state.initializing


def _replace_broken(turn: Turn, search: Sweep) -> None:
    state, rules = turn.state, turn.rules
    broken = [job for job in _pending(turn) if job.life is not Life.UNSTARTABLE and job.life.is_fault]
    mended = [job for job in broken if _is_outdated(turn, job) and _has_no_work(turn, job)]
    message = "made from an earlier template, and failing without work"
    delete_jobs(turn, mended, "TemplateOutdated", message)
    if mended or rules.strategy != "exact" or not (state.waiting or rules.buffer):
        return
    on_nodes = (state.jobs[name] for name in state.by_phase[STARTING])
    overdue = [job for job in on_nodes if _is_written_off(job) and _has_no_work(turn, job)]
    gone = [job for job in overdue if job.life is Life.UNSTARTABLE]
    # The others may only be pulling a large image. So the oldest stay, one for each message, unless they
    # fill the maximum; and then each time after twice as long, or the pull might never end.
    slow = [job for job in overdue if job.life is Life.STARTING]
    gone += slow[max(-(-(state.demand or 0) // rules.capacity), rules.jobs_min, 1) :]
    if not gone and state.unfinished >= rules.jobs_max and not state.ledger.room:
        patience_s = rules.claim_timeout_s * 2 ** min(search.cleared, 16)
        gone = [job for job in overdue if turn.reached(job.phase_since + patience_s)]
        search.cleared += bool(gone)
    delete_jobs(turn, gone, "StartOverdue", "not running after claimTimeout, and without work")


def _is_written_off(job: JobState) -> bool:
    return all(worker.written_off for worker in job.workers or (job,))


def _withdrawal_is_due(turn: Turn, search: Sweep, outdated: bool) -> bool:
    state, rules = turn.state, turn.rules
    candidates = _pending_workers(turn) if rules.fit_pods_max or state.dispatch else state.pending
    if rules.claimed_when:
        candidates += len(state.ledger.open)
    # Mostly each of them has a message waiting for it.
    all_needed = (state.demand or 0) >= candidates * rules.capacity and state.staying <= rules.jobs_max
    if all_needed or not candidates or not _may_go(turn, 1, candidates, state.staying):
        search.surplus_since = None
    else:
        if search.surplus_since is None:
            search.surplus_since = turn.now
        if _surplus_is_due(turn, search):
            return True
    return outdated and candidates != 0 and _edit_is_due(turn)


def _surplus_is_due(turn: Turn, search: Sweep) -> bool:
    return search.surplus_since is not None and turn.reached(search.surplus_since + GRACE_S)


def _edit_is_due(turn: Turn) -> bool:
    return turn.reached(turn.state.template_since + GRACE_S)


def _pending(turn: Turn) -> Iterable[JobState]:
    state = turn.state
    return (state.jobs[name] for name in chain.from_iterable(state.by_phase[phase] for phase in PENDING))


def _pending_workers(turn: Turn) -> int:
    state = turn.state
    # Jobs from before an edit have their work already.
    dispatched = sum(len(state.jobs[name].workers) or 1 for name in state.pending_dispatched)
    return state.count_workers(*PENDING) - dispatched


def _may_go(turn: Turn, workers: int, without_work: int, staying: int) -> bool:
    """Whether a Job with so many workers can be spared. None can on an unknown or reported depth."""
    demand, rules = turn.state.demand, turn.rules
    if demand is None:
        return False
    surplus = without_work + demand // -rules.capacity - standby_size(turn)
    return staying > rules.jobs_max or (workers <= surplus and staying > max(rules.jobs_min, level_of(turn)))


def _withdraw(turn: Turn, search: Sweep) -> None:
    state, rules = turn.state, turn.rules
    pending = list(_pending(turn))
    # A pod that is merely starting may be running before anyone is told.
    held_up = (job for job in pending if job.life is not Life.STARTING or is_unstartable(state, job))
    unstarted = [job for job in held_up if _has_no_work(turn, job)]
    idle = known_idle(turn)
    gone: list[JobState] = []
    if _edit_is_due(turn):
        gone = [job for job in unstarted if _is_outdated(turn, job)]
        stale = [job for job in idle if _is_outdated(turn, job)]
        above_minimum = (len(state.ledger.room) if rules.buffer else state.staying) - rules.jobs_min
        retired = stale[: max(above_minimum - len(gone), 0)]
        state.creation.to_replace = len(stale) - len(retired)
        gone += retired
        delete_jobs(turn, gone, "TemplateOutdated", "made from an earlier template, and without work")
    if gone or not _surplus_is_due(turn, search) or not readings_are_fresh(turn):
        return
    # One that has run stays, for its logs. Those furthest from starting go first, and of those the youngest.
    unstarted = [job for job in reversed(unstarted) if _never_ran(job)]
    unstarted.sort(key=lambda job: (PENDING.index(job.phase), -job.known_since))
    workers = (worker for job in (*pending, *idle) for worker in job.workers or (job,))
    without_work = sum(worker.name in state.ledger.room for worker in workers)
    for job in (*unstarted, *idle):
        counted = sum(worker.name in state.ledger.room for worker in job.workers or (job,))
        if _may_go(turn, counted, without_work, state.staying - len(gone)):
            gone.append(job)
            without_work -= counted
    delete_jobs(turn, gone, "WorkGone", "no message is left for them")


def _is_outdated(turn: Turn, job: JobState) -> bool:
    return job.record is not None and not job.dismissed and job.template != turn.rules.template


def _never_ran(job: JobState) -> bool:
    return job.started_at is None and not job.lost_attempt_at and not (job.record and job.record.ended_pods)


def _has_no_work(turn: Turn, job: JobState) -> bool:
    record, pods = job.record, job.live_pods
    if record is None or record.dispatched_by or job.dismissed or not turn.store.pod_watch:
        return False
    # An evicted pod is gone, but stays in the Job's count. A live pod's version guards the deletion.
    has_unseen_end = not pods and record.ended_pods > len(job.pods)
    if record.active_pods > len(pods) or has_unseen_end or record.succeeded_pods:
        return False  # the Pod watch is behind, or some of its work is done
    if any(life_of_pod(pod) in (Life.STARTING, Life.INITIALIZING) for pod in pods) and len(pods) > 1:
        return False
    return not job.may_hold_work or (job.life.is_fault and _queue_is_untouched(turn, job))


def _queue_is_untouched(turn: Turn, job: JobState) -> bool:
    """Messages have waited since before it was made, and none has been taken, so it can't have one."""
    state = turn.state
    # An arrival can hide a take from a probe. That is too likely a way for an init container to lose one.
    needs_arrivals = any(pod.init_ran for pod in job.live_pods)
    return (
        state.ledger.waiting_since is not None
        and state.ledger.untouched_since <= job.known_since
        and bool(job.decision)
        and state.demand is not None
        and readings_are_fresh(turn)
        and not any(trigger.recheck_at for trigger in state.triggers.values())
        and not any(each.level or is_sampled(each) for each in state.readings)
        and not (needs_arrivals and any(each.arrivals is None for each in state.readings))
    )


def known_idle(turn: Turn) -> list[JobState]:
    """A condition lags the take behind it, so the queues must have been still for a while too."""
    state, rules = turn.state, turn.rules
    ledger = state.ledger
    last_guess = next(reversed(ledger.guessed.values()), None)
    if (
        not rules.claimed_when
        or not turn.store.pod_watch
        or state.demand != 0
        or state.stale
        or turn.now < ledger.emptied_at + GRACE_S
        or (last_guess is not None and turn.now < last_guess + rules.claim_timeout_s)
        or ledger.held
        or any(trigger.recheck_at for trigger in state.triggers.values())
    ):
        return []
    idle = Counter(name.partition("/")[0] for name in reversed(ledger.open) if name not in ledger.guessed)
    jobs = (job for name, count in idle.items() if count == _workers_left(job := state.jobs[name]))
    return [
        job for job in jobs if job.record and job.pods and not job.dismissed and silence_means_idle(turn, job)
    ]


def _workers_left(job: JobState) -> int:
    return sum(not worker.succeeded for worker in job.workers) if job.workers else 1


def _trim_history(turn: Turn) -> None:
    state, prefix = turn.state, name_prefix(turn.record)
    # A Job's number must be in the status before its name goes, or a restart would give it out again.
    saved = max(state.creation.saved_sequence, turn.record.saved.sequence)
    for phase, kept in ((COMPLETE, turn.rules.successful_kept), (FAILED, turn.rules.failed_kept)):
        ended = state.history[phase].order
        excess = min(len(ended) - kept, _HISTORY_BATCH_MAX)
        if excess <= 0:
            continue
        # Of those that ended in the same second, the lowest numbers go first.
        edge = bisect_right(ended, ended[excess - 1][0], key=itemgetter(0))
        oldest = sorted((time, job_number(prefix, name) or 0, name) for time, name in ended[:edge])[:excess]
        jobs = [state.jobs[name] for _, number, name in oldest if number <= saved]
        inputs: dict[str, object] = {"finished": len(ended), "limit": kept}
        delete_jobs(turn, jobs, "HistoryLimit", f"{len(ended)} {phase}, and {kept} are kept", inputs)


def delete_jobs(
    turn: Turn, jobs: Sequence[JobState], reason: str, message: str, inputs: dict[str, object] | None = None
) -> None:
    """A withdrawal is called off if the Job has started, or found work, since we last heard of it."""
    if not jobs:
        return
    inputs = inputs or {"ready": turn.waiting, "unfinished": turn.unfinished, "min": turn.rules.jobs_min}
    is_withdrawal = reason not in ("Rollout", "HistoryLimit")
    foreground = reason == "Rollout" and turn.rules.rollout_foreground
    decision = turn.decide("jobs.delete", reason, message, jobs=[job.name for job in jobs], inputs=inputs)
    for job in jobs:
        assert job.record
        # A warm Job of dispatch gets its work by a change of the Job itself.
        by_pod = is_withdrawal and not job.record.dispatched_by
        pods = tuple(Guard(pod.name, pod.uid, pod.version) for pod in job.live_pods if by_pod)
        # Deleting its pod changes the Job, so its own version guards only a Job that has none.
        guard = Guard(job.name, job.record.uid, job.record.version if is_withdrawal and not pods else "")
        command = DeleteJob(turn.command_id(), turn.record.uid, turn.namespace, guard, pods, foreground)
        turn.send(command, Sent("delete", job.name, decision))
        turn.state.dismiss(job)
        turn.state.parts[Sweep].deletes += 1


def settle_delete(turn: Turn, sent: Sent, outcome: CommandEnded) -> None:
    state = turn.state
    search = state.parts[Sweep]
    search.deletes -= 1
    if outcome.result != "done":
        search.due_at = turn.now + _RETRY_S
    if outcome.result == "refused":
        turn.tell_refusal(sent, outcome)
    if job := state.jobs.get(sent.job):
        job.dismissed = job.deleted = outcome.result == "done"
        turn.changes += (state.refresh_job(job, turn.now),)
