"""What no proposal gets past."""

from jobtide.pipeline.records.problem import Problem
from jobtide.pipeline.stage import Turn

PAUSED = Problem("Paused", "the ScaledJob is paused by its annotation")
_REFUSAL_PAUSE_S = 1.0
_REFUSAL_PAUSE_MAX_S = 5.0


def note_refusal(turn: Turn, problem: Problem) -> None:
    creation = turn.state.creation
    creation.refusal = problem
    if turn.now >= creation.refused_until:
        creation.refusals += 1
        creation.refused_until = turn.now + min(creation.refusals * _REFUSAL_PAUSE_S, _REFUSAL_PAUSE_MAX_S)


def apply_limits(turn: Turn) -> None:
    plan, creation = turn.plan, turn.state.creation
    if plan is None:
        return
    if not plan.count:
        # With nothing left to create there is nothing to try again, so the refusal is history.
        if creation.refusal and not plan.held and not creation.unsettled:
            creation.refusal, creation.refusals = None, 0
        return
    if turn.record.paused:
        plan.limit(0, PAUSED.reason, PAUSED.message)
    state, maximum = turn.state, turn.rules.jobs_max
    if plan.count > (room := maximum - state.unfinished):
        plan.limit(room, "AtMaximum", f"maxReplicaCount allows {maximum} unfinished Jobs")
    if creation.refusal:
        # One Job at a time finds out whether the API server has changed its mind.
        edited = state.template_since == turn.now
        may_try = not creation.unsettled and (edited or turn.reached(creation.refused_until))
        plan.limit(int(may_try), creation.refusal.reason, creation.refusal.message)
