"""`jobtide explain` as text: the answer first, then the evidence."""

from collections.abc import Iterator

from jobtide.views.terminal.status import Answer, ago, controller_lines
from jobtide.views.terminal.text import printable
from jobtide.views.words import dispatch_lines, warm_lines

_Section = tuple[str, list[str]]

_LABEL_WIDTH = 13
_LISTED_MAX = 20
_PHASES = {
    "podless": "without a pod",
    "unscheduled": "waiting for a node",
    "starting": "starting",
    "running": "running",
    "ending": "ending",
}
_COUNTS = {"unacked": "unacked", "consumers": "subscribed", "laggingPartitions": "of its partitions lagging"}
_DECISIONS = {
    "jobs.create": "Last create",
    "jobs.delete": "Last delete",
    "jobs.held": "Last hold",
    "message.rejected": "Last reject",
    "message.retry": "Last retry",
    "message.dead-letter": "Last dead",
    "message.duplicate": "Last skip",
    "message.handover": "Last handover",
    "command.failed": "Last refusal",
}
_COUNTING = {"Exact": "counted exactly", "Estimated": "estimated by probing"}


def explanation_text(answer: Answer, now: float) -> str:
    if answer["kind"] == "Node":
        title, sections = f"Node {answer['name']}", _node(answer, now)
    else:
        title, sections = f"ScaledJob {answer['namespace']}/{answer['name']}", _scaled_job(answer, now)
    lines = [f"{title}, taken over from KEDA" if "group" in answer else title]
    for label, texts in (
        ("Now", [_cause(answer)]),
        *sections,
        ("Controller", controller_lines(answer["leases"], now)),
    ):
        lines += [f"  {'' if index else label:<{_LABEL_WIDTH}} {text}" for index, text in enumerate(texts)]
    return "\n".join(map(printable, lines))


def _cause(cause: Answer) -> str:
    return f"{cause.get('reason')}: {cause.get('message')}"


def _scaled_job(answer: Answer, now: float) -> Iterator[_Section]:
    if answer["problem"] and answer["problem"]["message"] not in answer["message"]:
        yield "Warning" if answer["ready"] else "Not ready", [_cause(answer["problem"])]
    if answer["failingJob"]:
        yield (
            "Look at",
            [
                f"kubectl -n {answer['namespace']} {verb} -l job-name={answer['failingJob']}"
                for verb in ("describe pods", "logs")
            ],
        )
    yield "Readings", [_reading(each, answer["message"]) for each in answer["triggers"]]
    if answer["jobs"]:
        yield "Jobs", _jobs(answer)
    if answer["dispatch"]:
        yield "Messages", dispatch_lines(answer["dispatch"])
    if answer["warm"]:
        yield "Warm", warm_lines(answer["warm"])
    if answer["strategy"]:
        bounds = f"{answer['strategy']}, from {answer['min']} to {answer['max']} Jobs"
        counting = _COUNTING.get(answer["counting"])
        yield "Strategy", [f"{bounds}; claims are {counting}" if counting else bounds]
    for decision in answer["decisions"]:
        head = f"{ago(decision.get('time'), now)} ({decision.get('time')}), {_cause(decision)}"
        yield (
            _DECISIONS.get(decision.get("type"), "Decision"),
            [head, *(f"  {step}" for step in decision["arithmetic"])],
        )
    if answer["changedAt"]:
        yield "Status", [f"last changed {ago(answer['changedAt'], now)} ({answer['changedAt']})"]


def _reading(trigger: Answer, headline: str) -> str:
    said = "unknown"
    if "jobsWanted" in trigger:
        said = f"asks for {trigger['jobsWanted']} unfinished"
    elif "ready" in trigger:
        counts = (f"{trigger[key]} {words}" for key, words in _COUNTS.items() if key in trigger)
        said = ", ".join([f"{trigger['ready']} waiting", *counts])
    cause = f" ({trigger['reason']})" if "reason" in trigger else ""
    detail = f"; {trigger.get('message')}" if trigger.get("message", "") not in headline else ""
    return f"{trigger.get('type')} {trigger.get('queue')}: {said}{cause}{detail}"


def _jobs(answer: Answer) -> list[str]:
    jobs = answer["jobs"]
    total = sum(jobs[phase] for phase in _PHASES)
    phases = ", ".join(f"{jobs[phase]} {words}" for phase, words in _PHASES.items() if jobs[phase])
    phases += f", of which {answer['failing']} failing" if answer["failing"] else ""
    return [
        f"{total} unfinished: {phases}; {answer['unclaimed']} without work yet" if total else "0 unfinished",
        f"{jobs['complete']} complete and {jobs['failed']} failed are kept",
    ]


def _node(answer: Answer, now: float) -> Iterator[_Section]:
    yield "Policy", answer["policies"]
    if drain := answer["drain"]:
        yield "Drain", [f"{drain['phase']} since {ago(drain['since'], now)}; it ends with {drain['removal']}"]
    elif answer["cordoned"]:
        yield "Cordon", ["somebody else's, which jobtide leaves as it is"]
    if verdict := answer["simulation"]:
        if verdict["reason"] != answer["reason"]:
            yield "Simulation", [_cause(verdict)]
        yield "Moves", _few([f"{move['pod']} fits on {move['to']}" for move in verdict["moves"]])
        yield "Waits for", _few(list(verdict["jobs"]))


def _few(lines: list[str]) -> list[str]:
    more = len(lines) - _LISTED_MAX
    return [*lines[:_LISTED_MAX], f"and {more} more"] if more > 0 else lines
