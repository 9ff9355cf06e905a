"""Deleting the oldest finished Jobs beyond the history limits."""

from bisect import bisect_right
from operator import itemgetter

from jobtide.pipeline.stage import Turn
from jobtide.pipeline.store.job import COMPLETE, FAILED
from jobtide.strategies.jobs.delete import delete_jobs
from jobtide.strategies.jobs.naming import job_number, name_prefix

_BATCH_MAX = 1000


def trim_history(turn: Turn) -> None:
    state, prefix = turn.state, name_prefix(turn.record)
    # A Job's number must be in the status before its name goes, or a restart would give it out again.
    written = state.reporting.written
    saved = written["ledger"]["sequence"] if written else turn.record.saved.sequence
    for phase, kept in ((COMPLETE, turn.rules.successful_kept), (FAILED, turn.rules.failed_kept)):
        ended = state.history[phase].line
        excess = min(len(ended) - kept, _BATCH_MAX)
        if excess <= 0:
            continue
        # Of those that ended in the same second, the lowest numbers go first.
        edge = bisect_right(ended, ended[excess - 1][0], key=itemgetter(0))
        oldest = sorted((time, job_number(prefix, name) or 0, name) for time, name in ended[:edge])[:excess]
        delete_jobs(
            turn,
            [state.jobs[name] for _, number, name in oldest if number <= saved],
            "HistoryLimit",
            f"{len(ended)} {phase}, and {kept} are kept",
            {"finished": len(ended), "limit": kept},
        )
