"""A round's verdicts, for people and for programs."""

from collections.abc import Mapping
from functools import reduce
from typing import Any

from jobtide.pipeline.records.nodes.facts import Cluster
from jobtide.pipeline.records.nodes.node import Capacity
from jobtide.pipeline.records.nodes.policy import Verdict
from jobtide.views.terminal.text import as_json, columns
from jobtide.views.words import totals_text


def verdict_fields(verdict: Verdict) -> dict[str, Any]:
    return {
        "removable": verdict.removable,
        "reason": verdict.reason,
        "message": verdict.message,
        "policy": verdict.policy or None,
        "moves": [{"pod": f"{move.namespace}/{move.name}", "to": move.to or None} for move in verdict.moves],
    }


def _totals(cluster: Cluster, verdicts: Mapping[str, Verdict]) -> dict[str, dict[str, float]]:
    """A released node has been given back already."""
    going = [cluster.nodes[name] for name, verdict in verdicts.items() if verdict.removable]
    ours = [node for node in going if not (node.marks.drain and node.marks.drain.phase == "released")]
    given = reduce(Capacity.plus, (policy.given_back for policy in cluster.policies.values()), Capacity())
    return {"toGiveBack": Capacity.of(ours).as_json(), "givenBack": given.as_json()}


def plan_json(cluster: Cluster, verdicts: Mapping[str, Verdict]) -> str:
    nodes = [{"name": name, **verdict_fields(verdict)} for name, verdict in sorted(verdicts.items())]
    return as_json({"nodes": nodes, **_totals(cluster, verdicts)})


def plan_table(cluster: Cluster, verdicts: Mapping[str, Verdict]) -> str:
    rows = [("NODE", "VERDICT", "REASON", "MOVES", "WHY")]
    for name, verdict in sorted(verdicts.items(), key=lambda item: (not item[1].removable, item[0])):
        moves = str(len(verdict.moves)) if verdict.removable else "-"
        rows.append(
            (name, "can go" if verdict.removable else "stays", verdict.reason, moves, verdict.message)
        )
    going = sum(verdict.removable for verdict in verdicts.values())
    totals = totals_text(_totals(cluster, verdicts))
    return "\n".join([*columns(rows), "", totals, f"{going} of {len(verdicts)} nodes can go."])
