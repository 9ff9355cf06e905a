"""Filtering, sorting and paging, which keep an answer small however large the cluster is."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, TypeVar

from jobtide.views.web.dashboard.query import Order

Item = TypeVar("Item")
Tone = Literal["bad", "warning", "moving", "booked", "good", "quiet"]

TEXT_MAX = 600  # tenants write some of it
_URGENCY: dict[Tone, int] = {"bad": 0, "warning": 1, "moving": 2, "booked": 3}


@dataclass(slots=True)
class Row:
    """A ScaledJob or a node, as far as it takes to find its place in a list."""

    key: str
    tone: Tone
    label: str
    reason: str
    message: str
    terms: str = ""  # what else a filter finds it by
    uid: str = ""
    waiting: int = 0
    pending: int = 0
    running: int = 0
    text: str = field(init=False)

    def __post_init__(self) -> None:
        self.message = clipped(self.message)
        self.text = f"{self.key} {self.label} {self.reason} {self.message} {self.terms}".lower()

    def shown(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("key", "tone", "label", "reason", "message")}


_ORDERS: dict[Order, Callable[[Row], int]] = {
    # The busy and the idle rank alike, or rows would change places all the time.
    "trouble": lambda row: _URGENCY.get(row.tone, len(_URGENCY)),
    "waiting": lambda row: -row.waiting,
    "jobs": lambda row: -row.pending - row.running,
    "name": lambda row: 0,
}


def clipped(text: str) -> str:
    return text if len(text) <= TEXT_MAX else f"{text[: TEXT_MAX - 1]}…"


def matching(rows: list[Row], words: str, order: Order) -> list[Row]:
    """Rows that tie stay in the order given."""
    for word in words.lower().split()[:8]:
        rows = [row for row in rows if word in row.text]
    return sorted(rows, key=_ORDERS[order])


def page_of(items: Sequence[Item], page: int, size: int) -> tuple[list[Item], dict[str, Any]]:
    """A page that is past the end gives the last."""
    page = min(page, max(len(items) - 1, 0) // size)
    return list(items[page * size : (page + 1) * size]), {"page": page, "size": size, "matched": len(items)}
