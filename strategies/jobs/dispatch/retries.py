"""Whether a message whose Job has ended gets another, and what its dead letter says if not."""

from dataclasses import dataclass, replace

from jobtide.pipeline.records.workload import Assignment, JobRecord
from jobtide.pipeline.stage import Turn
from jobtide.pipeline.store.job import JobState
from jobtide.strategies.conditions import timestamp
from jobtide.strategies.jobs.dispatch.breaker import was_disrupted
from jobtide.strategies.jobs.report.health import how_it_failed

OUTDATED = ("outdated",)  # for whom the deadline of a Job is set that is ended for a mended template
DISRUPTIONS_MAX = 10  # past this they use up attempts: the message itself may be what fills the node


@dataclass(frozen=True, slots=True)
class Retry:
    message: Assignment
    at: float
    reason: str
    words: str
    inputs: dict[str, object]


def plan(turn: Turn, job: JobState, record: JobRecord, message: Assignment) -> Retry | None:
    if turn.rules.strategy != "dispatch" or not record.ended:
        return None
    retries = turn.rules.retries
    inputs: dict[str, object] = {"attempt": message.attempt, "attempts": retries.attempts, "delaySeconds": 0}
    if excuse := _excuse(job, record, message):
        again = replace(message, reruns=message.reruns + 1)
        return Retry(again, 0.0, excuse[0], f"{job.name} {excuse[1]}, which uses up no attempt", inputs)
    if (
        record.ended == "Complete"
        or record.failure == "PodFailurePolicy"
        or message.attempt >= retries.attempts
    ):
        return None
    delay_s = min(retries.delay_s * 2.0 ** min(message.attempt - 1, 64), retries.delay_max_s)
    # The cluster's clock counts only where we didn't see the end, and it tells whole seconds.
    ended_at = (
        job.phase_since if job.phase_since > job.known_since else min(record.ended_at + 1, job.phase_since)
    )
    words = (
        f"{job.name} has failed: {how_it_failed(job)}; attempt {message.attempt + 1} follows in {delay_s:g} s"
    )
    again = replace(message, attempt=message.attempt + 1)
    return Retry(again, ended_at + delay_s, "JobFailed", words, inputs | {"delaySeconds": delay_s})


def _excuse(job: JobState, record: JobRecord, message: Assignment) -> tuple[str, str] | None:
    if message.void_if == record.ended:
        return "NeverRead", "had ended before its message came"
    if record.ended == "Failed" and OUTDATED in (record.deadline_for, job.deadline_for):
        return "TemplateOutdated", "was failing on an earlier template"
    if was_disrupted(job) and message.reruns < DISRUPTIONS_MAX:
        return "Disrupted", "lost its pod to an eviction or a preemption"
    return None


def evidence(turn: Turn, job: JobState) -> tuple[tuple[str, str], ...]:
    record, message = job.record, job.message
    assert record
    assert message
    code, reason = job.last_exit or ("", "")
    times = {
        "published": message.published_at,
        "started": record.started_at,
        "failed": record.ended_at or turn.now,
    }
    known = {
        "job": job.name,
        "attempts": str(message.attempt),
        "exit-code": str(code),
        "container-reason": reason,
        "job-reason": record.failure,
        **{f"{name}-at": timestamp(time) for name, time in times.items() if time > 0},
    }
    return tuple((name, value) for name, value in known.items() if value)
