"""Counting by reports: a worker says that it has its work, through `claimedWhen` or a `job.claimed` event.

A report says which Job it was, so it corrects the ledger's guesses, and nothing needs to be estimated.
`claimedWhen` is the spec's promise that every worker reports. Events are no such promise: they are relied on
only while they keep up with the takes of the present template.
"""

from dataclasses import dataclass, field

from jobtide.pipeline.stage import Turn
from jobtide.pipeline.store.job import RUNNING, JobChange, JobState
from jobtide.pipeline.store.parts import part

_LAG_S = 10.0  # the longest that an event follows its take
_TEMPLATES_MAX = 8
_KUBELET_CONDITIONS = ("Ready", "ContainersReady")


@part
@dataclass(slots=True)
class Reports:
    template: str | None = None  # whose workers have been reporting
    condition: str = ""  # that running pods have been checked for
    signalling: list[str] = field(default_factory=list)  # the latest templates whose pods have shown it


def shows_claim(turn: Turn, job: JobState) -> bool:
    condition = turn.rules.claimed_when
    return any(condition in pod.conditions and pod.has_started and not pod.deleting for pod in job.live_pods)


def note_claim(turn: Turn, job: JobState, *, by_condition: bool) -> None:
    reports = turn.state.parts[Reports]
    if job.template == turn.rules.template:
        reports.template = job.template
    if by_condition and job.template not in reports.signalling:
        reports.signalling = [*reports.signalling[-_TEMPLATES_MAX:], job.template]


def note_success(turn: Turn, job: JobState) -> None:
    reports = turn.state.parts.get(Reports)
    if (
        reports
        and not job.claim_reported
        and job.template == reports.template
        and not turn.rules.claimed_when
    ):
        reports.template = None


def follow_edit(turn: Turn) -> None:
    state, condition = turn.state, turn.rules.claimed_when
    if (condition or Reports in state.parts) and state.parts[Reports].condition != condition:
        state.parts[Reports] = Reports(
            None if state.parts[Reports].condition else state.parts[Reports].template
        )
        state.parts[Reports].condition = condition
        turn.changes += tuple(
            JobChange(job := state.jobs[name], job.life) for name in state.by_phase[RUNNING]
        )


def workers_have_reported(turn: Turn) -> bool:
    reports = turn.state.parts.get(Reports)
    return reports is not None and reports.template == turn.rules.template


def claims_are_heard(turn: Turn) -> bool:
    if turn.rules.claimed_when:
        return True
    if not workers_have_reported(turn) or turn.store.reports_problem:
        return False
    unreported_at = next(iter(turn.state.ledger.guessed.values()), None)
    return unreported_at is None or not turn.reached(unreported_at + _LAG_S)


def silence_means_idle(turn: Turn, job: JobState) -> bool:
    """A condition that no pod of its template has ever shown may be misspelt, or unknown to that worker."""
    return (
        turn.rules.claimed_when in _KUBELET_CONDITIONS or job.template in turn.state.parts[Reports].signalling
    )
