"""How much more work each Job can take. `strategies.jobs.count.ledger` says how this is kept."""

from collections import OrderedDict
from dataclasses import dataclass, field


@dataclass(slots=True)
class Opening:
    """Since when a Job that could take a message has left its room unused."""

    time: float
    waited_s: float  # `Ledger.waited_s` at that time


@dataclass(slots=True)
class Entry:
    """An amount that is set aside until `expires_at`, for want of its counterpart."""

    amount: int
    expires_at: float
    ended: str = ""  # for `Ledger.owed`: the Job that it belongs to, if that has succeeded


@dataclass(slots=True)
class Ledger:
    capacity: int = 0  # what amounts are measured in; 0 until the ledger is opened
    by_pod: bool = False  # it is kept for each of a Job's `workers`, and not for the Job
    room: dict[str, int] = field(default_factory=dict)  # by Job; no zeros
    room_total: int = 0
    changed: dict[str, None] = field(default_factory=dict)  # whose room has been set since the last status

    # Jobs with room, oldest first, by what `Life.takes` says of them.
    open: OrderedDict[str, Opening] = field(default_factory=OrderedDict)
    initializing: OrderedDict[str, Opening] = field(default_factory=OrderedDict)
    starting: OrderedDict[str, float] = field(default_factory=OrderedDict)
    crashed: OrderedDict[str, float] = field(default_factory=OrderedDict)

    guessed: OrderedDict[str, float] = field(default_factory=OrderedDict)  # anonymous claims, and when
    partial: str = ""  # the Job that is partly filled
    held: list[Entry] = field(default_factory=list)  # takes that wait for a Job to be seen running
    unowned: list[Entry] = field(default_factory=list)  # the same, once they have waited in vain
    owed: list[Entry] = field(default_factory=list)  # claims that wait for their take to be read
    untouched_since: float = 0.0  # no message can have been taken unseen, or was seen to be, since then

    waiting_since: float | None = None  # None while no message is known to wait
    moved_at: float = 0.0  # when a depth last changed
    emptied_at: float = 0.0  # when messages last stopped waiting
    waited_s: float = 0.0  # the time for which messages waited, up to `emptied_at`

    def set_room(self, job: str, room: int) -> None:
        self.changed[job] = None
        self.room_total += room - self.room.get(job, 0)
        if room:
            self.room[job] = room
        elif self.room.pop(job, None):
            self.unfile(job)

    def unfile(self, job: str) -> None:
        if self.open.pop(job, None) is None and self.starting.pop(job, None) is None:
            self.initializing.pop(job, None)
            self.crashed.pop(job, None)

    def forget(self, job: str) -> None:
        if job in self.room:
            self.set_room(job, 0)
        self.guessed.pop(job, None)

    def opening(self, now: float) -> Opening:
        """With the reading of a clock that runs only while messages wait."""
        waited_s = self.waited_s if self.waiting_since is None else self.waited_s + now - self.waiting_since
        return Opening(now, waited_s)
