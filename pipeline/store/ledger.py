"""The books on how much more work each Job can take. `strategies.jobs.claims` says how they are kept."""

from collections import OrderedDict
from dataclasses import dataclass, field


@dataclass(slots=True)
class Opening:
    """Since when a running Job has left its room unused."""

    time: float
    waited_s: float  # `Ledger.waited_s` at that time


@dataclass(slots=True)
class Entry:
    """An amount that is set aside until `expires_at`, for want of its counterpart."""

    amount: int
    expires_at: float
    ended: bool = False  # for `Ledger.owed`: the Job that it belongs to has succeeded


@dataclass(slots=True)
class Unclaimed:
    """See `strategies.jobs.unclaimed`."""

    jobs: dict[str, None] = field(default_factory=dict)
    edges: list[int] = field(default_factory=list)  # of their numbers: each range's first, and its last + 1
    changed: dict[str, None] = field(default_factory=dict)  # whose room has been set since


@dataclass(slots=True)
class Ledger:
    capacity: int = 0  # what amounts are measured in; 0 until the books are opened
    by_seat: bool = False  # they are kept for each seat of a Job, and not for the Job
    room: dict[str, int] = field(default_factory=dict)  # by Job; no zeros
    room_total: int = 0
    open: OrderedDict[str, Opening] = field(default_factory=OrderedDict)  # running with room; oldest first
    guessed: OrderedDict[str, float] = field(default_factory=OrderedDict)  # anonymous claims, and when
    retrying: OrderedDict[str, float] = field(default_factory=OrderedDict)  # between attempts, and since when
    benched_for: str = ""  # the template whose pending forerunners have been dealt with
    partial: str = ""  # the Job that is partly filled
    held: list[Entry] = field(default_factory=list)  # takes that wait for a Job to be seen running
    owed: list[Entry] = field(default_factory=list)  # claims that wait for their take to be read

    waiting_since: float | None = None  # None while no message is known to wait
    emptied_at: float = 0.0  # when messages last stopped waiting
    waited_s: float = 0.0  # the time for which messages waited, up to `emptied_at`

    boot_s: float | None = None
    boot_template: str = ""
    stopwatch: tuple[str, float] | None = None  # a Job that is booting alone, and its start
    doubt: float = 0.0  # how many takes may have gone unseen, generously
    overlapped: bool = False  # since the queue was empty, an unheard arrival has met a booting Job
    reports_seen: bool = False  # some worker has reported its claim
    claimed_when: str = ""  # the condition that running pods have been checked for
    signalling: list[str] = field(default_factory=list)  # the latest templates whose pods have shown it
    unclaimed: Unclaimed | None = None  # once a status has needed it

    def set_room(self, job: str, room: int) -> None:
        if self.unclaimed:
            self.unclaimed.changed[job] = None
        self.room_total += room - self.room.get(job, 0)
        if room:
            self.room[job] = room
        else:
            self.room.pop(job, None)
            self.open.pop(job, None)

    def forget(self, job: str) -> None:
        if job in self.room:
            self.set_room(job, 0)
        self.guessed.pop(job, None)
        self.retrying.pop(job, None)
        if self.stopwatch and self.stopwatch[0] == job:
            self.stopwatch = None

    def waited_until(self, now: float) -> float:
        """A clock that runs only while messages wait."""
        return self.waited_s if self.waiting_since is None else self.waited_s + now - self.waiting_since
