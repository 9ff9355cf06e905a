"""How each event changes scale-down's part of the store. Its stages run on a `Tick` of their own."""

from collections.abc import Callable
from dataclasses import fields, replace
from typing import Any

from jobtide.pipeline.events.nodes import (
    ClusterForgotten,
    ClusterPodChanged,
    ClusterPodDeleted,
    FactDeleted,
    FactsChanged,
    NodeChanged,
    NodeCommandEnded,
    NodeDeleted,
    PolicyChanged,
    PolicyDeleted,
    SightChanged,
)
from jobtide.pipeline.records.nodes.facts import Cluster, Facts
from jobtide.pipeline.records.nodes.node import Capacity, Marks, Node
from jobtide.pipeline.records.nodes.policy import Findings
from jobtide.pipeline.store.scale_down import NOT_WATCHING, PolicyReport, ScaleDown, Tending

_STATUS_RETRY_S = 5.0
_TABLES = tuple(table.name for table in fields(Facts))


def _policy_changed(state: ScaleDown, event: PolicyChanged, now: float) -> None:
    policy = event.record
    before = state.cluster.policies.get(policy.name)
    if before is None or before.uid != policy.uid:
        state.reports[policy.name] = PolicyReport(policy.given_back)
    state.cluster.policies[policy.name] = policy
    if before is None or before.without_status != policy.without_status:
        state.distrust(now)
    state.act_at = now


def _policy_deleted(state: ScaleDown, event: PolicyDeleted, now: float) -> None:
    state.cluster.policies.pop(event.name, None)
    state.reports.pop(event.name, None)
    state.distrust(now)
    state.act_at = now


def _node_changed(state: ScaleDown, event: NodeChanged, now: float) -> None:
    node = event.record
    before = state.cluster.nodes.get(node.name)
    if before and before.uid != node.uid:
        _node_deleted(state, NodeDeleted(now, node.name), now)
    elif before and _is_released(before) != _is_released(node):
        _count_given_back(state, *((node, 1) if _is_released(node) else (before, -1)))
    state.cluster.nodes[node.name] = node
    if node.marks != Marks():
        state.tending.setdefault(node.name, Tending())
    if node.name in state.tending:
        state.act_at = now
    if before is None or _apart_from_us(before) != _apart_from_us(node):
        # No verdict counts on a node that is being drained.
        if before and before.marks.drain:
            state.stir(node.name, now)
        else:
            state.distrust(now)
    elif before.attached != node.attached:
        state.stir(node.name, now)
    elif before.marks != node.marks or before.unschedulable != node.unschedulable:
        state.want_round(now)


def _is_released(node: Node) -> bool:
    return node.marks.drain is not None and node.marks.drain.phase == "released"


def _count_given_back(state: ScaleDown, node: Node, times: int) -> None:
    if node.marks.drain and (report := state.reports.get(node.marks.drain.policy)):
        report.given_back = report.given_back.plus(Capacity.of([node]), times)


def _apart_from_us(node: Node) -> Node:
    return replace(
        node,
        version="",
        marks=Marks(),
        cordon_tainted=False,
        attached=(),
        unschedulable=node.unschedulable and not node.marks.holds_cordon,
    )


def _node_deleted(state: ScaleDown, event: NodeDeleted, now: float) -> None:
    node = state.cluster.nodes.pop(event.name, None)
    state.tending.pop(event.name, None)
    state.unneeded_since.pop(event.name, None)
    state.act_at = now
    if node and node.marks.drain:
        state.stir(event.name, now)
        _count_given_back(state, node, node.marks.drain.phase in ("removing", "asking"))
    else:
        state.distrust(now)


def _pod_changed(state: ScaleDown, event: ClusterPodChanged, now: float) -> None:
    state.cluster.put_pod(event.record)
    state.stir(event.record.node, now)


def _pod_deleted(state: ScaleDown, event: ClusterPodDeleted, now: float) -> None:
    state.cluster.drop_pod(event.uid, event.node)
    state.stir(event.node, now)


def _facts_changed(state: ScaleDown, event: FactsChanged, now: float) -> None:
    for table in _TABLES:
        getattr(state.cluster.facts, table).update(getattr(event.facts, table))
    for attachment in event.facts.attachments.values():
        state.stir(attachment.node, now)
    if event.facts.bookings:
        state.distrust(now)
    else:
        state.want_round(now)


def _fact_deleted(state: ScaleDown, event: FactDeleted, now: float) -> None:
    getattr(state.cluster.facts, event.table).pop(event.key, None)
    state.want_round(now)


def _sight_changed(state: ScaleDown, event: SightChanged, now: float) -> None:
    if state.blind in ("", NOT_WATCHING):
        state.blind_since = now
    state.blind = event.blind
    state.distrust(now)
    state.act_at = now


def _forgotten(state: ScaleDown, event: ClusterForgotten, now: float) -> None:
    state.cluster, state.findings = Cluster(state.cluster.policies), Findings()
    state.blind, state.planning, state.round_at, state.found_in = NOT_WATCHING, False, None, 0
    state.stirred, state.unneeded_since, state.tending, state.awaited_jobs = {}, {}, {}, {}


def _command_ended(state: ScaleDown, event: NodeCommandEnded, now: float) -> None:
    tending, report = state.tending.get(event.subject), state.reports.get(event.subject)
    if tending and tending.sent and tending.sent.command == event.command:
        tending.sent.outcome = event
    elif report and report.writing and report.command == event.command:
        if event.result == "done":
            report.written = report.writing
        else:
            report.earliest = now + _STATUS_RETRY_S
        report.writing = None
    state.act_at = now


NODE_REDUCERS: dict[type, Callable[[ScaleDown, Any, float], None]] = {
    PolicyChanged: _policy_changed,
    PolicyDeleted: _policy_deleted,
    NodeChanged: _node_changed,
    NodeDeleted: _node_deleted,
    ClusterPodChanged: _pod_changed,
    ClusterPodDeleted: _pod_deleted,
    FactsChanged: _facts_changed,
    FactDeleted: _fact_deleted,
    SightChanged: _sight_changed,
    ClusterForgotten: _forgotten,
    NodeCommandEnded: _command_ended,
}
