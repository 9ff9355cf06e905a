"""Whether work gets done: the one verdict that the Ready condition, and so every view, shows.

What is wrong with the spec, a trigger or a create says so by itself, for as long as it lasts. Jobs are
different: between two failures all looks well. So a fault of theirs stands until there is proof of the
opposite, which `_PROOFS` names for each reason, and until no Job's life is a fault.

To add a reason, call `_blame` with it, and give it a row there unless a start is proof enough.
"""

from dataclasses import dataclass
from typing import Literal

from jobtide.pipeline.commands import ExplainJob
from jobtide.pipeline.records.problem import Problem
from jobtide.pipeline.stage import Result, Turn, wakes_on
from jobtide.pipeline.store.job import (
    COMPLETE,
    FAILED,
    LATER,
    ONCE_STARTED,
    PODLESS,
    RUNNING,
    STARTING,
    UNSCHEDULED,
    JobState,
    Life,
)
from jobtide.pipeline.store.parts import part
from jobtide.pipeline.store.scaled_job import ScaledJobState, Sent
from jobtide.strategies.conditions import timestamp
from jobtide.strategies.jobs.allocate.backoff import Backoff, backoff_warning, suspects_poison
from jobtide.strategies.jobs.count.consumers import prefetch_warning

_Proof = Literal["success", "take", "start", "progress"]
_PROOFS: dict[str, _Proof] = {
    **dict.fromkeys(("CrashLoopBackOff", "ContainerFailed", "JobsFailing", "PoisonMessage"), "success"),
    "MessagesNotTaken": "take",
    # The Job that is named has got further, or has gone.
    **dict.fromkeys(("Unschedulable", "Suspended", "NoPod", "QuotaExceeded", "PodRefused"), "progress"),
}
_NO_POD = (Life.PODLESS, Life.ELSEWHERE, Life.BETWEEN_PODS)
_FIRST_CHECK_S = 2.0
_CHECK_S = 5.0
_SLOW_START_S = 6.0  # the kubelet tells of a volume or a network that it can't set up only in an Event
_EXPLAIN_MAX_S = 60.0
_ONE_FAILURE_S, _TWO_FAILURES_S = 10.0, 3.0  # without a success, before they are a fault
_LONG_RUN_S = 60.0  # a run this long, and twice that of the failures, does for a success


@part
@dataclass(slots=True)
class Health:
    restored: bool = False
    fault: Problem | None = None
    job: str = ""  # to look at
    since: str = ""
    template: str = ""
    proven: bool = False

    failures: int = 0  # since the last success
    succeeded_at: float = 0.0
    first_failed_at: float = 0.0
    last_failure: tuple[str, str] = ("", "")  # the Job, and how
    long_run_s: float = _LONG_RUN_S

    runner: str = ""  # the first Job to run since the last failure

    started_at: float = 0.0  # when a Job last began to run
    unstartable: str | None = None  # a template whose pods the kubelet complains of, until one starts
    check_at: float | None = None
    explain_at: float | None = 0.0  # None while an `ExplainJob` is under way


def verdict_of(state: ScaledJobState) -> Problem | None:
    """Why it isn't Ready."""
    invalid = state.record.problem if state.record else None
    unread = next((each.problem for each in state.triggers.values() if each.problem), None)
    undelivered = state.dispatch.problem if state.dispatch else None
    refusal, failing = state.creation.refusal, job_fault_of(state)
    if failing and refusal and refusal.reason == "Timeout":
        refusal = None  # one lost reply says less than Jobs that fail
    return state.fault or invalid or unread or refusal or undelivered or failing


def job_fault_of(state: ScaledJobState) -> Problem | None:
    health = state.parts.get(Health)
    return health.fault if health else None


def is_unstartable(state: ScaledJobState, job: JobState) -> bool:
    """Whether a pod that seems to be starting has the fault that an Event has shown in one like it."""
    return job.template == state.parts[Health].unstartable


def warning_of(state: ScaledJobState) -> Problem | None:
    """What works, but worse than was asked for."""
    is_exact = state.record is not None and state.record.rules.strategy == "exact"
    trigger = next((each.warning for each in state.triggers.values() if each.warning), None)
    if is_exact:
        return backoff_warning(state) or prefetch_warning(state) or trigger
    return (state.dispatch.warning if state.dispatch else None) or trigger


@wakes_on("reading", "job")
def judge_health(turn: Turn) -> None:
    state = turn.state
    health = state.parts[Health]
    if not health.restored:
        _restore(turn, health)
    for result in turn.results:
        _note_result(turn, health, result)
    for change in turn.changes:
        if change.job.phase is RUNNING and change.before.phase is not RUNNING:
            health.started_at = turn.now
            if health.fault or health.failures:
                health.proven |= _proof_of(health) == "start"
                health.runner = health.runner if health.runner in state.by_phase[RUNNING] else change.job.name
    if turn.outcome and turn.outcome[0].kind == "explain":
        _note_complaint(turn, health)
    if health.fault and _is_mended(turn, health, health.fault):
        health.fault, health.job, health.since = None, "", ""
        health.check_at = turn.now
    if state.faulty:
        _blame_faulty(turn, health)
    elif health.failures or health.fault or Backoff in state.parts:
        _blame_failures(turn, health)
    if turn.is_short:
        return
    if not state.pending or turn.store.stopping:
        health.check_at = None
        return
    health.check_at = health.check_at or turn.now + _FIRST_CHECK_S
    if turn.reached(health.check_at):
        health.check_at = turn.now + _CHECK_S
        turn.reached(health.check_at)
        _check_pending(turn, health)


