"""A policy's status: written when it changes, at most once a second."""

from collections import Counter
from itertools import islice
from typing import Any

from jobtide.pipeline.node_commands import WritePolicyStatus
from jobtide.pipeline.records.nodes.node import Capacity
from jobtide.pipeline.records.nodes.policy import Policy
from jobtide.pipeline.records.nodes.verdict import Pool
from jobtide.pipeline.records.problem import Problem
from jobtide.pipeline.specs.scale_down_policy import TIMETABLE_MAX
from jobtide.pipeline.stage import NodeTurn
from jobtide.pipeline.store.scale_down import LISTING, NOT_WATCHING
from jobtide.strategies.conditions import condition
from jobtide.strategies.nodes.timetable import timetable

UNCOLLECTED_S = 1800.0  # Cluster Autoscaler takes 10 to 20 minutes by default
_INTERVAL_S = 1.0
_NAMED_MAX = 5


def report_policies(turn: NodeTurn) -> None:
    state = turn.state
    for name, policy in turn.cluster.policies.items():
        report = state.reports[name]
        # Or every restart would flicker through "unknown".
        too_soon = state.blind in (NOT_WATCHING, LISTING) or not (state.blind or name in state.findings.pools)
        if report.writing or (too_soon and not policy.problem) or not turn.reached(report.earliest):
            continue
        status = _status(turn, policy, report.written)
        if status != report.written:
            report.writing, report.command, report.earliest = (
                status,
                turn.command_id(),
                turn.now + _INTERVAL_S,
            )
            turn.send(WritePolicyStatus(report.command, name, status))


def _status(turn: NodeTurn, policy: Policy, written: dict[str, Any] | None) -> dict[str, Any]:
    state = turn.state
    pool = state.findings.pools.get(policy.name, Pool())
    phases: Counter[str] = Counter()
    overdue, going, refusal = [], [], None
    for name, tending in state.tending.items():
        drain, verdict = turn.cluster.nodes[name].marks.drain, state.findings.verdicts.get(name)
        if verdict and verdict.policy == policy.name:
            refusal = refusal or tending.refusal
        if drain and drain.policy == policy.name:
            phases[drain.phase] += 1
            if drain.phase != "released":
                going.append(name)
            if drain.is_over and turn.reached(drain.since + UNCOLLECTED_S):
                overdue.append(name)
    verdicts = state.findings.verdicts
    unneeded = [name for name in state.unneeded_since if verdicts[name].policy == policy.name]
    problem = (
        policy.problem
        or (Problem("Blind", state.blind) if state.blind else None)
        or (Problem("PoliciesOverlap", pool.overlap) if pool.overlap else None)
        or refusal
    )
    collection = Problem("NoneOverdue", "")
    if overdue:
        names = ", ".join(sorted(overdue)[:_NAMED_MAX])
        collection = Problem(
            "NobodyCollects", f"{len(overdue)} drained over 30 minutes ago and still here: {names}"
        )
    causes = {
        "Ready": (problem is None, problem or policy.warning or Problem("Ready", "")),
        "Uncollected": (bool(overdue), collection),
    }
    nodes = turn.cluster.nodes
    return {
        "observedGeneration": policy.generation,
        "nodes": pool.nodes,
        "unneeded": len(unneeded),
        "waiting": phases["waiting"],
        "draining": len(going) - phases["waiting"],
        "released": phases["released"],
        "toGiveBack": Capacity.of(nodes[name] for name in {*unneeded, *going} & nodes.keys()).as_json(),
        "givenBack": state.reports[policy.name].given_back.as_json(),
        "conditions": [
            condition(type, str(is_true), cause, turn.now, written, policy.conditions)
            for type, (is_true, cause) in causes.items()
        ],
        "timetable": [
            {"node": name, "reason": entry.reason, "message": entry.message}
            for name, entry in islice(timetable(state, policy, turn.now), TIMETABLE_MAX)
        ],
    }
