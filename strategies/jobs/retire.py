"""Taking back Jobs that have no work and are no longer wanted.

Only two kinds qualify: a Job whose pod has never started, and one whose worker says, through
`claimedWhen`, that it has no work. A guess in the ledger can keep a Job, but never condemns one.
"""

from collections import Counter
from itertools import chain

from jobtide.pipeline.stage import Turn
from jobtide.pipeline.store.job import COMPLETE, ENDING, FAILED, FINISHED, PENDING, RUNNING, JobState
from jobtide.strategies.jobs.delete import delete_jobs
from jobtide.strategies.jobs.history import trim_history
from jobtide.strategies.jobs.levels import level_of
from jobtide.strategies.jobs.measure import readings_are_fresh

GRACE_S = 10.0
_SWEEP_INTERVAL_S = 1.0  # a sweep looks at every candidate, so events must not set its pace
_REST_S = 30.0  # more, when the last found nothing and no Job has changed since
_KUBELET_CONDITIONS = ("Ready", "ContainersReady")


def sweep(turn: Turn) -> None:
    state, rules, record = turn.state, turn.rules, turn.record
    search = state.sweep
    if record.paused or record.problem or record.keda == "shadow" or turn.store.stopping:
        search.surplus_since, search.idle_outdated = None, 0
        turn.rest(sweep)
        return
    outdated = state.unfinished > state.unfinished_by_template.get(rules.template, 0)
    rollout = outdated and rules.rollout_immediate
    withdrawal = rules.strategy == "exact" and _withdrawal_is_due(turn, outdated)
    history = (
        len(state.by_phase[COMPLETE]) > rules.successful_kept
        or len(state.by_phase[FAILED]) > rules.failed_kept
    )
    if not withdrawal:
        search.idle_outdated = 0
        if not (rollout or history):
            search.stirred = True
            return
    if not search.stirred:
        lately_edited = search.due_at <= state.template_since + GRACE_S + _SWEEP_INTERVAL_S
        search.stirred = bool(turn.changes or turn.outcome or lately_edited)
    if search.deletes or not turn.reached(search.due_at if search.stirred else search.due_at + _REST_S):
        return
    if rollout:
        _roll_out(turn)
    elif withdrawal:
        _withdraw(turn)
    if history:
        trim_history(turn)
    search.due_at, search.stirred = turn.now + _SWEEP_INTERVAL_S, bool(search.idle_outdated)
    turn.reached(search.due_at if search.stirred else search.due_at + _REST_S)


def _roll_out(turn: Turn) -> None:
    jobs = [
        job
        for job in turn.state.jobs.values()
        if job.phase not in FINISHED and job.phase is not ENDING and _is_outdated(turn, job)
    ]
    message = "the template has changed, and rollout.strategy is immediate"
    inputs: dict[str, object] = {"template": turn.rules.template}
    delete_jobs(turn, jobs, "Rollout", message, inputs, foreground=turn.rules.rollout_foreground)


def _withdrawal_is_due(turn: Turn, outdated: bool) -> bool:
    state, rules = turn.state, turn.rules
    candidates = _pending_workers(turn) if rules.fit_pods_max or state.dispatch else state.pending
    if rules.claimed_when:
        candidates += len(state.ledger.open)
    # Mostly each of them has a message waiting for it.
    all_needed = (state.demand or 0) >= candidates * rules.capacity and state.staying <= rules.jobs_max
    if all_needed or not candidates or not _may_go(turn, 1, candidates, state.staying):
        state.sweep.surplus_since = None
    else:
        if state.sweep.surplus_since is None:
            state.sweep.surplus_since = turn.now
        if _surplus_is_due(turn):
            return True
    return outdated and candidates != 0 and _edit_is_due(turn)


def _surplus_is_due(turn: Turn) -> bool:
    since = turn.state.sweep.surplus_since
    return since is not None and turn.reached(since + GRACE_S)


def _edit_is_due(turn: Turn) -> bool:
    return turn.reached(turn.state.template_since + GRACE_S)


def _pending_workers(turn: Turn) -> int:
    state = turn.state
    pending = state.staying_workers - state.seats[RUNNING] if state.ledger.by_seat else state.pending
    if state.pending_dispatched:  # Jobs from before an edit have their work already
        jobs = (state.jobs[name] for name in state.pending_dispatched)
        pending -= sum(len(job.seats) or 1 for job in jobs)
    return pending


