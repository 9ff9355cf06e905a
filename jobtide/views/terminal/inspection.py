"""`jobtide status` and `jobtide explain` as text: the answer first, then the evidence."""

from collections.abc import Iterator
from datetime import datetime
from typing import Any

from jobtide.views.terminal.text import columns, printable
from jobtide.views.words import (
    CUSTOM,
    DECISIONS,
    commands_to_see,
    dispatch_lines,
    phases_text,
    totals_text,
    warm_lines,
)

Answer = dict[str, Any]

_SCALED_JOB = ("namespace", "name", "ready", "waiting", "pending", "running", "max", "reason", "message")
_POLICY = ("name", "ready", "nodes", "unneeded", "waiting", "draining", "released", "reason", "message")
_UNITS = (("d", 86_400), ("h", 3600), ("min", 60))
_Section = tuple[str, list[str]]

_LABEL_WIDTH = 13
_LISTED_MAX = 20
_COUNTS = {"unacked": "unacked", "consumers": "subscribed", "laggingPartitions": "of its partitions lagging"}
_COUNTING = {"Exact": "counted exactly", "Estimated": "estimated by probing"}


def status_text(answer: Answer, now: float) -> str:
    where = f"in namespace {answer['namespace']}" if answer["namespace"] else "in any namespace"
    scaled_jobs = [_with_problem(each) for each in answer["scaledJobs"]]
    parts = [_table(scaled_jobs, _SCALED_JOB, "SCALEDJOB") if scaled_jobs else [f"No ScaledJob {where}."]]
    for key, head, lines in (("dispatch", "MESSAGES", dispatch_lines), ("warm", "WARM", warm_lines)):
        if rows := [
            [each["namespace"], each["name"], "; ".join(lines(each[key]))]
            for each in scaled_jobs
            if each[key]
        ]:
            parts.append(columns([["NAMESPACE", "SCALEDJOB", head], *rows]))
    if answer["policies"]:
        parts.append(_table(answer["policies"], _POLICY, "SCALEDOWNPOLICY"))
        counted = [each for each in answer["policies"] if each["givenBack"]]
        parts[-1] += [printable(f"{each['name']}: {totals_text(each)}") for each in counted]
    parts.append([printable(f"Controller: {line}") for line in _controller_lines(answer["leases"], now)])
    return "\n\n".join("\n".join(lines) for lines in parts)


def _with_problem(row: Answer) -> Answer:
    """One trigger may fail while the others go on, and the activity then doesn't tell of it."""
    problem = row["problem"]
    if row["stale"] or not problem or problem["message"] in row["message"]:
        return row
    return row | {"message": f"{row['message']}; {problem['reason']}: {problem['message']}"}


def _table(rows: list[Answer], keys: tuple[str, ...], kind: str) -> list[str]:
    heads = [{"name": kind, "message": "WHY"}.get(key, key.upper()) for key in keys]
    return columns([heads, *([row[key] for key in keys] for row in rows)])


def _controller_lines(leases: list[Answer] | None, now: float) -> list[str]:
    cause = "you may not read its Lease" if leases is None else "there is no Lease, as without --leader-elect"
    lines = [_lease_line(each, _ago(each["renewedAt"], now)) for each in leases or ()]
    return lines or [f"can't tell whether it is running: {cause}"]


def _lease_line(lease: Answer, renewed: str) -> str:
    name, holder = f"the Lease {lease['lease']}", lease["holder"]
    if lease["state"] == "held":
        return f"{holder} holds {name}, renewed {renewed}"
    if lease["state"] == "expired":
        return f"{name} has run out; {holder} last renewed it {renewed}"
    return f"nobody holds {name}; it was last renewed {renewed}"


def _ago(time: str | None, now: float) -> str:
    try:
        seconds = max(int(now - datetime.fromisoformat(time or "").timestamp()), 0)
    except ValueError:
        return "at an unknown time"
    unit, size = next((each for each in _UNITS if seconds >= 2 * each[1]), ("s", 1))
    return f"{seconds // size} {unit} ago"


def explanation_text(answer: Answer, now: float) -> str:
    if answer["kind"] == "Node":
        title, sections = f"Node {answer['name']}", _node(answer, now)
    else:
        title, sections = f"ScaledJob {answer['namespace']}/{answer['name']}", _scaled_job(answer, now)
    lines = [f"{title}, taken over from KEDA" if "group" in answer else title]
    controller = _controller_lines(answer["leases"], now)
    for label, texts in (("Now", [_cause(answer)]), *sections, ("Controller", controller)):
        lines += [f"  {'' if index else label:<{_LABEL_WIDTH}} {text}" for index, text in enumerate(texts)]
    return "\n".join(map(printable, lines))


def _cause(cause: Answer) -> str:
    return f"{cause.get('reason')}: {cause.get('message')}"


def _scaled_job(answer: Answer, now: float) -> Iterator[_Section]:
    if answer["problem"] and answer["problem"]["message"] not in answer["message"]:
        yield "Warning" if answer["ready"] else "Not ready", [_cause(answer["problem"])]
    yield "Look at", commands_to_see(answer["namespace"], answer["failingJob"])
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
        head = f"{_ago(decision.get('time'), now)} ({decision.get('time')}), {_cause(decision)}"
        steps = (f"  {step}" for step in decision["arithmetic"])
        yield DECISIONS.get(decision.get("type"), CUSTOM).last, [head, *steps]
    if answer["changedAt"]:
        yield "Status", [f"last changed {_ago(answer['changedAt'], now)} ({answer['changedAt']})"]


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
    unfinished = {phase: count for phase, count in jobs.items() if phase not in ("complete", "failed")}
    total, phases = sum(unfinished.values()), phases_text(unfinished)
    phases += f", of which {answer['failing']} failing" if answer["failing"] else ""
    return [
        f"{total} unfinished: {phases}; {answer['unclaimed']} without work yet" if total else "0 unfinished",
        f"{jobs['complete']} complete and {jobs['failed']} failed are kept",
    ]


def _node(answer: Answer, now: float) -> Iterator[_Section]:
    yield "Policy", answer["policies"]
    if drain := answer["drain"]:
        yield (
            "Drain",
            [f"{drain['phase']} since {_ago(drain['since'], now)}; it ends with {drain['removal']}"],
        )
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
