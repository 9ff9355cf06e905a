"""Counting by depths alone. It also stands in for the other counters while their evidence has a gap.

A fall in the depth is a take. But a take and an arrival between the same two readings leave no trace, and a
busy Job then looks free. `claimTimeout` would settle that, slowly. So the time that workers need to boot is
learned, and a Job that is well past it while messages wait is taken to have its work.

Those early write-offs are rationed by `doubt`, a generous guess at how many takes are hidden; otherwise a
boot that suddenly grows would turn into a stream of spare Jobs. Between quick probes, an arrival hides a take
as often as one that is seen shares its gap with one. Between samples that are seconds apart, any Job that
runs while messages arrive may have taken one. A burst that is over before its workers start hides nothing.
"""

from collections import OrderedDict
from dataclasses import dataclass

from jobtide.pipeline.events.queues import Reading
from jobtide.pipeline.stage import Result, Turn
from jobtide.pipeline.store.job import STARTING
from jobtide.pipeline.store.ledger import Ledger, Opening
from jobtide.pipeline.store.parts import part
from jobtide.strategies.jobs.count.reports import claims_are_heard
from jobtide.strategies.jobs.measure import is_read_since, is_sampled

_RATE_MEMORY_S = 2.0
_STILL_GAPS = 2
_BURST = 3  # more than this in one gap is one batch, not a rate
_DOUBT_PER_HIDDEN_TAKE = 6.0  # the estimate is noisy, and one that falls short leaves messages waiting
_HUNCH = 0.25  # the doubt that a late write-off uses up; a prompt one uses 1
_BOOT_FALL = 0.25  # a slower boot is believed at once, a quicker one by this share each time
_WARM_BOOT_S = 10.0  # warm Jobs boot on an empty queue, so their boot can't be learned
_WARM_PATIENCE_S = 2.0


