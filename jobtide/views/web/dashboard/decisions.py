"""The latest decisions, each cut down to a bounded size."""

from bisect import bisect_right
from collections import deque
from collections.abc import Container
from dataclasses import dataclass
from typing import Any, get_args

from jobtide.pipeline.decisions import Decision, Mode
from jobtide.views.web.dashboard.listing import DecisionKind, Query, clipped, page_of, words_of
from jobtide.views.web.dashboard.scaled_jobs import key_of
from jobtide.views.words import CUSTOM, DECISIONS, arithmetic

DECISIONS_MAX = 5000
_NAMES_MAX = 2


@dataclass(frozen=True, slots=True)
class _Entry:
    sequence: int
    time: float
    mode: Mode
    type: str
    key: str
    is_node: bool
    reason: str
    message: str
    count: int  # of Jobs or pods
    names: list[str]  # the first of them
    inputs: dict[str, Any]

    def has(self, word: str) -> bool:
        return word in f"{self.key} {self.type} {self.reason} {self.message} {self.names}".lower()

    def shown(self, per: str) -> dict[str, Any]:
        decision = {"type": self.type, "reason": self.reason, "jobs": self.count, "inputs": self.inputs}
        plain = ("sequence", "time", "mode", "type", "key", "reason", "message", "count", "names")
        steps = [*map(clipped, arithmetic(decision, per))]
        return {name: getattr(self, name) for name in plain} | {"isNode": self.is_node, "steps": steps}


class DecisionLog:
    def __init__(self) -> None:
        # Apart, so that routine decisions don't push the rare ones out.
        self._entries = {kind: deque[_Entry](maxlen=DECISIONS_MAX) for kind in get_args(DecisionKind)}

    def add(self, decision: Decision) -> None:
        data, entries = decision.data, self._entries
        names = data.get("jobs") or data.get("pods")
        names = names if isinstance(names, list) else []  # a custom stage may announce anything
        inputs = given if isinstance(given := data.get("inputs"), dict) else {}
        entry = _Entry(
            decision.sequence,
            decision.time,
            decision.mode,
            decision.type,
            key_of(decision.subject, keda="group" in data),
            "node" in data,
            data["reason"],
            clipped(str(data["message"])),
            len(names),
            names[:_NAMES_MAX],
            {name: value for name, value in inputs.items() if isinstance(value, int | float | str)},
        )
        entries["all"].append(entry)
        if entry.reason != "HistoryLimit":
            entries["scaling"].append(entry)
        if DECISIONS.get(entry.type, CUSTOM).is_trouble:
            entries["trouble"].append(entry)
        if entry.is_node:
            entries["nodes"].append(entry)

    def page(self, query: Query, by_pod: Container[str]) -> dict[str, Any]:
        """Newest first. `by_pod` has the keys of the ScaledJobs that count pods instead of Jobs."""
        kind = query.decisions_kind
        entries = list(self._entries["nodes" if query.node and kind != "trouble" else kind])
        if only := query.node or ("" if kind == "nodes" else query.chosen):
            entries = [entry for entry in entries if entry.key == only]
        for word in words_of(query.decisions_filter):
            entries = [entry for entry in entries if entry.has(word)]
        end = len(entries)
        if query.decisions_until is not None:
            end = bisect_right(entries, query.decisions_until, key=lambda entry: entry.sequence)
        rows, paging = page_of(entries[:end][::-1], query.decisions_page)
        everything = self._entries["all"]
        latest = everything[-1].sequence if everything else 0
        shown = [row.shown("pod" if row.key in by_pod else "Job") for row in rows]
        return {**paging, "rows": shown, "only": only, "newer": len(entries) - end, "latest": latest}
