"""`pendingPodConditions`: to KEDA's formulas, a Job is pending until one of its pods has them all."""

from collections.abc import Iterable

from jobtide.pipeline.stage import Turn
from jobtide.pipeline.store.job import FINISHED, JobState


def follow_pending(turn: Turn) -> None:
    state, conditions = turn.state, turn.rules.pending_pod_conditions
    polling = state.polling
    if conditions != polling.conditions:
        polling.conditions, polling.met = conditions, {}
        _look_at(turn, state.jobs.values() if conditions else ())
    elif conditions:
        _look_at(turn, (change.job for change in turn.changes))
    else:
        turn.rest(follow_pending)


def _look_at(turn: Turn, jobs: Iterable[JobState]) -> None:
    polling = turn.state.polling
    for job in jobs:
        met = any(all(each in pod.conditions for each in polling.conditions) for pod in job.pods.values())
        if met and job.phase not in FINISHED and job.name in turn.state.jobs:
            polling.met[job.name] = None
        else:
            polling.met.pop(job.name, None)


def pending_jobs(turn: Turn) -> int:
    state = turn.state
    return state.unfinished - len(state.polling.met) if state.polling.conditions else state.pending
