"""Decisions and parts of a status in words, for the log, the terminal and the dashboard alike."""

from collections.abc import Mapping
from typing import Any, NamedTuple


class Wording(NamedTuple):
    lead: str  # of its line in the log
    event: str = ""  # the reason of its Kubernetes Event
    last: str = "Decision"  # its heading in `explain`
    is_trouble: bool = False
    is_warning: bool = False


DECISIONS = {
    "jobs.create": Wording("Creating {jobs}", "JobsCreated", "Last create"),
    "jobs.delete": Wording("Deleting {jobs}", "JobsDeleted", "Last delete"),
    "jobs.held": Wording("Work waits", "JobsHeld", "Last hold", True),
    "jobs.deadline": Wording("Setting a deadline"),
    "message.rejected": Wording("Dead-lettering a message", "MessageRejected", "Last reject", True, True),
    "message.retry": Wording("Retrying a message", "MessageRetried", "Last retry", True),
    "message.dead-letter": Wording("Dead-lettered a message", "MessageDeadLettered", "Last dead", True, True),
    "message.duplicate": Wording("Skipping a duplicate", "MessageDuplicate", "Last skip"),
    "message.handover": Wording("Handing messages to {jobs}", last="Last handover"),
    "command.failed": Wording("Refused", "CommandFailed", "Last refusal", True, True),
    "node.cordon": Wording("Cordoning node {node}", "ScaleDownCordoned"),
    "node.drain": Wording("Draining node {node}", "ScaleDownEvicting"),
    "node.reopen": Wording("Reopening node {node}", "ScaleDownReopened", is_trouble=True),
    "node.remove": Wording("Giving back node {node}", "ScaleDownRemoving"),
}
CUSTOM = Wording("{type}")  # a stage's own
_PHASES = {"podless": "without a pod", "unscheduled": "waiting for a node"}  # the others are their own words

_OUTCOMES = {
    "succeeded": "succeeded",
    "retried": "retried",
    "deadLettered": "dead-lettered",
    "duplicates": "skipped as duplicates",
    "awaitingRetry": "waiting for a retry",
    "awaitingOrder": "waiting for their key",
}
_ALWAYS = ("succeeded", "deadLettered")


def phases_text(counts: Mapping[str, int]) -> str:
    return ", ".join(f"{count} {_PHASES.get(phase, phase)}" for phase, count in counts.items() if count)


def commands_to_see(namespace: str, job: str | None) -> list[str]:
    return [f"kubectl -n {namespace} {verb} -l job-name={job}" for verb in ("describe pods", "logs") if job]


def _times(status: Mapping[str, Any], key: str) -> str:
    median_s = status.get(key)
    return "" if median_s is None else f"{median_s:g} s (95% within {status.get(f'{key}P95', median_s):g} s)"


def dispatch_lines(status: Mapping[str, Any]) -> list[str]:
    counts = (
        f"{status.get(key, 0):,} {words}"
        for key, words in _OUTCOMES.items()
        if status.get(key) or key in _ALWAYS
    )
    times = [f"{end} {text}" for end in ("start", "finish") if (text := _times(status, f"{end}Seconds"))]
    return [", ".join(counts), *([f"from publish to {', to '.join(times)}"] if times else [])]


def warm_lines(status: Mapping[str, Any]) -> list[str]:
    size, expected, margin, leaving = (
        status.get(key, 0) for key in ("size", "expected", "margin", "leaving")
    )
    per_s, start_s = status.get("perSecond", 0), status.get("startSeconds", 0)
    window = f"{round(expected / (per_s or 1), 1):g} s (a start of {start_s:g} s, less most of the target)"
    parts = (
        f"{per_s:g} messages a second for {window} are {expected:g}, plus a margin of {margin:g}, rounded up"
    )
    parts += f", plus {leaving} for workers that give up" if leaving else ""
    waits = f"messages wait {times}" if (times := _times(status, "waitSeconds")) else "no wait measured yet"
    return [
        f"{size:,} Jobs wanted" + (f": {parts}" if expected or margin else ", and no steady traffic now"),
        f"{waits}; pods have idled for {status.get('idleSeconds', 0):,} s",
        *([f"{status['reason']}: {status.get('message')}"] if status.get("reason") else []),
    ]


def _capacity_text(total: Mapping[str, float]) -> str:
    nodes, cpu, memory, gpus = (total.get(key, 0) for key in ("nodes", "cpu", "memoryBytes", "gpus"))
    size = f"{cpu:.10g} CPU, {round(memory / 2**30, 1):.10g} GiB, {gpus} GPU{'s' * (gpus != 1)}"
    return f"{nodes} node{'s' * (nodes != 1)} ({size})"


def totals_text(totals: Mapping[str, Any]) -> str:
    coming, given = (_capacity_text(totals[key] or {}) for key in ("toGiveBack", "givenBack"))
    return f"To give back: {coming}. Given back so far: {given}."
