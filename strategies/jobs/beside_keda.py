"""Deciding on KEDA's own ScaledJobs.

In shadow only KEDA's Jobs run. A Job that jobtide would have made stays pending until KEDA makes one, which
takes its place, and claims and ends for it. If the work goes first, it is forgotten.
"""

from jobtide.pipeline.stage import Turn
from jobtide.pipeline.store.job import JobState
from jobtide.strategies.jobs.naming import job_number, name_prefix
from jobtide.strategies.jobs.polling import metrics_of

HANDOVER_S = 2.0  # for KEDA to see its pause, and for the Jobs of its last poll to show
IMAGINED_MAX = 10_000  # for one ScaledJob; no quota or API server holds these back


def follow_keda(turn: Turn) -> None:
    if turn.record.keda != "shadow":
        turn.rest(follow_keda)
        return
    state = turn.state
    shadow = state.shadow
    state.creation.resend.clear()  # no watch will ever show them
    for change in turn.changes:
        if change.new and job_number(name_prefix(turn.record), change.job.name) is None:
            shadow.by_keda += 1
            if shadow.unmatched:
                shadow.matched += 1
                shadow.lead_s += turn.now - _forget_oldest(turn).known_since
    if shadow.unmatched and all(each.reading for each in state.triggers.values()) and not metrics_of(turn):
        while shadow.unmatched and state.unfinished > turn.rules.jobs_min:
            _forget_oldest(turn)


def _forget_oldest(turn: Turn) -> JobState:
    job = turn.state.jobs[turn.state.shadow.unmatched.popitem(last=False)[0]]
    turn.state.settle_create(job.name)
    turn.store.remove_job(turn.record.uid, turn.namespace, job)
    return job


def bound_shadow(turn: Turn) -> None:
    if turn.record.keda != "shadow":
        turn.rest(bound_shadow)
        return
    if turn.plan:
        most = IMAGINED_MAX - len(turn.state.shadow.unmatched)
        turn.plan.limit(most, "AheadOfKeda", f"a shadow stays within {IMAGINED_MAX} Jobs of KEDA")


def await_handover(turn: Turn) -> None:
    if turn.record.keda != "takeover":
        turn.rest(await_handover)
        return
    state = turn.state
    if state.handover_at is None:
        state.handover_at = turn.now + HANDOVER_S
    if not turn.reached(state.handover_at) and turn.plan:
        turn.plan.limit(0, "HandingOver", "KEDA may still be creating the Jobs of its last poll")