def _blame(turn: Turn, health: Health, reason: str, job: str, words: str) -> None:
    job = job.partition("/")[0]
    if job != health.job or health.fault is None or health.fault.reason != reason:
        health.proven = False
    health.since = health.since or timestamp(turn.now)
    health.job, health.template = job, turn.rules.template
    health.fault = Problem(reason, f"Job {job} {words} (since {health.since})")


def _restore(turn: Turn, health: Health) -> None:
    """A restart is no proof either."""
    health.restored = True
    saved, history = turn.record.saved, turn.state.history
    ready = next((each for each in saved.conditions if each.type == "Ready" and each.status == "False"), None)
    if ready and saved.failing_job:
        health.fault, health.job = Problem(ready.reason, ready.message), saved.failing_job
        health.since, health.template = ready.since, saved.template
        health.runner = next(reversed(turn.state.by_phase[RUNNING]), "")
        succeeded, failed = (history[phase].order[-1:] for phase in (COMPLETE, FAILED))
        health.proven = succeeded > failed and timestamp(succeeded[0][0]) > ready.since


def _note_result(turn: Turn, health: Health, result: Result) -> None:
    kind = result.kind
    if kind == "succeeded" or (kind == "idle" and not turn.waiting):
        job = turn.state.job_of(result.job)
        # The last Jobs of a good release say nothing for the bad one that follows it.
        if not (health.fault and job and job.template != health.template == turn.rules.template):
            health.failures, health.proven, health.succeeded_at = 0, True, turn.now
    elif kind in ("crashed", "fruitless"):
        if not health.failures:
            health.first_failed_at, health.long_run_s = turn.now, _LONG_RUN_S
        health.failures += 1
        health.long_run_s = max(health.long_run_s, 2 * result.seconds)
        name = result.job.partition("/")[0]
        how = how_it_failed(turn.state.jobs.get(name)) if kind == "crashed" else "it took no message"
        health.last_failure, health.runner = (name, how), ""
        health.proven &= _proof_of(health) != "success"
    elif kind == "started":
        if health.unstartable and turn.state.worker(result.job).template == health.unstartable:
            health.unstartable = None
    elif kind in ("took", "reported"):
        health.proven |= _proof_of(health) == "take"
    elif kind == "unused" and _is_sure_of_takes(turn, result):
        words = "has run for claimTimeout without taking a message; does it read this queue?"
        _blame(turn, health, "MessagesNotTaken", result.job, words)


def how_it_failed(job: JobState | None) -> str:
    details = (pod.detail for pod in reversed(job.pods.values()) if pod.detail) if job else iter(())
    return next(details, job.record.failure if job and job.record else "") or "its worker has failed"


def _is_sure_of_takes(turn: Turn, unused: Result) -> bool:
    """A partition's lag falls only with a commit, which may come at the end of long work."""
    return (
        turn.state.ledger.untouched_since <= turn.now - unused.seconds
        and turn.state.worker(unused.job).phase is RUNNING
        and turn.state.all_are_read
        and all(each.arrivals is not None and not each.partitions for each in turn.state.readings)
    )


def _proof_of(health: Health) -> _Proof:
    return _PROOFS.get(health.fault.reason, "start") if health.fault else "start"


def _is_mended(turn: Turn, health: Health, fault: Problem) -> bool:
    state, proof = turn.state, _proof_of(health)
    named = state.jobs.get(health.job)
    is_held_up = named is not None and named.life.takes in (LATER, ONCE_STARTED)
    if proof == "progress":
        waits_in = UNSCHEDULED if fault.reason == "Unschedulable" else PODLESS
        return named is None or named.phase is not waits_in
    if state.faulty or suspects_poison(state) or (proof == "start" and is_held_up):
        return False
    is_edited = health.template != turn.rules.template
    return health.proven or (is_edited and not state.waiting and not state.staying)


def _blame_faulty(turn: Turn, health: Health) -> None:
    state = turn.state
    name = health.job if health.job in state.faulty else next(iter(state.faulty))
    worker = state.worker(name)
    pod = next((each for each in worker.live_pods if each.stuck or each.crashed), None)
    if pod is None:
        _blame(turn, health, "JobsFailing", name, f"loses pod after pod: {how_it_failed(worker)}")
        return
    what = "crashes" if pod.crashed else "can't start"
    stays = "; it may hold a message, so jobtide leaves it" if worker.may_hold_work else ""
    reason = pod.stuck or "CrashLoopBackOff"
    _blame(turn, health, reason, name, f"{what}: {pod.detail or reason}{stays}")