@part
@dataclass(slots=True)
class Estimator:
    template: str | None = None
    boot_s: float | None = None  # of that template
    takes_in_init: bool = False
    stopwatch: tuple[str, float] | None = None  # a Job that is booting alone, and its start
    # While `boot_s` is a first guess from samples, and no message has come since: samples without a take.
    still_gaps: int | None = None
    guessed_at: float = 0.0
    took_at: float = 0.0
    takes_per_s: float = 0.0
    doubt: float = 0.0
    overlapped: bool = False  # since the queue was empty, an unheard arrival has met a booting Job

    def follow_edit(self, turn: Turn) -> None:
        if self.template is None:
            self.boot_s, self.template = turn.record.saved.boot_s, turn.record.saved.template
        if self.template != turn.rules.template and not turn.record.problem:
            self.template, self.boot_s, self.stopwatch = turn.rules.template, None, None

    def weigh(self, turn: Turn, before: Reading, reading: Reading, takes: int, weight: int) -> None:
        """Add the takes that may be hidden between two readings that hear no arrivals."""
        ledger, rise = turn.state.ledger, reading.ready - before.ready
        self.takes_per_s *= max(1 - (reading.asked_at - before.asked_at) / _RATE_MEMORY_S, 0.0)
        takers = _count_takers(ledger)
        if is_sampled(reading) and not reading.unacked:  # or those in flight would show it
            hidden = float(takers if rise > 0 else 0)
            if self.still_gaps is not None:
                self.still_gaps = None if rise > 0 else 0 if takes else self.still_gaps + 1
            if takers and (takes or rise > 0):
                self.doubt = max(self.doubt, _HUNCH + takers * self.overlapped)
        else:
            hidden = self.takes_per_s * (reading.gap_s or 0.0) * min(rise, _BURST) * weight / ledger.capacity
        self.takes_per_s += min(takes, _BURST) / _RATE_MEMORY_S
        if rise <= 0 or ledger.waiting_since is None:
            return
        if takers and not self.overlapped:
            self.overlapped, self.doubt = True, self.doubt + _HUNCH
        # The cap keeps a long, busy spell from saving up for a flood of write-offs.
        cap = len(ledger.room) + _DOUBT_PER_HIDDEN_TAKE
        self.doubt = min(self.doubt + _DOUBT_PER_HIDDEN_TAKE * hidden, cap)

    def begin_spell(self, turn: Turn, *, after_gap: bool) -> None:
        """Messages have begun to wait, or can be seen again."""
        takers, readings = _count_takers(turn.state.ledger), _unheard(turn)
        # A Job that sat on an empty queue may have been handed a message that never showed in it.
        self.doubt = takers + _HUNCH if takers and (after_gap or readings) else 0.0
        if any(map(is_sampled, readings)):
            self.doubt = max(self.doubt, _HUNCH)
        self.overlapped, self.still_gaps = False, None

    def learn(self, turn: Turn, result: Result) -> None:
        ledger, kind, stopwatch = turn.state.ledger, result.kind, self.stopwatch
        if kind == "started":
            # Its worker's start, after that of its init containers, sets the watch anew.
            if stopwatch[0] == result.job if stopwatch else self._starts_alone(turn, result.job):
                self.stopwatch = (result.job, turn.now)
        elif kind == "took":
            job = turn.state.job_of(result.job)
            self.takes_in_init = job is not None and job.phase is STARTING
            unheard = _unheard(turn)
            may_be_late = self.overlapped and any(map(is_sampled, unheard))
            if may_be_late and self.boot_s is None:
                self.still_gaps, self.guessed_at = 0, turn.now
            # A write-off waits for a reading from its own time, so the readings' age is no part of the boot.
            # Where messages show in flight, those tell of takes sooner than any write-off should.
            old = (turn.now - each.asked_at for each in unheard if each.stale and not each.unacked)
            age_s = max(old, default=0.0) if turn.state.stale else 0.0
            if stopwatch:
                self._note_boot(max(turn.now - age_s - stopwatch[1], 0.0))
            elif (
                unheard
                and turn.now > self.took_at
                and self._is_overestimate(turn, result, result.seconds - age_s)
            ):
                self._note_boot(max(result.seconds - age_s, 0.0))
            self.took_at = turn.now
            if self.doubt and not unheard:
                # A hidden take keeps a Job's room unused. While arrivals are heard, no more are being hidden.
                takers = _count_takers(ledger)
                self.doubt = min(self.doubt, takers + _HUNCH if takers else 0.0)
        elif stopwatch and stopwatch[0] == result.job:
            if kind == "reported":
                self._note_boot(turn.now - stopwatch[1])
            self.stopwatch = None

    def _starts_alone(self, turn: Turn, name: str) -> bool:
        """Messages wait for it and no other, or it has been booked a take that was seen before its start."""
        ledger, job = turn.state.ledger, turn.state.job_of(name)
        return (
            _count_takers(ledger) == (name in ledger.room)
            and (ledger.waiting_since is not None or name in ledger.guessed)
            and job is not None
            and job.template == self.template
        )

    def _is_overestimate(self, turn: Turn, took: Result, boot_s: float) -> bool:
        """Between samples the first take to be seen may be far from the first, so every later one counts."""
        since = turn.state.ledger.waiting_since
        return (
            since is not None
            and since <= turn.now - took.seconds
            and (self.boot_s is None or boot_s < self.boot_s)
            and any(map(is_sampled, _unheard(turn)))
        )

    def _note_boot(self, sample_s: float) -> None:
        known = sample_s if self.boot_s is None else self.boot_s
        self.boot_s = round(max(sample_s, known + _BOOT_FALL * (sample_s - known)), 3)
        self.stopwatch = None

    def write_off(self, turn: Turn) -> None:
        ledger = turn.state.ledger
        assert ledger.waiting_since is not None
        if (self.still_gaps or 0) >= _STILL_GAPS and not claims_are_heard(turn):
            self._drop_first_guess(turn)
        while self.doubt >= _HUNCH and (takers := self._takers(ledger)) and not claims_are_heard(turn):
            name = next(iter(takers))
            patience_s, cost = self._patience(turn, takers[name])
            due_at = max(takers[name].time, ledger.waiting_since) + (patience_s or 0.0)
            if patience_s is None or not is_read_since(turn, due_at):
                return
            self.doubt -= cost
            ledger.set_room(name, 0)

    def _drop_first_guess(self, turn: Turn) -> None:
        """The takes have stopped. So those that were seen were the last, and arrivals hid the others."""
        ledger, self.still_gaps = turn.state.ledger, None
        for name in [name for name, each in ledger.open.items() if each.time < self.guessed_at]:
            ledger.set_room(name, 0)

    def _takers(self, ledger: Ledger) -> OrderedDict[str, Opening]:
        return ledger.initializing if self.takes_in_init and not ledger.open else ledger.open

    def _patience(self, turn: Turn, opening: Opening) -> tuple[float | None, float]:
        """How long messages must wait before an early write-off, and the doubt that it uses up."""
        if self.boot_s is None:
            is_warm = turn.rules.jobs_min or turn.rules.target_wait_s is not None
            return self._warm_patience(turn.state.ledger, opening) if is_warm else None, 1.0
        if self.doubt >= 1 + _HUNCH:
            return 1.05 * self.boot_s + 0.5, 1.0
        # A slow boot is the likelier story by far, so wait until it no longer is.
        return 2 * self.boot_s + 2, _HUNCH

    def _warm_patience(self, ledger: Ledger, opening: Opening) -> float | None:
        """A Job that sat on the empty queue, and lets messages wait after another took one, has its own."""
        since, last_take = ledger.waiting_since, next(reversed(ledger.guessed.values()), 0.0)
        if since is None or self.doubt < 1 or not opening.time < since <= last_take:
            return None
        return max(opening.time + _WARM_BOOT_S, last_take + _WARM_PATIENCE_S) - since


def _count_takers(ledger: Ledger) -> int:
    return len(ledger.open) + len(ledger.initializing)


def _unheard(turn: Turn) -> list[Reading]:
    return [reading for reading in turn.state.readings if reading.arrivals is None]
