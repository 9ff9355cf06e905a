"""The unreliable way between jobtide and the API server: requests, and watches."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from random import Random
from typing import Generic, TypeVar

from jobtide.connectors.kubernetes.outcomes import Outcome
from jobtide.pipeline.events.cluster import Kind
from jobtide.tools.simulator.agenda import Agenda

Item = TypeVar("Item")
Reply = TypeVar("Reply")

_HOP_S = 0.003  # one way
_NO_REPLY = Outcome("unknown", "Timeout", "no reply")


@dataclass(slots=True)
class Network:
    """How it misbehaves. It may be changed while the simulation runs."""

    delay_max_s: float = 0.0  # for each watch event and command; a watch stays in order
    repeats: float = 0.0  # the share of events that come twice
    losses: float = 0.0  # the share of commands whose request or reply is lost
    stalled: Kind | None = None  # a watch that tells of no change until `Controller.resume_watch`
    admission_max_s: float = 0.0  # that a create spends in a webhook, whoever still waits for it
    failure: Outcome | None = None  # of every command, and none takes effect
    compacts: bool = False  # of an object's changes at one moment, a watch tells only the last

    def hop_s(self, random: Random) -> float:
        return _HOP_S + self.delay_max_s * random.random() ** 4 if self.delay_max_s else _HOP_S

    def exchange(
        self, random: Random, execute: Callable[[], Reply], fail: Callable[[Outcome], Reply]
    ) -> Reply:
        """What becomes of a request that has had its time to arrive."""
        if self.failure:
            return fail(self.failure)
        if not self.losses or random.random() >= self.losses:
            return execute()
        if random.random() < 0.5:
            execute()
        return fail(_NO_REPLY)


class Watch(Generic[Item]):
    """One kind's changes, late but in order."""

    def __init__(
        self,
        agenda: Agenda,
        hop_s: Callable[[], float],
        listing: Callable[[], Mapping[str, Item]],
        report: Callable[[Item, bool], None],
    ) -> None:
        """`listing` is by UID, and `report` is told whether the item still exists."""
        self._agenda, self._hop_s, self._listing, self._report = agenda, hop_s, listing, report
        self._sent: dict[str, Item] = {}
        self._backlog: list[tuple[str, Item, bool]] | None = None
        self._arrives_at = 0.0
        self._batch: dict[str, tuple[Item, bool]] = {}
        self._batch_at = 0.0

    def relist(self) -> None:
        """Changes in between are never told, and what has gone is told as it was last seen."""
        self._backlog, present = None, self._listing()
        for uid in [uid for uid in self._sent if uid not in present]:
            self.send(uid, self._sent[uid], False)
        for uid, item in present.items():
            if self._sent.get(uid) != item:
                self.send(uid, item, True)

    def send(self, uid: str, item: Item, exists: bool) -> None:
        if self._backlog is not None:
            self._backlog.append((uid, item, exists))
            return
        self._sent[uid] = item
        if not exists:
            del self._sent[uid]
        self.then(partial(self._report, item, exists))

    def send_compacted(self, uid: str, item: Item, exists: bool) -> None:
        """For a watch that never breaks."""
        if self._batch_at != self._agenda.now:
            self._batch, self._batch_at = {}, self._agenda.now
            self.then(partial(self._report_all, self._batch))
        self._batch[uid] = item, exists

    def _report_all(self, batch: dict[str, tuple[Item, bool]]) -> None:
        for item, exists in batch.values():
            self._report(item, exists)

    def then(self, action: Callable[[], None]) -> None:
        """Once all that was sent before has arrived."""
        self._arrives_at = max(self._arrives_at, self._agenda.now + self._hop_s())
        self._agenda.at(self._arrives_at, action)

    def stall(self) -> None:
        self._backlog = self._backlog or []

    def resume(self) -> None:
        backlog, self._backlog = self._backlog or [], None
        for change in backlog:
            self.send(*change)
