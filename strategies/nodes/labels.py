"""Indexes both ways between labels and selectors, so that neither is found by a scan."""

from collections.abc import Iterable, Mapping
from typing import Generic, TypeVar

from jobtide.pipeline.records.nodes.pod import Pod
from jobtide.pipeline.records.nodes.selectors import Requirement, Selector

Item = TypeVar("Item")


class PodIndex:
    """The UIDs of pods, by label."""

    def __init__(self) -> None:
        self._all: list[str] = []
        self._by_label: dict[tuple[str, str], list[str]] = {}

    def add(self, pod: Pod) -> None:
        self._all.append(pod.uid)
        for label in pod.labels.items():
            self._by_label.setdefault(label, []).append(pod.uid)

    def anchor(self, selector: Selector) -> Requirement | None:
        """The requirement that fewest pods meet, of those that can be looked up."""
        return min((each for each in selector if each.operator == "In"), key=self._size, default=None)

    def meeting(self, anchor: Requirement | None) -> Iterable[str]:
        if anchor is None:
            return self._all
        return [uid for value in anchor.values for uid in self._by_label.get((anchor.key, value), ())]

    def _size(self, requirement: Requirement) -> int:
        return sum(len(self._by_label.get((requirement.key, value), ())) for value in requirement.values)


class SelectorIndex(Generic[Item]):
    """Things that have a selector, each filed under one of its requirements."""

    def __init__(self) -> None:
        self._anchored: dict[tuple[str, str], list[Item]] = {}
        self._loose: list[Item] = []

    def add(self, anchor: Requirement | None, item: Item) -> None:
        if anchor is None:
            self._loose.append(item)
            return
        for value in anchor.values:
            self._anchored.setdefault((anchor.key, value), []).append(item)

    def near(self, labels: Mapping[str, str]) -> list[Item]:
        """All that select these labels, and a few that don't."""
        found = self._loose
        if self._anchored:
            for label in labels.items():
                if label in self._anchored:
                    found = found + self._anchored[label]
        return found
