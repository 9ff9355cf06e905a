"""Deleting Jobs, and seeing each delete through."""

from collections.abc import Sequence

from jobtide.pipeline.commands import DeleteJob, Guard
from jobtide.pipeline.events.process import CommandEnded
from jobtide.pipeline.stage import Turn
from jobtide.pipeline.store.job import JobState
from jobtide.pipeline.store.scaled_job import Sent

_RETRY_S = 5.0


def delete_jobs(
    turn: Turn,
    jobs: Sequence[JobState],
    reason: str,
    message: str,
    inputs: dict[str, object],
    *,
    if_unchanged: bool = False,
    foreground: bool = False,
) -> None:
    """With `if_unchanged`, a Job that has started or found work since we last heard of it stays."""
    if not jobs:
        return
    decision = turn.decide("jobs.delete", reason, message, jobs=[job.name for job in jobs], inputs=inputs)
    for job in jobs:
        assert job.record
        pods: tuple[Guard, ...] = ()
        if if_unchanged:
            pods = tuple(Guard(pod.name, pod.uid, pod.version) for pod in job.pods.values())
        # Deleting its pod changes the Job, so its own version guards only a Job that has none.
        guard = Guard(job.name, job.record.uid, job.record.version if if_unchanged and not pods else "")
        command = DeleteJob(
            turn.command_id(), turn.record.uid, turn.record.namespace, guard, pods, foreground
        )
        turn.send(command, Sent("delete", job.name, decision))
        turn.state.dismiss(job)
        turn.state.sweep.deletes += 1


def settle_delete(turn: Turn, sent: Sent, outcome: CommandEnded) -> None:
    state = turn.state
    state.sweep.deletes -= 1
    if outcome.result != "done":
        state.sweep.due_at = turn.now + _RETRY_S
    if outcome.result == "refused":
        turn.decide(
            "command.failed", outcome.reason, outcome.message, decision=sent.decision, jobs=[sent.job]
        )
    job = state.jobs.get(sent.job)
    if job:
        job.dismissed = job.deleted = outcome.result == "done"
        turn.changes.append(state.refresh_job(job, turn.now))
