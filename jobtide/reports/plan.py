"""A round's verdicts, for people and for programs."""

from collections.abc import Mapping

import orjson

from jobtide.reports.text import printable
from pipeline.records.nodes.verdict import Verdict


def plan_json(verdicts: Mapping[str, Verdict]) -> str:
    nodes = [
        {
            "name": name,
            "removable": verdict.removable,
            "reason": verdict.reason,
            "message": verdict.message,
            "policy": verdict.policy or None,
            "moves": [{"pod": f"{move.namespace}/{move.name}", "to": move.to} for move in verdict.moves],
        }
        for name, verdict in sorted(verdicts.items())
    ]
    return orjson.dumps({"nodes": nodes}, option=orjson.OPT_INDENT_2).decode()


def plan_table(verdicts: Mapping[str, Verdict]) -> str:
    """Columns as kubectl prints them, one line a node, so that it can be searched and is quick to draw."""
    rows = [("NODE", "VERDICT", "REASON", "MOVES", "WHY")]
    for name, verdict in sorted(verdicts.items(), key=lambda item: (not item[1].removable, item[0])):
        moves = str(len(verdict.moves)) if verdict.removable else "-"
        rows.append(
            (name, "can go" if verdict.removable else "stays", verdict.reason, moves, verdict.message)
        )
    widths = [max(len(row[column]) for row in rows) for column in range(4)]
    lines = ["   ".join([*map(str.ljust, row, widths), row[-1]]) for row in rows]
    going = sum(verdict.removable for verdict in verdicts.values())
    return "\n".join([*map(printable, lines), "", f"{going} of {len(verdicts)} nodes can go."])
