"""A policy's status: written when it changes, at most once a second."""

from collections import Counter
from collections.abc import Iterator
from itertools import islice
from typing import Any

from jobtide.pipeline.node_commands import WritePolicyStatus
from jobtide.pipeline.records.nodes.node import Capacity, Drain
from jobtide.pipeline.records.nodes.policy import Policy, Pool
from jobtide.pipeline.records.problem import Problem
from jobtide.pipeline.specs.scale_down_policy import TIMETABLE_MAX
from jobtide.pipeline.stage import NodeTurn
from jobtide.pipeline.store.scale_down import LISTING, NOT_WATCHING, ScaleDown, Tending
from jobtide.strategies.conditions import condition, timestamp
from jobtide.strategies.nodes.cordons import Slots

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
            report.writing, report.command = status, turn.command_id()
            report.earliest = turn.now + _INTERVAL_S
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


def timetable(state: ScaleDown, policy: Policy, now: float) -> Iterator[tuple[str, Problem]]:
    """What only the running controller knows of a node that could go: its timers, its turn, its drain.

    Nodes with our marks first, then unneeded ones in their order. No sentence holds the present time.
    """
    verdicts = state.findings.verdicts
    for name, tending in state.tending.items():
        drain, verdict = state.cluster.nodes[name].marks.drain, verdicts.get(name)
        if drain:
            if drain.policy == policy.name and drain.phase != "released":
                yield name, tending.refusal or _progress(state, name, drain, tending, policy)
        elif verdict and verdict.policy == policy.name and verdict.reason == "RecentlyFailed":
            yield name, Problem(verdict.reason, verdict.message)
    slots = Slots(state, now)
    for name, since in state.unneeded_since.items():
        node = state.cluster.nodes.get(name)
        if node and not node.marks.drain and verdicts[name].policy == policy.name:
            refusal = state.tending[name].refusal if name in state.tending else None
            yield name, refusal or _timer(state, policy, since, now) or _turn(slots, state, name, policy)


def _timer(state: ScaleDown, policy: Policy, since: float, now: float) -> Problem | None:
    added_at = state.findings.pools[policy.name].added_at
    ripe_at, calm_at = since + policy.unneeded_s, added_at + policy.delay_after_add_s
    if policy.delay_after_add_s and calm_at > max(ripe_at, now):
        added = f"a node was added at {timestamp(added_at)}"
        return Problem("DelayAfterAdd", f"{added}, so no drain starts before {timestamp(calm_at)}")
    if ripe_at > now:
        unneeded = f"it has been unneeded since {timestamp(since)}"
        return Problem("UnneededTime", f"{unneeded}, and can be cordoned at {timestamp(ripe_at)}")
    return None


def _turn(slots: Slots, state: ScaleDown, name: str, policy: Policy) -> Problem:
    if state.drain_of(name) or slots.take(policy, state.findings.verdicts[name].load or "empty"):
        return Problem("Due", "its time has come, and it is cordoned next")
    return _no_slot(policy)


def _no_slot(policy: Policy) -> Problem:
    limits = f"maxParallelism is {policy.removals_max} and maxDrainParallelism {policy.drains_max}"
    return Problem("NoSlot", f"it waits for other drains to end: {limits}")


def _progress(state: ScaleDown, name: str, drain: Drain, tending: Tending, policy: Policy) -> Problem:
    progress, verdict = tending.progress, state.findings.verdicts.get(name)
    if progress and progress.abandoned:
        return Problem("Reopening", progress.abandoned.message)
    if drain.phase == "waiting":
        if verdict and verdict.removable:
            return _no_slot(policy)
        return Problem("WaitingForJob", verdict.message if verdict else "it goes when its Jobs have ended")
    if drain.phase == "settling":
        until = timestamp((progress.cordoned_at if progress else drain.since) + policy.settle_s)
        return Problem("Settling", f"it is cordoned, and is checked again at {until}")
    if verdict and verdict.awaits:
        return Problem("Removing", f"it is drained, and waits for {verdict.awaits}")
    if drain.phase != "evicting":
        obstacle = f": {progress.obstacle}" if progress and progress.obstacle else ""
        return Problem("Removing", f"it is empty, and is being given back by {drain.removal}{obstacle}")
    left = verdict.evictions if verdict else []
    rest = f"{len(left)} to go, the first {left[0]}" if left else "the last are ending"
    return Problem("Evicting", f"{progress.evicted if progress else 0} of its pods evicted; {rest}")


def policy_statuses(state: ScaleDown) -> list[tuple[str, dict[str, Any]]]:
    """The latest of each policy that has one."""
    reports = ((name, state.reports[name]) for name in state.cluster.policies if name in state.reports)
    return [(name, status) for name, report in reports if (status := report.writing or report.written)]
