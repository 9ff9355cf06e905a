"""What no proposal gets past."""

from pipeline.stage import Turn


def apply_limits(turn: Turn) -> None:
    plan, state = turn.plan, turn.state
    if plan is None:
        return
    creation = state.creation
    if not plan.count:
        # With nothing left to create there is nothing to try again, so the refusal is history.
        if creation.refusal and not plan.held and not creation.unsettled:
            creation.refusal, creation.refusals = None, 0
        return
    if turn.record.paused:
        plan.limit(0, "Paused", "the ScaledJob is paused by its annotation")
    maximum = turn.rules.jobs_max
    plan.limit(maximum - state.unfinished, "AtMaximum", f"maxReplicaCount allows {maximum} unfinished Jobs")
    if creation.refusal:
        # One Job at a time finds out whether the API server has changed its mind.
        edited = state.template_since == turn.now
        may_try = not creation.unsettled and (edited or turn.reached(creation.refused_until))
        plan.limit(int(may_try), creation.refusal.reason, creation.refusal.message)
