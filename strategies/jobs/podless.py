"""Finding out why Jobs get no pods.

The API server accepts a Job whose pods it will refuse, for a quota or a policy. Only the Job controller
hears why, and tells of it in an Event.
"""

from jobtide.pipeline.commands import ExplainJob
from jobtide.pipeline.records.problem import Problem
from jobtide.pipeline.stage import Turn
from jobtide.pipeline.store.job import PODLESS
from jobtide.pipeline.store.scaled_job import Sent

_PATIENCE_S = 2.0
_INTERVAL_S = 5.0


def explain_podless(turn: Turn) -> None:
    state = turn.state
    reporting = state.reporting
    if turn.outcome and turn.outcome[0].kind == "explain":
        reporting.explaining = False
    if not state.by_phase[PODLESS] or turn.store.stopping:
        reporting.pod_refusal = reporting.explain_at = None
        return
    if turn.outcome and turn.outcome[0].kind == "explain" and turn.outcome[1].result == "done":
        outcome = turn.outcome[1]
        reporting.pod_refusal = Problem(outcome.reason, outcome.message) if outcome.reason else None
    if reporting.explain_at is None:
        reporting.explain_at = turn.now + _PATIENCE_S
    if not turn.reached(reporting.explain_at):
        return
    reporting.explain_at = turn.now + _INTERVAL_S
    turn.reached(reporting.explain_at)
    if reporting.explaining:
        return  # On a slow API server they would pile up, and each one reads all of a namespace's Events.
    for name in state.by_phase[PODLESS]:
        job = state.jobs[name]
        if job.record and not job.record.suspended and not job.record.active_pods and not job.pods:
            command = ExplainJob(turn.command_id(), turn.record.uid, turn.record.namespace, job.record.uid)
            turn.send(command, Sent("explain", name))
            reporting.explaining = True
            return
    reporting.pod_refusal = None