def _may_go(turn: Turn, workers: int, without_work: int, staying: int) -> bool:
    """Whether a Job with so many workers can be spared. None can on an unknown or reported depth."""
    demand, rules = turn.state.demand, turn.rules
    if demand is None:
        return False
    surplus = without_work + demand // -rules.capacity - (rules.jobs_min if rules.buffer else 0)
    return staying > rules.jobs_max or (workers <= surplus and staying > max(rules.jobs_min, level_of(turn)))


def _unneeded(turn: Turn, candidates: list[JobState], without_work: int) -> list[JobState]:
    gone: list[JobState] = []
    for job in candidates:
        workers = len(job.seats) or 1
        if _may_go(turn, workers, without_work, turn.state.staying - len(gone)):
            gone.append(job)
            without_work -= workers
    return gone


def _withdraw(turn: Turn) -> None:
    state, rules = turn.state, turn.rules
    pending = (state.jobs[name] for name in chain.from_iterable(state.by_phase[phase] for phase in PENDING))
    unstarted = [job for job in pending if _never_started(job)]
    idle = _known_idle(turn)
    above_minimum = (len(state.ledger.room) if rules.buffer else state.staying) - rules.jobs_min
    inputs: dict[str, object] = {
        "ready": state.waiting,
        "unfinished": state.unfinished,
        "min": rules.jobs_min,
    }

    gone: list[JobState] = []
    if _edit_is_due(turn):
        gone = [job for job in unstarted if _is_outdated(turn, job)]
        stale = [job for job in idle if _is_outdated(turn, job)]
        retired = stale[: max(above_minimum - len(gone), 0)]
        state.sweep.idle_outdated = len(stale)
        gone += retired
        message = "made from an earlier template, and without work"
        delete_jobs(turn, gone, "TemplateOutdated", message, inputs, if_unchanged=True)
        if retired:
            state.sweep.idle_outdated -= len(retired)
    if not gone and _surplus_is_due(turn) and readings_are_fresh(turn):
        # Those that are furthest from starting go first, and of those the youngest.
        unstarted.reverse()
        unstarted.sort(key=lambda job: (PENDING.index(job.phase), -job.known_since))
        without_work = _pending_workers(turn) + sum(len(job.seats) or 1 for job in idle)
        gone = _unneeded(turn, [*unstarted, *idle], without_work)
        message = "no message is left for them"
        delete_jobs(turn, gone, "WorkGone", message, inputs, if_unchanged=True)


def _is_outdated(turn: Turn, job: JobState) -> bool:
    return job.record is not None and not job.dismissed and job.template != turn.rules.template


def _never_started(job: JobState) -> bool:
    """A pod on a node may be running before anyone is told, unless its kubelet says that it can't."""
    record = job.record
    return (
        record is not None
        and not record.dispatched_by  # it has its work, started or not
        and not job.dismissed
        and job.started_at is None
        and not record.ended_pods
        and record.active_pods <= len(job.pods)  # or the Pod watch is behind
        and all(
            pod.version and pod.phase == "Pending" and (pod.stuck or not pod.node)
            for pod in job.pods.values()
        )
    )


def _known_idle(turn: Turn) -> list[JobState]:
    """A condition lags the take behind it, so the queues must have been still for a while too."""
    state, rules = turn.state, turn.rules
    ledger = state.ledger
    last_guess = next(reversed(ledger.guessed.values()), None)
    if (
        not rules.claimed_when
        or not turn.store.pod_watch
        or any(trigger.reported for trigger in rules.triggers)
        or state.stale
        or state.waiting
        or turn.now < ledger.emptied_at + GRACE_S
        or (last_guess is not None and turn.now < last_guess + rules.claim_timeout_s)
        or ledger.held
        or any(each.reading is None or each.unpaired for each in state.triggers.values())
    ):
        return []
    idle = Counter(name.partition("/")[0] for name in reversed(ledger.open) if name not in ledger.guessed)
    jobs = (job for name, count in idle.items() if count == _workers_left(job := state.jobs[name]))
    # A condition that no pod of its template has ever shown may be misspelt, or unknown to that worker.
    trusted = rules.claimed_when in _KUBELET_CONDITIONS
    return [
        job
        for job in jobs
        if job.record
        and not (job.dismissed or job.record.dispatched_by)
        and (trusted or job.template in ledger.signalling)
    ]


def _workers_left(job: JobState) -> int:
    return sum(not seat.succeeded for seat in job.seats) if job.seats else 1
