"""Stopping when everything fails, so that a bad release doesn't move the queue to the dead letters.

Once a few messages have failed with no success between, one is tried at a time, after a growing pause. A
success, an edit of the template, or a Job that far outlives those that failed, lets all flow again.
"""

from jobtide.pipeline.records.problem import Problem
from jobtide.pipeline.stage import Turn
from jobtide.pipeline.store.dispatching import FAILURES_MAX, Breaker
from jobtide.pipeline.store.job import COMPLETE, FAILED, FINISHED, RUNNING, JobChange, JobState, Life

_PAUSE_S = 5.0  # it doubles from 1 s up to this, and stays there for a run of bad messages
_PATIENT_PROBES = 20
_PAUSE_MAX_S = 300.0
_OUTLIVED_MIN_S = 5.0
STOPPED = Problem(
    "BackingOff",
    f"{FAILURES_MAX} messages in a row have failed, so one is tried at a time until one succeeds",
)


def restore(turn: Turn, breaker: Breaker) -> None:
    breaker.template = turn.rules.template
    if breaker.template and turn.record.saved.stopped_template == breaker.template:
        breaker.failed, breaker.since, breaker.lifetime_s = [""] * FAILURES_MAX, turn.now, 2 * _PAUSE_S


def follow(turn: Turn, breaker: Breaker, change: JobChange) -> None:
    job, message = change.job, change.job.message
    if job.life is change.before or not (message and message.key) or job.template != turn.rules.template:
        return
    if job.phase is COMPLETE and not message.void_if:
        _close(breaker)
    elif job.life.is_fault or (job.phase is FAILED and not (message.void_if or was_disrupted(job))):
        if not breaker.failed or _assigned_at(job) < breaker.since:
            breaker.since = _assigned_at(job)
        breaker.lifetime_s = max(breaker.lifetime_s, turn.now - _began_at(job) if job.started_at else 0.0)
        if not breaker.is_open and message.key not in breaker.failed:
            breaker.failed.append(message.key)
        if breaker.probe in ("", job.name):
            breaker.probe, breaker.probe_at = "", turn.now + _pause_s(breaker.probes)


def was_disrupted(job: JobState) -> bool:
    """A deadline deletes a healthy pod too, but is the Job's own failure."""
    return job.disrupted and job.record is not None and job.record.failure == "BackoffLimitExceeded"


def _pause_s(probes: int) -> float:
    doublings = min(max(probes - _PATIENT_PROBES, 0), 8)
    return min(min(2.0 ** min(probes, 8), _PAUSE_S) * 2.0**doublings, _PAUSE_MAX_S)


def _assigned_at(job: JobState) -> float:
    return job.assigned_at or job.known_since


def _began_at(job: JobState) -> float:
    return max(job.started_at or 0.0, job.assigned_at)


def _close(breaker: Breaker) -> None:
    breaker.failed, breaker.lifetime_s, breaker.probe, breaker.probes = [], 0.0, "", 0


def review(turn: Turn, breaker: Breaker) -> None:
    if breaker.template != turn.rules.template and not turn.record.problem:
        breaker.template = turn.rules.template
        _close(breaker)
    running = turn.state.by_phase[RUNNING]
    if not (breaker.is_open and running and turn.reached(breaker.look_at)):
        return
    # Bad messages fail at once while good ones may take hours. A Job from before the failures says nothing.
    began_by = turn.now - max(2 * breaker.lifetime_s, _OUTLIVED_MIN_S)
    if any(
        job.assigned_at >= breaker.since and job.template == breaker.template and _began_at(job) <= began_by
        for job in map(turn.state.jobs.__getitem__, running)
    ):
        _close(breaker)
    else:
        breaker.look_at = turn.now + 1.0
        turn.reached(breaker.look_at)


def may_probe(turn: Turn, breaker: Breaker) -> bool:
    state = turn.state
    probe = state.jobs.get(breaker.probe)
    if probe and probe.phase not in FINISHED and not (probe.record and probe.record.deleting):
        return False
    # A Job that can't start is being tried all the while.
    faulty = map(state.worker, state.faulty)
    if any(job.life is Life.UNSTARTABLE and job.template == breaker.template for job in faulty):
        return False
    return turn.reached(breaker.probe_at)


def note_start(breaker: Breaker, job: JobState) -> None:
    if breaker.is_open:
        breaker.probe, breaker.probes = job.name, breaker.probes + 1
