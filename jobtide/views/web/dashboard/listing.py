"""Filtering, sorting and paging, which keep an answer small however large the cluster is."""

import asyncio
from collections import Counter
from collections.abc import AsyncIterator, Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, TypeVar

from pydantic import BaseModel, ConfigDict, NonNegativeInt
from pydantic.alias_generators import to_camel

from jobtide.views.web.dashboard.history import Span

Order = Literal["trouble", "waiting", "jobs", "name"]
DecisionKind = Literal["scaling", "trouble", "nodes", "all"]
Item = TypeVar("Item")
Tone = Literal["bad", "warning", "moving", "booked", "good", "quiet"]

_PAGE = 10
TEXT_MAX = 600  # tenants write some of it
_URGENCY: dict[Tone, int] = {"bad": 0, "warning": 1, "moving": 2, "booked": 3}


class Query(BaseModel):
    """What a tab asks to see. The server keeps nothing for a tab, so each request says it all."""

    model_config = ConfigDict(alias_generator=to_camel, frozen=True)

    span: Span = "5m"
    chosen: str = ""  # a ScaledJob's key
    focused: str = ""  # another, which must not leave the page while the keyboard is on it
    node: str = ""  # whose decisions to show; it may have been removed
    scaled_jobs_filter: str = ""
    scaled_jobs_order: Order = "trouble"
    scaled_jobs_page: NonNegativeInt = 0
    nodes_filter: str = ""
    nodes_order: Literal["trouble", "name"] = "trouble"
    nodes_page: NonNegativeInt = 0
    decisions_filter: str = ""
    decisions_kind: DecisionKind = "scaling"
    decisions_until: NonNegativeInt | None = None  # a sequence number, while the stream is paused
    decisions_page: NonNegativeInt = 0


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


def words_of(text: str) -> list[str]:
    return text.lower().split()[:8]


class Rows:
    """A survey's rows. `groups` has the word under which the overview counts the rows of a tone."""

    def __init__(self, rows: list[Row], groups: Mapping[Tone, str]) -> None:
        self._rows, self._tones = rows, {word: tone for tone, word in groups.items()}
        counts = Counter(row.tone for row in rows)
        shown = [{"tone": tone, "word": word, "count": counts[tone]} for tone, word in groups.items()]
        self._totals = {"total": len(rows), "groups": [each for each in shown if each["count"]]}

    def page(self, text: str, order: Order, number: int, *pinned: str) -> tuple[list[Row], dict[str, Any]]:
        """A group's word finds its rows among others, and `is:WORD` them alone. Rows that tie stay in order.

        Pinned rows that belong on another page come first.
        """
        rows = self._rows
        for word in words_of(text):
            tone = self._tones.get(word.removeprefix("is:"))
            rows = [row for row in rows if row.tone == tone or word in row.text]
        page, paging = page_of(sorted(rows, key=_ORDERS[order]), number)
        strayed = set(pinned) - {row.key for row in page}
        return [row for row in self._rows if row.key in strayed] + page, self._totals | paging


def page_of(items: Sequence[Item], page: int) -> tuple[list[Item], dict[str, Any]]:
    """A page that is past the end gives the last."""
    page = min(page, max(len(items) - 1, 0) // _PAGE)
    return list(items[page * _PAGE : (page + 1) * _PAGE]), {
        "page": page,
        "size": _PAGE,
        "matched": len(items),
    }


async def in_slices(items: Iterable[Item], size: int) -> AsyncIterator[list[Item]]:
    """The engine shares the event loop, and runs between slices: an item may be out of date by its turn."""
    listed = list(items)
    for start in range(0, len(listed), size):
        yield listed[start : start + size]
        await asyncio.sleep(0)
