"""A round's verdicts, for people and for programs."""

from collections.abc import Mapping
from typing import Any

from jobtide.pipeline.records.nodes.verdict import Verdict
from jobtide.views.terminal.text import as_json, columns


def verdict_fields(verdict: Verdict) -> dict[str, Any]:
    return {
        "removable": verdict.removable,
        "reason": verdict.reason,
        "message": verdict.message,
        "policy": verdict.policy or None,
        "moves": [{"pod": f"{move.namespace}/{move.name}", "to": move.to} for move in verdict.moves],
    }


def plan_json(verdicts: Mapping[str, Verdict]) -> str:
    nodes = [{"name": name, **verdict_fields(verdict)} for name, verdict in sorted(verdicts.items())]
    return as_json({"nodes": nodes})


def plan_table(verdicts: Mapping[str, Verdict]) -> str:
    rows = [("NODE", "VERDICT", "REASON", "MOVES", "WHY")]
    for name, verdict in sorted(verdicts.items(), key=lambda item: (not item[1].removable, item[0])):
        moves = str(len(verdict.moves)) if verdict.removable else "-"
        rows.append(
            (name, "can go" if verdict.removable else "stays", verdict.reason, moves, verdict.message)
        )
    going = sum(verdict.removable for verdict in verdicts.values())
    return "\n".join([*columns(rows), "", f"{going} of {len(verdicts)} nodes can go."])