def _blame_failures(turn: Turn, health: Health) -> None:
    state, (job, how) = turn.state, health.last_failure
    has_worked = health.succeeded_at > max(state.template_since, health.first_failed_at - _LONG_RUN_S)
    # Its Jobs worked until a moment ago, and only one message is left, over and over.
    is_alone = has_worked and health.failures > 2 and (state.waiting or 0) + state.busy_workers == 1
    if turn.rules.strategy != "dispatch" and (suspects_poison(state) or is_alone):
        words = "is the latest to fail among others that succeed, so a message seems to be failing"
        _blame(turn, health, "PoisonMessage", job, f"{words}: {how}")
        return
    if (health.fault is None or _proof_of(health) == "success") and _has_run_long(turn, health):
        health.failures, health.proven = 0, True
        turn.reached(turn.now + _FIRST_CHECK_S)
    if not health.failures or (
        health.fault and health.fault.reason == "CrashLoopBackOff" and job == health.job
    ):
        return
    is_repeated = health.failures > 1 or health.fault is not None
    is_stopped = state.dispatch is not None and state.dispatch.breaker.is_open
    patience_s = 0.0 if is_stopped else _TWO_FAILURES_S if is_repeated else _ONE_FAILURE_S
    is_undone = state.waiting or turn.rules.strategy == "dispatch"  # whose failed message isn't in the queue
    if (is_repeated or is_undone) and turn.reached(health.first_failed_at + patience_s):
        _blame(turn, health, "JobsFailing", job, f"is the latest to fail, and none has succeeded: {how}")


def _has_run_long(turn: Turn, health: Health) -> bool:
    """Work may take hours, and a warm Job may get none."""
    state, name = turn.state, health.runner
    if (health.proven and not health.failures) or name not in state.by_phase[RUNNING]:
        return False
    is_at_work = name not in state.ledger.room or not state.waiting
    return is_at_work and turn.reached(state.jobs[name].phase_since + health.long_run_s)


def _check_pending(turn: Turn, health: Health) -> None:
    """Look at the Job that has waited longest for a pod, for a node, and for its start."""
    state = turn.state
    for phase, lives in (
        (STARTING, (Life.STARTING,)),
        (UNSCHEDULED, (Life.UNSCHEDULED,)),
        (PODLESS, _NO_POD),
    ):
        jobs = (state.jobs[name] for name in state.by_phase[phase])
        job = next((each for each in jobs if each.life in lives and each.record), None)
        if job is None:
            continue
        _ask_why(turn, health, job)
        if health.fault is None and turn.now >= job.phase_since + turn.rules.claim_timeout_s:
            _blame(turn, health, *_overdue(job))


def _overdue(job: JobState) -> tuple[str, str, str]:
    if job.phase is STARTING:
        return "StartOverdue", job.name, "has been on a node for claimTimeout without starting"
    if job.phase is UNSCHEDULED:
        return "Unschedulable", job.name, f"has had no node for claimTimeout{why_unscheduled(job)}"
    if job.record and job.record.suspended:
        return "Suspended", job.name, "has been suspended for claimTimeout"
    return "NoPod", job.name, "has had no pod for claimTimeout"


def why_unscheduled(job: JobState) -> str:
    """The scheduler's words, if it has said anything, to end a sentence with."""
    return next((f": {pod.detail}" for pod in job.live_pods if pod.detail), "")


def _ask_why(turn: Turn, health: Health, job: JobState) -> None:
    """A refused pod and a volume that can't be mounted are told of only in Events, which are dear to list."""
    record, age_s, pods = job.record, turn.now - job.phase_since, job.live_pods
    assert record
    if health.explain_at is None or turn.now < health.explain_at:
        return
    if job.phase is PODLESS:
        if record.suspended or record.active_pods or record.managed_elsewhere or pods:
            return
    elif job.phase is not STARTING or age_s < _SLOW_START_S or health.started_at > job.phase_since:
        return
    pod = next((each.uid for each in pods if each.node), "")
    command = ExplainJob(turn.command_id(), turn.record.uid, turn.namespace, record.uid, pod)
    turn.send(command, Sent("explain", job.name))
    health.explain_at = None


def _note_complaint(turn: Turn, health: Health) -> None:
    assert turn.outcome
    sent, outcome = turn.outcome
    job = turn.state.jobs.get(sent.job)
    is_starting = job is not None and job.life is Life.STARTING
    health.explain_at = (
        turn.now + min((turn.now - job.phase_since) / 2, _EXPLAIN_MAX_S) if job and is_starting else 0.0
    )
    if job and outcome.result == "done" and outcome.reason and (is_starting or job.phase is PODLESS):
        what = "can't start" if is_starting else "gets no pod"
        if is_starting:
            health.unstartable = job.template
        _blame(turn, health, outcome.reason, job.name, f"{what}: {outcome.message}")
