"""The nodes: what books each, blocks it, or is being done about it."""

from collections import Counter, defaultdict
from dataclasses import replace
from typing import Any

from jobtide.pipeline.records.nodes.node import DrainPhase
from jobtide.pipeline.records.nodes.policy import Verdict
from jobtide.pipeline.records.problem import Problem
from jobtide.pipeline.store.scale_down import ScaleDown
from jobtide.pipeline.store.store import Store
from jobtide.strategies.nodes.blockers import utilization
from jobtide.strategies.nodes.bookings import BOOKED, BOOKING_S
from jobtide.strategies.nodes.status import policy_statuses, timetable
from jobtide.strategies.nodes.topology import Host
from jobtide.views.web.dashboard.listing import Query, Row, Rows, Tone, clipped, in_slices
from jobtide.views.words import totals_text

_SLICE = 50
_REMARKS_MAX = 5
_GROUPS: dict[Tone, str] = {"bad": "failing", "warning": "blocked", "moving": "going", "booked": "booked"}
_UNJUDGED = Verdict("", "NotExamined", "no round has looked at it yet")
_DRAINS: dict[DrainPhase, str] = {
    "waiting": "Cordoned",
    "settling": "Cordoned",
    "evicting": "Draining",
    "removing": "Removing",
    "asking": "Removing",
    "released": "Drained",
}
_STAYING: dict[str, tuple[Tone, str]] = {
    BOOKED: ("booked", "Booked"),
    "AlreadyLeaving": ("moving", "Leaving"),
    "NoPolicy": ("quiet", "No policy"),
    "NotExamined": ("quiet", "Not examined"),
    **dict.fromkeys(("MinNodes", "ControlPlane", "ScaleDownDisabled"), ("quiet", "Kept")),
}


class NodeList:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._rows = Rows([], _GROUPS)
        self._booked: dict[str, Counter[str]] = {}  # placeholders by node, then by booking
        self._totals: dict[str, Any] = {}

    async def survey(self, now: float) -> None:
        state = self._store.scale_down
        by_node: dict[str, Counter[str]] = defaultdict(Counter)
        by_booking: dict[str, Counter[str]] = defaultdict(Counter)
        async for hints in in_slices(state.findings.hints.items(), _SLICE * 5):
            for uid, node in hints:
                if uid.startswith("booking/"):  # booking/NAMESPACE/NAME/SET/NUMBER
                    booking = "/".join(uid.split("/")[1:3])
                    by_node[node][booking] += 1
                    by_booking[booking][node] += 1
        rows = []
        async for names in in_slices(sorted(state.cluster.nodes), _SLICE):
            rows += [_row(state, name, by_node[name]) for name in names if name in state.cluster.nodes]
        bookings = [
            {"key": key, "pods": by_booking[key].total(), "nodes": len(by_booking[key]), "endsAt": ends_at}
            for key, booking in state.cluster.facts.bookings.items()
            if (ends_at := booking.provisioned_at + BOOKING_S) > now
        ]
        self._rows, self._booked = Rows(rows, _GROUPS), by_node
        self._totals = {
            "policies": len(state.cluster.policies),
            "problems": [clipped(each) for each in _problems(state)[:_REMARKS_MAX]],
            "totals": [[name, totals_text(status)] for name, status in policy_statuses(state)[:_REMARKS_MAX]],
            "bookings": bookings[:_REMARKS_MAX],
            "bookingsTotal": len(bookings),
        }

    def page(self, query: Query, now: float) -> dict[str, Any]:
        rows, paging = self._rows.page(query.nodes_filter, query.nodes_order, query.nodes_page, query.node)
        state = self._store.scale_down
        steps = _schedule(state, rows, now)
        shown = [self._shown(row, steps.get(row.key, "")) for row in rows if row.key in state.cluster.nodes]
        return {**self._totals, **paging, "rows": shown}

    def _shown(self, row: Row, step: str) -> dict[str, Any]:
        state = self._store.scale_down
        pods = state.cluster.bound.get(row.key, {}).values()
        share, resource = utilization(Host(state.cluster.nodes[row.key]), pods)
        return {
            **row.shown(),
            "step": "" if step == row.message else clipped(step),
            "policy": state.findings.verdicts.get(row.key, _UNJUDGED).policy,
            "bookings": self._booked[row.key].most_common(_REMARKS_MAX),
            "pods": len(pods),
            "share": share,
            "resource": resource,
        }


def _problems(state: ScaleDown) -> list[str]:
    policies = state.cluster.policies
    problems = [f"Scale-down is waiting: {state.blind}"] if state.blind and policies else []
    problems += [f"Policy {name}: {each.problem.message}" for name, each in policies.items() if each.problem]
    problems += [
        f"Policy {name}: {each['message']}"
        for name, status in policy_statuses(state)
        for each in status["conditions"]
        if (each["type"], each["status"]) == ("Uncollected", "True")
    ]
    return problems + [pool.overlap for pool in state.findings.pools.values() if pool.overlap]


def _row(state: ScaleDown, name: str, bookings: Counter[str]) -> Row:
    verdict, tending = state.findings.verdicts.get(name, _UNJUDGED), state.tending.get(name)
    why: Problem | Verdict = verdict
    tone, label = _STAYING.get(verdict.reason, ("good", "In use"))
    if tending and tending.refusal:
        tone, label, why = "bad", "Failing", tending.refusal
    elif drain := state.drain_of(name):
        tone, label = "moving", _DRAINS[drain.phase]
    elif verdict.is_blocked:
        tone, label = "warning", "Blocked"
    elif verdict.load:
        tone, label = "moving", "Unneeded"
    return Row(name, tone, label, why.reason, why.message, " ".join([verdict.policy, *bookings]))


def _schedule(state: ScaleDown, rows: list[Row], now: float) -> dict[str, str]:
    """What comes next for the nodes that are going. Only for a page, since it can't be done in slices."""
    going = [row.key for row in rows if row.tone == "moving"]
    since = {name: state.unneeded_since[name] for name in going if name in state.unneeded_since}
    few = replace(state, unneeded_since=since)
    policies = {state.findings.verdicts.get(name, _UNJUDGED).policy for name in going}
    return {
        node: step.message
        for name in policies & state.cluster.policies.keys()
        for node, step in timetable(few, state.cluster.policies[name], now)
    }
