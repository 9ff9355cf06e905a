"""Giving up on room that stays unused while messages wait.

Either the Job is broken, or its take went unseen. `claimTimeout` settles both. Where takes can go unseen
that would be slow, so the time that workers need to boot is learned, and a Job that is well past it is
taken to have its work. That is rationed by how many takes are likely to be hidden; otherwise a boot that
suddenly grows would turn into a stream of spare Jobs.
"""

from jobtide.pipeline.stage import Turn
from jobtide.pipeline.store.ledger import Ledger, Opening
from jobtide.strategies.jobs.measure import reports_reach

_DOUBT_PER_HIDDEN_TAKE = 6.0  # the estimate is noisy, and one that falls short leaves messages waiting
_HUNCH = 0.25  # the doubt that a late write-off uses up; a prompt one uses 1
_BOOT_FALL = 0.25  # a slower boot is believed at once, a quicker one by this share each time
_WARM_BOOT_S = 10.0  # warm Jobs boot on an empty queue, so their boot can't be learned
_WARM_PATIENCE_S = 2.0


def learn_boot(ledger: Ledger, now: float) -> None:
    """The first take since a Job started alone has come."""
    assert ledger.stopwatch
    sample = now - ledger.stopwatch[1]
    known = sample if ledger.boot_s is None else ledger.boot_s
    ledger.boot_s = round(max(sample, known + _BOOT_FALL * (sample - known)), 3)
    ledger.stopwatch = None


def start_doubting(turn: Turn, resumed: bool) -> None:
    """Messages have begun to wait, or can be seen again."""
    ledger = turn.state.ledger
    # A Job that sat on an empty queue may have been handed a message that never showed in it.
    ledger.doubt = len(ledger.open) + _HUNCH if ledger.open and (resumed or _is_probing(turn)) else 0.0
    ledger.overlapped = False


def bound_doubt(turn: Turn) -> None:
    """A hidden take keeps a running Job's room unused. While arrivals are heard, no more are being hidden."""
    ledger = turn.state.ledger
    if not _is_probing(turn):
        ledger.doubt = min(ledger.doubt, len(ledger.open) + _HUNCH if ledger.open else 0.0)


def _is_probing(turn: Turn) -> bool:
    return any(each.reading and each.reading.arrivals is None for each in turn.state.triggers.values())


def add_doubt(ledger: Ledger, hidden_jobs: float) -> None:
    """Messages have come unannounced while others waited."""
    if ledger.open and not ledger.overlapped:
        ledger.overlapped = True
        ledger.doubt += _HUNCH
    # The cap keeps a long, busy spell from saving up for a flood of write-offs.
    cap = len(ledger.room) + _DOUBT_PER_HIDDEN_TAKE
    ledger.doubt = min(ledger.doubt + _DOUBT_PER_HIDDEN_TAKE * hidden_jobs, cap)


def write_off(turn: Turn) -> None:
    ledger = turn.state.ledger
    assert ledger.waiting_since is not None
    while ledger.open:
        name = next(iter(ledger.open))
        opening = ledger.open[name]
        timeout_at = ledger.waiting_since + turn.rules.claim_timeout_s - (ledger.waited_s - opening.waited_s)
        if turn.reached(timeout_at):
            ledger.stopwatch = None
        elif ledger.doubt < _HUNCH or turn.rules.claimed_when or ledger.reports_seen:
            return
        else:
            patience_s, cost = _patience(turn, opening)
            early_at = max(opening.time, ledger.waiting_since) + (patience_s or 0.0)
            if patience_s is None or not turn.reached(early_at) or not reports_reach(turn, early_at):
                return
            ledger.doubt -= cost
        ledger.set_room(name, 0)


def _patience(turn: Turn, opening: Opening) -> tuple[float | None, float]:
    """How long messages must wait before an early write-off, and the doubt that it uses up."""
    ledger = turn.state.ledger
    if ledger.boot_s is None:
        return _warm_patience(ledger, opening) if turn.rules.jobs_min else None, 1.0
    if ledger.doubt >= 1 + _HUNCH:
        return 1.05 * ledger.boot_s + 0.5, 1.0
    # A slow boot is the likelier story by far, so wait until it no longer is.
    return 2 * ledger.boot_s + 2, _HUNCH


def _warm_patience(ledger: Ledger, opening: Opening) -> float | None:
    """A Job that sat on the empty queue, and lets messages wait after another has taken one, has its own."""
    since, last_take = ledger.waiting_since, next(reversed(ledger.guessed.values()), 0.0)
    if since is None or ledger.doubt < 1 or not opening.time < since <= last_take:
        return None
    return max(opening.time + _WARM_BOOT_S, last_take + _WARM_PATIENCE_S) - since
