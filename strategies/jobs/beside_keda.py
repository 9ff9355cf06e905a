"""Deciding on KEDA's own ScaledJobs.

In shadow only KEDA's Jobs run. A Job that jobtide would have made stays pending until KEDA makes one, which
takes its place, and claims and ends for it. If the work goes first, it is forgotten.
"""

from collections import OrderedDict
from dataclasses import dataclass, field

from jobtide.pipeline.stage import Turn
from jobtide.pipeline.store.job import JobState
from jobtide.pipeline.store.parts import part
from jobtide.strategies.jobs.count.formula import metrics_of
from jobtide.strategies.jobs.naming import job_number, name_prefix

HANDOVER_S = 2.0  # for KEDA to see its pause, and for the Jobs of its last poll to show
IMAGINED_MAX = 10_000  # for one ScaledJob; no quota or API server holds these back


@part
@dataclass(slots=True)
class Shadow:
    """The Jobs that jobtide would have made, beside KEDA's."""

    by_jobtide: int = 0
    by_keda: int = 0
    unmatched: OrderedDict[str, None] = field(default_factory=OrderedDict)  # KEDA has yet to make these
    matched: int = 0
    lead_s: float = 0.0  # from jobtide's decision to KEDA's Job, over all that are matched


@part
@dataclass(slots=True)
class Handover:
    ends_at: float = 0.0


def follow_keda(turn: Turn) -> None:
    state = turn.state
    shadow = state.parts[Shadow]
    state.creation.resend.clear()  # no watch will ever show them
    for change in turn.changes:
        if change.new and job_number(name_prefix(turn.record), change.job.name) is None:
            shadow.by_keda += 1
            if shadow.unmatched:
                shadow.matched += 1
                shadow.lead_s += turn.now - _forget_oldest(turn).known_since
    if shadow.unmatched and state.all_are_read and not metrics_of(turn):
        while shadow.unmatched and state.unfinished > turn.rules.jobs_min:
            _forget_oldest(turn)


def _forget_oldest(turn: Turn) -> JobState:
    job = turn.state.jobs[turn.state.parts[Shadow].unmatched.popitem(last=False)[0]]
    turn.state.settle_create(job.name)
    turn.store.remove_job(turn.record.uid, turn.namespace, job)
    return job


def bound_shadow(turn: Turn) -> None:
    if turn.plan:
        most = IMAGINED_MAX - len(turn.state.parts[Shadow].unmatched)
        turn.plan.limit(most, "AheadOfKeda", f"a shadow stays within {IMAGINED_MAX} Jobs of KEDA")


def await_handover(turn: Turn) -> None:
    handover = turn.state.parts[Handover]
    handover.ends_at = handover.ends_at or turn.now + HANDOVER_S
    if not turn.reached(handover.ends_at) and turn.plan:
        turn.plan.limit(0, "HandingOver", "KEDA may still be creating the Jobs of its last poll")
