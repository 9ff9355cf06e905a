"""The warm Jobs of dispatch. jobtide knows which have no message, so it may delete any that are too many."""

from dataclasses import dataclass, field

from jobtide.pipeline.stage import Plan, Turn
from jobtide.pipeline.store.dispatching import Dispatching
from jobtide.pipeline.store.job import FINISHED, JobState
from jobtide.pipeline.store.parts import part
from jobtide.strategies.jobs.act.create import UNSETTLED_MAX, start_jobs
from jobtide.strategies.jobs.act.delete import GRACE_S, delete_jobs
from jobtide.strategies.jobs.allocate.backoff import Round
from jobtide.strategies.jobs.dispatch import jobs
from jobtide.strategies.jobs.warm.pool import warm_size

_RETRY_S = 1.0


@part
@dataclass(slots=True)
class Standby:
    exits: Round = field(default_factory=Round)  # of warm Jobs that never got a message
    surplus_since: float | None = None
    sweep_at: float = 0.0


def keep_warm(turn: Turn) -> None:
    state, rules, dispatch = turn.state, turn.rules, turn.state.dispatch
    assert dispatch
    minimum = rules.jobs_min - (0 if rules.buffer else state.unfinished - len(dispatch.idle))
    wanted = max(minimum, warm_size(state), 0) if rules.strategy == "dispatch" else 0
    if not (wanted or dispatch.idle) or turn.halted:
        return
    standby = state.parts[Standby]
    if state.edited:
        standby.exits, standby.sweep_at = Round(), 0.0
    for change in turn.changes:
        job = change.job
        has_ended = job.phase in FINISHED and change.before.phase not in FINISHED
        if has_ended and job.message == jobs.IDLE and not job.dismissed:
            standby.exits.join(turn.now, job.known_since)  # the time that it lasted counts as pause
    _shrink(turn, dispatch, standby, wanted)
    _grow(turn, dispatch, wanted - len(dispatch.idle) - standby.exits.kept_places(turn), wanted > minimum)


def _grow(turn: Turn, dispatch: Dispatching, count: int, is_for_target: bool) -> None:
    state, creation = turn.state, turn.state.creation
    promised = jobs.promised(turn, dispatch)
    count = min(
        count, turn.rules.jobs_max - state.unfinished - max(promised, len(dispatch.held), turn.waiting or 0)
    )
    if creation.refusal:
        count = min(count, not creation.unsettled and turn.reached(creation.refused_until))
    if (count := min(count, UNSETTLED_MAX - len(creation.unsettled))) > 0:
        plan = Plan(0, count, "TargetWait" if is_for_target else "BelowMinimum", {"idle": len(dispatch.idle)})
        for job in start_jobs(turn, plan, count):
            job.message, dispatch.idle[job.name] = jobs.IDLE, None


def _shrink(turn: Turn, dispatch: Dispatching, standby: Standby, wanted: int) -> None:
    state = turn.state
    if len(dispatch.idle) <= wanted:
        standby.surplus_since = None
    elif standby.surplus_since is None:
        standby.surplus_since = turn.now
    is_surplus = standby.surplus_since is not None and turn.reached(standby.surplus_since + GRACE_S)
    is_outdated = state.unfinished > state.unfinished_by_template.get(turn.rules.template, 0)
    if not (dispatch.idle and (is_surplus or is_outdated) and turn.reached(standby.sweep_at)):
        return
    idle = [
        job
        for name in dispatch.idle
        if (job := state.jobs[name]).record and not job.is_over and not job.dismissed
    ]
    outdated = [job for job in idle if job.template != turn.rules.template]
    _delete(
        turn, dispatch, outdated, "TemplateOutdated", "made from an earlier template, and without a message"
    )
    if is_surplus and not outdated:
        _delete(turn, dispatch, idle[wanted:], "WorkGone", f"{wanted} warm Jobs are wanted now")
    standby.sweep_at = turn.now + _RETRY_S
    if outdated or is_surplus:
        turn.reached(standby.sweep_at)


def _delete(turn: Turn, dispatch: Dispatching, gone: list[JobState], reason: str, message: str) -> None:
    delete_jobs(turn, gone, reason, message, {"idle": len(dispatch.idle)})
    for job in gone:
        jobs.observe(turn, dispatch, job)
