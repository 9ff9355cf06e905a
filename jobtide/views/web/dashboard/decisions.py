"""The latest decisions, each cut down to a bounded size."""

from bisect import bisect_right
from collections import deque
from dataclasses import dataclass
from typing import Any

from jobtide.pipeline.decisions import Decision, Mode
from jobtide.views.web.dashboard.listing import clipped, page_of
from jobtide.views.web.dashboard.query import DecisionKind, Query
from jobtide.views.web.dashboard.scaled_jobs import key_of

DECISIONS_MAX = 5000
_PAGE = 10
_NAMES_MAX = 2
_TROUBLE = (
    "jobs.held",
    "command.failed",
    "message.rejected",
    "message.retry",
    "message.dead-letter",
    "node.reopen",
)


@dataclass(frozen=True, slots=True)
class _Entry:
    sequence: int
    time: float
    mode: Mode
    type: str
    key: str
    reason: str
    message: str
    count: int  # of Jobs or pods
    names: list[str]  # the first of them
    inputs: dict[str, Any]


class DecisionLog:
    def __init__(self) -> None:
        kinds: tuple[DecisionKind, ...] = ("scaling", "trouble", "nodes", "all")
        # Apart, so that routine decisions don't push the rare ones out.
        self._entries = {kind: deque[_Entry](maxlen=DECISIONS_MAX) for kind in kinds}

    def add(self, decision: Decision) -> None:
        data, entries = decision.data, self._entries
        names = data.get("jobs") or data.get("pods")
        names = names if isinstance(names, list) else []  # a custom stage may announce anything
        inputs = data.get("inputs")
        entry = _Entry(
            decision.sequence,
            decision.time,
            decision.mode,
            decision.type,
            key_of(decision.subject, keda="group" in data),
            data["reason"],
            clipped(str(data["message"])),
            len(names),
            names[:_NAMES_MAX],
            {name: value for name, value in inputs.items() if isinstance(value, int | float | str)}
            if isinstance(inputs, dict)
            else {},
        )
        entries["all"].append(entry)
        if entry.reason != "HistoryLimit":
            entries["scaling"].append(entry)
        if entry.type in _TROUBLE:
            entries["trouble"].append(entry)
        if "node" in data:
            entries["nodes"].append(entry)

    def page(self, query: Query) -> dict[str, Any]:
        """Newest first."""
        entries = list(self._entries[query.decisions_kind])
        if query.chosen and query.decisions_kind != "nodes":
            entries = [entry for entry in entries if entry.key == query.chosen]
        end = len(entries)
        if query.decisions_until is not None:
            end = bisect_right(entries, query.decisions_until, key=lambda entry: entry.sequence)
        rows, paging = page_of(entries[:end][::-1], query.decisions_page, _PAGE)
        everything = self._entries["all"]
        latest = everything[-1].sequence if everything else 0
        return {**paging, "rows": rows, "newer": len(entries) - end, "latest": latest}
