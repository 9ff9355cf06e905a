"""What `jobtide simulate` leaves out, since no figure depends on it, beyond a millisecond of a wait.

A custom stage may look at anything, and want Jobs at any poll, so a run that has one takes none of these.
"""

from bisect import bisect_left
from collections.abc import Sequence

from jobtide.pipeline.records.scaled_job import Rules
from jobtide.pipeline.stage import Stage, StagePicker, Turn, wakes_on
from jobtide.strategies.jobs import job_stages
from jobtide.strategies.jobs.act.delete import sweep
from jobtide.strategies.jobs.allocate.backoff import follow_failures
from jobtide.strategies.jobs.count.exact import count_claims
from jobtide.strategies.jobs.count.formula import Polling
from jobtide.strategies.jobs.count.ledger import follow_jobs, write_off_late
from jobtide.strategies.jobs.report.health import judge_health
from jobtide.strategies.jobs.report.status import report_status
from jobtide.tools.simulator.broker import ROUND_TRIP_S, QueueMonitor
from jobtide.tools.simulator.workers import WorkerModel

_REPORTING = (judge_health, report_status)
_LEDGER = (follow_jobs, count_claims, write_off_late, follow_failures, sweep)  # no poll looks at their work


def deciding_stages() -> StagePicker:
    return lambda state: [stage for stage in job_stages()(state) if stage not in _REPORTING]


def polling_stages(arrivals_at: Sequence[float]) -> StagePicker:
    """For KEDA's formulas. Polls of a queue that stays empty are passed over, so idle time costs nothing.

    The last poll before the next arrival stays, and so do the times of those after it.
    """
    times, pick = sorted(arrivals_at), job_stages(polls_only=True)

    @wakes_on()
    def skip_idle_polls(turn: Turn) -> None:
        state, rules, polling = turn.state, turn.rules, turn.state.parts[Polling]
        if state.unfinished or state.active_demands or rules.jobs_min:
            return
        if polling.poll_at > turn.now and (index := bisect_left(times, state.read_at)) < len(times):
            period_s = rules.polling_interval_s + ROUND_TRIP_S
            if (skipped := (times[index] - polling.poll_at) // period_s - 1) > 0:
                polling.poll_at = round(polling.poll_at + skipped * period_s, 6)

    left_out: tuple[Stage, ...] = (*_REPORTING, *_LEDGER)
    return lambda state: [skip_idle_polls, *(stage for stage in pick(state) if stage not in left_out)]


class PolledMonitor(QueueMonitor):
    """Reads the queue only for a poll."""

    def _changed(self, bell: bool) -> None:
        pass


def eager_is_accurate(rules: Rules, worker: WorkerModel) -> bool:
    """The two formulas differ only in pending Jobs, and in several Jobs for one message."""
    return (
        worker.pull_s * (1 + worker.jitter) + 1 < rules.polling_interval_s
        and not rules.pending_pod_conditions
        and all(trigger.value >= 1 for trigger in rules.triggers)
        and rules.strategy not in ("accurate", "eager")  # the spec's own runs with more of the spec
    )
