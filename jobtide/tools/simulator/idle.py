"""Passing over the polls of a queue that stays empty, so that idle time costs nothing to simulate."""

from bisect import bisect_left
from collections.abc import Sequence

from jobtide.pipeline.stage import StagePicker, Turn, wakes_on
from jobtide.strategies.jobs.count.formula import Polling
from jobtide.tools.simulator.broker import ROUND_TRIP_S

_HEARD_S = 2.0  # by then jobtide has heard of any arrival


def skipping_idle_polls(pick: StagePicker, arrivals_at: Sequence[float]) -> StagePicker:
    """The last poll before the next arrival stays, and so do the times of those after it.

    A custom stage may want Jobs at any poll, so this is not for a run that has one.
    """
    times = sorted(arrivals_at)

    @wakes_on("reading", "job")
    def skip(turn: Turn) -> None:
        state, rules = turn.state, turn.rules
        if state.unfinished or state.active_demands or rules.jobs_min or Polling not in state.parts:
            return
        polling, index = state.parts[Polling], bisect_left(times, turn.now - _HEARD_S)
        if polling.poll_at > turn.now and index < len(times):
            period_s = rules.polling_interval_s + ROUND_TRIP_S
            if (skipped := (times[index] - polling.poll_at) // period_s - 1) > 0:
                polling.poll_at = round(polling.poll_at + skipped * period_s, 6)

    return lambda state: (skip, *pick(state))
