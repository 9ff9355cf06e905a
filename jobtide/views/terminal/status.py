"""`jobtide status` as text."""

from datetime import datetime
from typing import Any

from jobtide.views.terminal.text import columns, printable
from jobtide.views.words import dispatch_lines, totals_text, warm_lines

Answer = dict[str, Any]

_SCALED_JOB = ("namespace", "name", "ready", "waiting", "pending", "running", "max", "reason", "message")
_POLICY = ("name", "ready", "nodes", "unneeded", "waiting", "draining", "released", "reason", "message")
_UNITS = (("d", 86_400), ("h", 3600), ("min", 60))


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
    parts.append([printable(f"Controller: {line}") for line in controller_lines(answer["leases"], now)])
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


def controller_lines(leases: list[Answer] | None, now: float) -> list[str]:
    if not leases:
        cause = (
            "you may not read its Lease" if leases is None else "there is no Lease, as without --leader-elect"
        )
        return [f"can't tell whether it is running: {cause}"]
    return [_lease_line(each, ago(each["renewedAt"], now)) for each in leases]


def _lease_line(lease: Answer, renewed: str) -> str:
    name, holder = f"the Lease {lease['lease']}", lease["holder"]
    if lease["state"] == "held":
        return f"{holder} holds {name}, renewed {renewed}"
    if lease["state"] == "expired":
        return f"{name} has run out; {holder} last renewed it {renewed}"
    return f"nobody holds {name}; it was last renewed {renewed}"


def ago(time: str | None, now: float) -> str:
    try:
        seconds = max(int(now - datetime.fromisoformat(time or "").timestamp()), 0)
    except ValueError:
        return "at an unknown time"
    unit, size = next((each for each in _UNITS if seconds >= 2 * each[1]), ("s", 1))
    return f"{seconds // size} {unit} ago"
