"""Moving idle Jobs off a node that waits for them, since a warm Job might otherwise never end.

Such a Job is withdrawn as any idle one is, so a take calls that off. Whatever wanted it warm then makes
another, and the cordon sends that to the room that scale-down has found for it.
"""

from dataclasses import dataclass

from jobtide.pipeline.stage import Turn, wakes_on
from jobtide.pipeline.store.job import ENDING
from jobtide.pipeline.store.parts import part
from jobtide.strategies.jobs.act.delete import delete_jobs, known_idle
from jobtide.strategies.jobs.dispatch.jobs import observe

_LOOK_S = 5.0


@part
@dataclass(slots=True)
class Moves:
    look_at: float = 0.0


@wakes_on("reading", "job")
def move_idle_jobs(turn: Turn) -> None:
    state, awaited = turn.state, turn.store.scale_down.awaited_jobs.get(turn.record.uid)
    if not awaited or turn.halted or not turn.reached(state.parts[Moves].look_at):
        return
    state.parts[Moves].look_at = turn.now + _LOOK_S
    turn.reached(turn.now + _LOOK_S)
    # One at a time, and only once the last has been replaced, so that the others stay warm.
    if state.pending or state.count(ENDING):
        return
    dispatch = state.dispatch if turn.rules.strategy == "dispatch" else None
    for job in (state.jobs[name] for name in dispatch.idle) if dispatch else known_idle(turn):
        if job.name in awaited and job.record and not job.dismissed:
            node = awaited[job.name]
            delete_jobs(turn, [job], "NodeDraining", f"idle, and node {node} waits for it", {"node": node})
            if dispatch:
                observe(turn, dispatch, job)
            return
